"""Opens a model file of streamtrack's own kind, or an oriented-box detector."""

import base64
import hashlib
import json
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path

from streamtrack.detection import scout
from streamtrack.detection.backend import Backend, DeviceRequest
from streamtrack.detection.boxes import BoxModel
from streamtrack.detection.device import Device
from streamtrack.detection.gpu.probe import Probe
from streamtrack.detection.model import Model
from streamtrack.detection.model_format import FORMAT_VERSION, LINK_WEIGHTS_KEY, METADATA_KEY, ModelCard, ModelFile
from streamtrack.errors import StreamtrackError, option

BUNDLED_BY_NAME = {name: Path(__file__).with_name(f"{name}.onnx") for name in scout.KINDS}
BUNDLED = BUNDLED_BY_NAME[scout.KINDS[0]]
"""The model that is opened first, before any frame has been seen."""
MAX_BYTES = 2**30


class BundledModels(Model):
    """The model for nuclei, which also offers the other bundled ones. A Detector selects among them by itself."""

    def __init__(self, device: str, threads: int | None, earlier: Backend | None) -> None:
        first = load_network(BUNDLED, device, threads, earlier)
        contents = b"".join(file.read_bytes() for file in (*BUNDLED_BY_NAME.values(), scout.FILE))
        super().__init__(first.device, replace(first.file, sha256=hashlib.sha256(contents).hexdigest()), first.card)
        self._open = partial(load_network, device=device, threads=threads)
        self._opened: dict[str, Model] = {scout.KINDS[0]: self}
        self._lock = threading.Lock()

    def named(self, name: str) -> Model:
        """One of the bundled models. It is opened when it is first needed, and then shared by all positions."""
        with self._lock:
            if name not in self._opened:
                model = self._open(name, earlier=self.device.backend)
                model.device.changes = self.device.changes  # so that users hear of a GPU that fails
                self._opened[name] = model
            return self._opened[name]


def model_path(name_or_path: Path | str) -> Path:
    """The file of a bundled model's name. Anything else is a path already."""
    return BUNDLED_BY_NAME.get(str(name_or_path), Path(name_or_path))


def load_model(
    path: Path | str | None = None, device: str = "auto", threads: int | None = None, earlier: Backend | None = None
) -> Model | BoxModel:
    """Open a model file, a bundled model by its name or, without `path`, all of the bundled models.

    `threads` are those of the network on a CPU. By default half the machine stays free. `earlier` is a backend that
    the device "auto" keeps to if it can, such as that of a run which is being resumed.
    """
    if not path:
        return BundledModels(device, threads, earlier)
    path = model_path(path)
    if not path.is_file():
        raise _refusal(f"There is no model file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise _refusal(f"{path} is over 1 GB, too large for a model.")
    try:
        # On the CPU first, so that a broken file is never blamed on a GPU.
        model = _open_on_cpu(path, DeviceRequest.parse(device), threads)
    except StreamtrackError:
        raise
    except Exception as error:  # onnxruntime's errors share no other base
        raise _refusal(f"{path} is not a streamtrack model, or is damaged.") from error
    card = model.card if isinstance(model, Model) else None
    model.device.start(card, Probe(model), earlier)
    model.file = replace(model.file, device=model.device.name)
    return model


def load_network(
    path: Path | str | None = None, device: str = "auto", threads: int | None = None, earlier: Backend | None = None
) -> Model:
    """Open a model as `load_model` does, and refuse any that is not of streamtrack's own kind."""
    model = load_model(path, device, threads, earlier)
    if not isinstance(model, Model):
        raise StreamtrackError(f"{path} is an oriented-box model, which streamtrack can run but not train.")
    return model


def _open_on_cpu(path: Path, request: DeviceRequest, threads: int | None) -> Model | BoxModel:
    content = path.read_bytes()
    device = Device(content, request, threads)
    metadata = device.cpu.session.get_modelmeta().custom_metadata_map
    link_weights = base64.b64decode(metadata[LINK_WEIGHTS_KEY]) if LINK_WEIGHTS_KEY in metadata else None
    file = ModelFile(path.name, hashlib.sha256(content).hexdigest(), device.name, link_weights)
    if METADATA_KEY in metadata:
        return Model(device, file, _read_card(metadata[METADATA_KEY], path))
    return BoxModel(device, file)


def _refusal(cause: str) -> StreamtrackError:
    return StreamtrackError(
        f"{cause} Give {', '.join(BUNDLED_BY_NAME)}, or the .onnx file of a streamtrack or Ultralytics OBB model. "
        f"Without {option('--model')}, one of the bundled models is chosen."
    )


def _read_card(text: str, path: Path) -> ModelCard:
    fields = json.loads(text)
    if fields["format_version"] > FORMAT_VERSION:
        raise StreamtrackError(
            f"{path} is in model format {fields['format_version']}, and this streamtrack reads up to "
            f"{FORMAT_VERSION}. Upgrade streamtrack."
        )
    return ModelCard(**fields)
