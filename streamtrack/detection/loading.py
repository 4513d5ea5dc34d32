"""Opens a model file of either kind."""

import base64
import hashlib
import json
from dataclasses import replace
from functools import partial
from pathlib import Path

from streamtrack.detection.boxes import BoxModel
from streamtrack.detection.contract import FORMAT_VERSION, LINK_WEIGHTS_KEY, METADATA_KEY, ModelCard, ModelFile
from streamtrack.detection.device import Device
from streamtrack.detection.model import Model
from streamtrack.detection.probe import flaw_of
from streamtrack.errors import StreamtrackError

BUNDLED = Path(__file__).with_name("nuclei.onnx")
MAX_BYTES = 2**30
REMEDY = "Give a streamtrack or Ultralytics OBB .onnx model, or leave out --model to use the bundled one."


def load_model(path: Path | str | None = None, device: str = "auto", threads: int | None = None) -> Model | BoxModel:
    """`threads` are those of the network on a CPU. By default half the machine stays free."""
    path = Path(path or BUNDLED)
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


def load_network(path: Path | str | None = None, device: str = "auto") -> Model:
    """A model of streamtrack's own kind."""
    model = load_model(path, device)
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
