"""A streamtrack network, ready to find cells in a frame of any size."""

import itertools
from dataclasses import dataclass

import numpy as np

from streamtrack.columns import Array
from streamtrack.detection.contract import CHANNELS, STRIDE_PX, ModelCard, ModelFile
from streamtrack.detection.decode import Field, Peaks, log_odds, peaks_at, read_maps
from streamtrack.detection.device import Device
from streamtrack.detection.engine import Engine
from streamtrack.detection.normalise import blank_level, network_input, resizings, scaled_shape
from streamtrack.detection.planes import Plane, Planes, Size


@dataclass(eq=False)
class Input:
    """A frame as the network reads it, wherever its engine keeps it."""

    engine: Engine
    pixels: Plane
    shape: tuple[int, ...]


class Model:
    def __init__(self, device: Device, file: ModelFile, card: ModelCard) -> None:
        self.device, self.file, self.card = device, file, card
        # A broken network fails here, and not mid-run.
        if self.maps(np.zeros((card.multiple_px,) * 2, np.float32)).dtype != np.float32:
            raise ValueError("the maps are not float32")

    @property
    def batch(self) -> int:
        """How many frames it gains from being given at once."""
        return self.device.batch

    def maps(self, pixels: Array) -> Array:
        """The network's whole output for a small normalised image, always from the CPU."""
        cpu, padded = self.device.cpu, self.padded(pixels.shape)
        maps: Array = cpu.network(*cpu.run(cut_tile, pixels, (0, 0), padded))
        maps = maps.reshape(CHANNELS, *(side // STRIDE_PX for side in padded))
        return maps[:, : pixels.shape[0] // STRIDE_PX, : pixels.shape[1] // STRIDE_PX]

    def prepare(self, engine: Engine, image: Array, scale: float) -> Input:
        shape, (sizes, shrinks) = scaled_shape(image.shape, scale), resizings(image.shape, scale)
        engine, choices = engine.for_frame(shape), {"shrinks": shrinks, "light": self.card.light}
        (pixels,) = engine.run(network_input, image, blank_level(image), *sizes, **choices)
        return Input(engine, pixels, shape)

    def look(self, given: Input, min_score: float) -> tuple[Peaks, Field]:
        """Uses the input up. Each tile is given all the context that the network can see, so tiles leave no seam."""
        engine, pixels, given.pixels = given.engine, given.pixels, None
        points, floor = [side // STRIDE_PX for side in given.shape], log_odds(min_score)
        tiles = list(itertools.product(*(self._spans(side, engine.tile_px) for side in self.padded(given.shape))))
        planes = [np.empty(points, np.float32) for _ in range(3 * (len(tiles) > 1))]
        places, values = [], []
        for rows, columns in reversed(tiles):
            first, start, stop, last = np.array([rows, columns]).T
            if last[0] < given.shape[0] and last[0] < len(pixels):  # the input shrinks as the planes fill
                pixels.resize((last[0], given.shape[1]), refcheck=False)
            maps = engine.network(*engine.run(cut_tile, pixels, _ints(first), _ints(last - first)))
            first, start, stop = first // STRIDE_PX, start // STRIDE_PX, np.minimum(stop // STRIDE_PX, points)
            bounds = _ints(np.subtract(points, first)), _ints(start - first), _ints(stop - first)
            at, found, *own = engine.run(read_maps, maps, floor, *bounds)
            places.append(np.column_stack(np.divmod(engine.fetch(at), stop[1] - start[1])) + start)
            values.append(engine.fetch(found))
            for whole, part in zip(planes, own, strict=False):
                whole[start[0] : stop[0], start[1] : stop[1]] = part
        peaks = peaks_at(np.concatenate(places), np.concatenate(values, axis=1))
        return peaks, Field(engine, (points[0], points[1]), planes or own)

    def padded(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(side + -side % self.card.multiple_px for side in shape)

    def _spans(self, side: int, tile_px: int) -> list[tuple[int, int, int, int]]:
        """Along one axis, for each tile: where it begins, where the part that is kept begins and ends, and its end."""
        (context,), multiple = self.padded((self.card.context_px,)), self.card.multiple_px
        cuts = np.unique(np.linspace(0, side // multiple, -(-side // tile_px) + 1).astype(int)) * multiple
        return [(max(0, a - context), a, b, min(b + context, side)) for a, b in itertools.pairwise(cuts.tolist())]


def cut_tile(ops: Planes, pixels: Plane, corner: Size, size: Size) -> tuple[Plane]:
    """The step to the network's own layout. Beyond the frame there are zeros."""
    tile = pixels[corner[0] : corner[0] + size[0], corner[1] : corner[1] + size[1]]
    return (ops.pad(tile, size)[None, None],)


def _ints(pair: Array) -> tuple[int, ...]:
    return tuple(pair.tolist())
