"""A model file, ready to turn a normalised frame of any size into output maps."""

import hashlib
import itertools
import json
from pathlib import Path

import numpy as np

from streamtrack.columns import Array
from streamtrack.detection.contract import CHANNELS, FORMAT_VERSION, METADATA_KEY, STRIDE_PX, ModelCard
from streamtrack.detection.device import open_session
from streamtrack.errors import StreamtrackError

BUNDLED = Path(__file__).with_name("nuclei.onnx")
TILE_PX = 1280
"""Bounds the network's memory, whatever the frame's size."""
MAX_BYTES = 2**30


class Model:
    def __init__(self, path: Path | str | None = None, device: str = "auto") -> None:
        path = Path(path or BUNDLED)
        remedy = "Give a streamtrack .onnx model, or leave out --model to use the bundled one."
        if not path.is_file():
            raise StreamtrackError(f"There is no model file {path}. {remedy}")
        if path.stat().st_size > MAX_BYTES:
            raise StreamtrackError(f"{path} is over 1 GB, too large for a model. {remedy}")
        content = path.read_bytes()
        self.sha256 = hashlib.sha256(content).hexdigest()
        try:
            self._session, self.device = open_session(content, device)
            self.card = _read_card(self._session.get_modelmeta().custom_metadata_map[METADATA_KEY], path)
            self.maps(np.zeros((self.card.multiple_px,) * 2, np.float32))
        except StreamtrackError:
            raise
        except Exception as error:  # onnxruntime's errors share no other base
            raise StreamtrackError(f"{path} is not a streamtrack model, or is damaged. {remedy}") from error

    def maps(self, pixels: Array, tile_px: int = TILE_PX) -> Array:
        """Each tile is given all the context that the network can see, so tiling changes no value."""
        multiple = self.card.multiple_px
        padded = np.pad(pixels, [(0, -side % multiple) for side in pixels.shape])
        height, width = (side // STRIDE_PX for side in pixels.shape)
        if max(padded.shape) <= tile_px:
            return self._run(padded)[:, :height, :width]
        maps = np.empty((CHANNELS, *(side // STRIDE_PX for side in padded.shape)), np.float32)
        for rows, columns in itertools.product(*(self._spans(side, tile_px) for side in padded.shape)):
            seen, kept, placed = zip(rows, columns, strict=True)
            maps[:, *placed] = self._run(np.ascontiguousarray(padded[seen]))[:, *kept]
        return maps[:, :height, :width]

    def _spans(self, side: int, tile_px: int) -> list[tuple[slice, slice, slice]]:
        """Along one axis: the pixels a tile sees, the part of its maps that is kept, and where that goes."""
        multiple = self.card.multiple_px
        context = -(-self.card.context_px // multiple) * multiple
        cuts = np.linspace(0, side // multiple, -(-side // tile_px) + 1).astype(int) * multiple
        spans = []
        for start, stop in itertools.pairwise(cuts.tolist()):
            first = max(0, start - context)
            kept = slice((start - first) // STRIDE_PX, (stop - first) // STRIDE_PX)
            spans.append((slice(first, stop + context), kept, slice(start // STRIDE_PX, stop // STRIDE_PX)))
        return spans

    def _run(self, pixels: Array) -> Array:
        maps: Array = self._session.run(["maps"], {"image": pixels[None, None]})[0]
        return maps.reshape(CHANNELS, *(side // STRIDE_PX for side in pixels.shape))


def _read_card(text: str, path: Path) -> ModelCard:
    fields = json.loads(text)
    if fields["format_version"] > FORMAT_VERSION:
        raise StreamtrackError(
            f"{path} is in model format {fields['format_version']}, and this streamtrack reads up to "
            f"{FORMAT_VERSION}. Upgrade streamtrack."
        )
    return ModelCard(**fields)
