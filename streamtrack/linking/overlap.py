"""How many pixels the masks of two frames share, once each earlier cell is moved to where it is expected."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Floats, Ints, add_up, ranks_within, where
from streamtrack.masks import Masks

KEY_BITS = 32


def pair_keys(end: Ints, start: Ints) -> Ints:
    """One number for each pair of nodes, which sorts by the end and then by the start."""
    return end.astype(np.int64) << KEY_BITS | start


def key_pairs(keys: Ints) -> tuple[Ints, Ints]:
    """Undo `pair_keys`."""
    return keys >> KEY_BITS, keys & (2**KEY_BITS - 1)


@dataclass(frozen=True, eq=False)
class Overlaps:
    """The pairs of nodes that share pixels, as sorted keys, and how many each pair shares."""

    keys: Ints
    pixels: Floats

    @classmethod
    def none(cls) -> Self:
        """For detections without masks."""
        return cls(np.zeros(0, np.int64), np.zeros(0))

    @classmethod
    def of(cls, earlier: Masks, shifts: Ints, later: Masks, shape: tuple[int, ...]) -> Self:
        """The masks' owners are nodes. `shifts` has a row for each run of the earlier masks."""
        *rows, x = np.array(np.unravel_index(earlier.start, shape)) + shifts.T
        in_view = np.ones(len(x), bool)
        row_start = np.zeros(len(x), np.int64)
        for row, side, stride in zip(rows, shape, shape[1:], strict=False):
            in_view &= (row >= 0) & (row < side)
            row_start = (row_start + row) * stride
        begin = row_start + x.clip(0, shape[-1])
        stop = row_start + (x + earlier.length).clip(0, shape[-1])

        later_stop = later.start + later.length
        first_met = later_stop.searchsorted(begin, "right")
        meetings = np.where(in_view, np.maximum(later.start.searchsorted(stop) - first_met, 0), 0)
        one = np.arange(len(x)).repeat(meetings)
        other = first_met[one] + ranks_within(meetings)
        shared = np.minimum(stop[one], later_stop[other]) - np.maximum(begin[one], later.start[other])
        keys, pair = np.unique(pair_keys(earlier.owner[one], later.owner[other]), return_inverse=True)
        return cls(keys, add_up(pair, shared, len(keys)))

    def between(self, end: Ints, start: Ints) -> Floats:
        """The pixels that each of these pairs shares."""
        pixels = np.zeros(len(end))
        if len(self.keys):
            wanted = pair_keys(end, start)
            place = np.minimum(self.keys.searchsorted(wanted), len(self.keys) - 1)
            found = where(self.keys[place] == wanted)
            pixels[found] = self.pixels[place[found]]
        return pixels
