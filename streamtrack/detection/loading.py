"""Opens a model file of either kind."""

import base64
import hashlib
import json
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path

from streamtrack.detection import scout
from streamtrack.detection.boxes import BoxModel
from streamtrack.detection.contract import FORMAT_VERSION, LINK_WEIGHTS_KEY, METADATA_KEY, ModelCard, ModelFile
from streamtrack.detection.device import Device
from streamtrack.detection.model import Model
from streamtrack.detection.probe import flaw_of
from streamtrack.errors import StreamtrackError

BUNDLED_BY_NAME = {name: Path(__file__).with_name(f"{name}.onnx") for name in scout.KINDS}
BUNDLED = BUNDLED_BY_NAME[scout.KINDS[0]]
"""The model that is opened first, before any frame has been seen."""
MAX_BYTES = 2**30
REMEDY = (
    f"Give {', '.join(BUNDLED_BY_NAME)}, or the .onnx file of a streamtrack or Ultralytics OBB model. "
    "Without --model, one of the bundled models is chosen."
)


class BundledModels(Model):
    """The model for nuclei, which also offers the other bundled ones. A Detector selects among them by itself."""

    def __init__(self, device: str, threads: int | None) -> None:
        first = load_network(BUNDLED, device, threads)
        contents = b"".join(file.read_bytes() for file in (*BUNDLED_BY_NAME.values(), scout.FILE))
        super().__init__(first.device, replace(first.file, sha256=hashlib.sha256(contents).hexdigest()), first.card)
        self._open = partial(load_network, device=device, threads=threads)
        self._opened: dict[str, Model] = {scout.KINDS[0]: self}
        self._lock = threading.Lock()

    def named(self, name: str) -> Model:
        """One of the bundled models. It is opened when it is first needed, and then shared by all positions."""
        with self._lock:
            if name not in self._opened:
                self._opened[name] = self._open(name)
                self._opened[name].device.changes = self.device.changes  # so that users hear of a GPU that gives way
            return self._opened[name]


def model_path(name_or_path: Path | str) -> Path:
    """The file of a bundled model's name. Anything else is a path already."""
    return BUNDLED_BY_NAME.get(str(name_or_path), Path(name_or_path))


def load_model(path: Path | str | None = None, device: str = "auto", threads: int | None = None) -> Model | BoxModel:
    """Opens a model file, a bundled model by its name or, without `path`, all of the bundled models.

    `threads` are those of the network on a CPU. By default half the machine stays free.
    """
    if not path:
        return BundledModels(device, threads)
    path = model_path(path)
    if not path.is_file():
        raise StreamtrackError(f"There is no model file {path}. {REMEDY}")
    if path.stat().st_size > MAX_BYTES:
        raise StreamtrackError(f"{path} is over 1 GB, too large for a model. {REMEDY}")
    content = path.read_bytes()
    try:
        runner = Device(content, device, threads)  # on the CPU first, so that a broken file is never blamed on a GPU
        metadata = runner.cpu.session.get_modelmeta().custom_metadata_map
        weights = base64.b64decode(metadata[LINK_WEIGHTS_KEY]) if LINK_WEIGHTS_KEY in metadata else None
        file = ModelFile(path.name, hashlib.sha256(content).hexdigest(), runner.name, weights)
        card = _read_card(metadata[METADATA_KEY], path) if METADATA_KEY in metadata else None
        model = Model(runner, file, card) if card else BoxModel(runner, file)
    except StreamtrackError:
        raise
    except Exception as error:  # onnxruntime's errors share no other base
        raise StreamtrackError(f"{path} is not a streamtrack model, or is damaged. {REMEDY}") from error
    runner.start(card, partial(flaw_of, model))
    model.file = replace(file, device=runner.name)
    return model


def load_network(path: Path | str | None = None, device: str = "auto", threads: int | None = None) -> Model:
    """A model of streamtrack's own kind."""
    model = load_model(path, device, threads)
    if not isinstance(model, Model):
        raise StreamtrackError(f"{path} is an oriented-box model, which streamtrack can run but not train.")
    return model


def _read_card(text: str, path: Path) -> ModelCard:
    fields = json.loads(text)
    if fields["format_version"] > FORMAT_VERSION:
        raise StreamtrackError(
            f"{path} is in model format {fields['format_version']}, and this streamtrack reads up to "
            f"{FORMAT_VERSION}. Upgrade streamtrack."
        )
    return ModelCard(**fields)
