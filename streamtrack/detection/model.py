"""A streamtrack network, ready to find cells in a frame of any size."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamtrack.columns import Array
from streamtrack.detection.decode import MaskMaps, Peaks, log_odds, peaks_at, read_maps
from streamtrack.detection.device import Device
from streamtrack.detection.engine import Engine
from streamtrack.detection.model_format import CHANNELS, STRIDE_PX, ModelCard, ModelFile
from streamtrack.detection.normalise import blank_level, network_input, resizings, scaled_shape
from streamtrack.detection.pixel_operations import Plane, Planes, Size


@dataclass(eq=False)
class PreparedFrame:
    """A frame as the network reads it, wherever its engine keeps it."""

    engine: Engine
    pixels: Plane
    shape: tuple[int, ...]


class Span(NamedTuple):
    """A tile's extent along one axis, in pixels. What lies outside the kept part is only context."""

    start: int
    kept_start: int
    kept_stop: int
    stop: int


@dataclass(frozen=True, eq=False)
class _TileResult:
    """What the network says about the kept part of a tile."""

    peak_points: Array
    """(N, 2), in the maps of the whole frame."""
    peak_values: Array
    """(CHANNELS, N)."""
    planes: list[Plane]
    """As in MaskMaps."""
    region: tuple[slice, slice]
    """Where those lie in the maps of the whole frame."""


class Model:
    """A network of streamtrack's own kind, with its card and the device that it runs on."""

    def __init__(self, device: Device, file: ModelFile, card: ModelCard) -> None:
        self.device = device
        self.file = file
        self.card = card
        # A broken network fails here, and not mid-run.
        if self.maps(np.zeros((card.multiple_px,) * 2, np.float32)).dtype != np.float32:
            raise ValueError("the maps are not float32")

    @property
    def batch(self) -> int:
        """How many frames it gains from being given at once."""
        return self.device.batch

    def maps(self, pixels: Array) -> Array:
        """The network's whole output for a small normalised image, always from the CPU."""
        cpu = self.device.cpu
        padded_shape = self.padded(pixels.shape)
        (tile,) = cpu.run(cut_tile, pixels, (0, 0), padded_shape)
        maps: Array = cpu.network(tile).reshape(CHANNELS, *(side // STRIDE_PX for side in padded_shape))
        return maps[:, : pixels.shape[0] // STRIDE_PX, : pixels.shape[1] // STRIDE_PX]

    def prepare(self, engine: Engine, image: Array, scale: float) -> PreparedFrame:
        """Rescale and normalise a raw frame."""
        shape = scaled_shape(image.shape, scale)
        sizes, shrinks = resizings(image.shape, scale)
        engine = engine.for_frame(shape)
        (pixels,) = engine.run(network_input, image, blank_level(image), *sizes, shrinks=shrinks, light=self.card.light)
        return PreparedFrame(engine, pixels, shape)

    def find_peaks(self, frame: PreparedFrame, min_score: float) -> tuple[Peaks, MaskMaps]:
        """Run the network, and return the candidate cells and what their masks are drawn from. Uses the frame up.

        Each tile is given all the context that the network can see, so tiles leave no seam.
        """
        height, width = frame.shape
        map_shape = (height // STRIDE_PX, width // STRIDE_PX)
        row_spans, column_spans = (self.spans(side, frame.engine.tile_px) for side in self.padded(frame.shape))
        is_tiled = len(row_spans) * len(column_spans) > 1
        planes = [np.empty(map_shape, np.float32) for _ in range(3)] if is_tiled else []
        points = []
        values = []
        # From the bottom up, so that the input of a huge frame can shrink as its planes fill.
        for rows, columns in itertools.product(reversed(row_spans), reversed(column_spans)):
            if rows.stop < height and rows.stop < len(frame.pixels):
                frame.pixels.resize((rows.stop, width), refcheck=False)
            tile = _run_tile(frame, rows, columns, log_odds(min_score))
            points.append(tile.peak_points)
            values.append(tile.peak_values)
            if is_tiled:
                for whole, part in zip(planes, tile.planes, strict=True):
                    whole[tile.region] = part
            else:
                planes = tile.planes
        frame.pixels = None
        peaks = peaks_at(np.concatenate(points), np.concatenate(values, axis=1))
        return peaks, MaskMaps(frame.engine, map_shape, planes)

    def padded(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The smallest shape that holds this one, and that the network takes."""
        return tuple(side + -side % self.card.multiple_px for side in shape)

    def spans(self, side: int, tile_px: int) -> list[Span]:
        """Divide a padded side evenly among tiles whose kept parts are up to about `tile_px` long."""
        multiple = self.card.multiple_px
        (context,) = self.padded((self.card.context_px,))
        count = math.ceil(side / tile_px)
        cuts = np.unique(np.linspace(0, side // multiple, count + 1).astype(int)) * multiple
        return [
            Span(max(0, start - context), start, stop, min(stop + context, side))
            for start, stop in itertools.pairwise(cuts.tolist())
        ]


def cut_tile(ops: Planes, pixels: Plane, corner: Size, size: Size) -> tuple[Plane]:
    """The step to the network's own layout. Beyond the frame there are zeros."""
    tile = pixels[corner[0] : corner[0] + size[0], corner[1] : corner[1] + size[1]]
    return (ops.pad(tile, size)[None, None],)


def _run_tile(frame: PreparedFrame, rows: Span, columns: Span, min_log_odds: float) -> _TileResult:
    engine = frame.engine
    start_px, kept_start_px, kept_stop_px, stop_px = np.array([rows, columns]).T
    (tile,) = engine.run(cut_tile, frame.pixels, _as_size(start_px), _as_size(stop_px - start_px))
    maps = engine.network(tile)

    # From here on, lengths are in map points.
    frame_stop = np.array(frame.shape) // STRIDE_PX
    start = start_px // STRIDE_PX
    kept_start = kept_start_px // STRIDE_PX
    kept_stop = np.minimum(kept_stop_px // STRIDE_PX, frame_stop)
    bounds = [_as_size(corner - start) for corner in (frame_stop, kept_start, kept_stop)]
    indices, values, *planes = engine.run(read_maps, maps, min_log_odds, *bounds)
    points = np.column_stack(np.divmod(engine.fetch(indices), kept_stop[1] - kept_start[1])) + kept_start
    region = (slice(kept_start[0], kept_stop[0]), slice(kept_start[1], kept_stop[1]))
    return _TileResult(points, engine.fetch(values), planes, region)


def _as_size(pair: Array) -> tuple[int, ...]:
    return tuple(pair.tolist())
