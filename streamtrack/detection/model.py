"""A streamtrack network, ready to turn a normalised frame of any size into output maps."""

import itertools

import numpy as np
import onnxruntime

from streamtrack.columns import Array
from streamtrack.detection.contract import CHANNELS, STRIDE_PX, ModelCard, ModelFile

TILE_PX = 1280
"""Bounds the network's memory, whatever the frame's size."""


class Model:
    batch = 1
    """How many frames it gains from being given at once."""

    def __init__(self, session: onnxruntime.InferenceSession, file: ModelFile, card: ModelCard) -> None:
        self._session, self.file, self.card = session, file, card
        self.maps(np.zeros((card.multiple_px,) * 2, np.float32))  # a broken network fails here, and not mid-run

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
