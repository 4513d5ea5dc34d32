"""The ring of pixels around each object, which stands for a nucleus's cytoplasm.

Objects are grown as runs of pixels, so the work depends on their outlines and not on the size of the frame.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamtrack.columns import Bools, Floats, Ints, run_starts, stable_order, where
from streamtrack.masks import Masks, covered_once

GAP_DIAMETERS = 0.08
"""A ring begins this far from the outline, which keeps the nucleus's own blur out of it."""
RING_DIAMETERS = 0.25
"""A ring ends this far from the outline."""
FAR_PX = 2**30


def rings_around(masks: Masks, area: Floats, shape: tuple[int, ...]) -> tuple[Masks, Bools]:
    """Each object's ring, and an image that is true wherever an object is within reach of a ring.

    A ring leaves out the pixels that are within reach of a second object. A volume is taken plane by plane.
    """
    diameter_px = _typical_diameter_px(masks, area, shape)
    gap_px = max(1, round(GAP_DIAMETERS * diameter_px))
    reach_px = max(gap_px + 1, round(RING_DIAMETERS * diameter_px))
    with_gap = _RowSpans.of(masks, shape, reach_px).grown(range(gap_px))
    with_ring = with_gap.grown(range(gap_px, reach_px))

    # An object and its gap are covered twice, by the inner and by the outer runs. Its ring is covered only once.
    inner = with_gap.runs(shape)
    outer = _united_by_object(with_ring.runs(shape), int(np.prod(shape)))
    both = Masks.concat([inner, outer])
    rings, within_reach = covered_once(both.start, both.stop, both.owner)
    return rings, _as_image(within_reach, shape)


@dataclass(frozen=True, eq=False)
class _RowSpans:
    """Objects cut into pieces that have one span of pixels in each row, with empty rows above and below to grow into.

    The rows of all pieces follow each other in the arrays. An empty row has its left far beyond its right.
    """

    left: Ints
    right: Ints
    row_start: Ints
    """The flat index of the row's first pixel."""
    is_in_frame: Bools
    owner: Ints

    @classmethod
    def of(cls, masks: Masks, shape: tuple[int, ...], spare_rows: int) -> Self:
        height, width = shape[-2:]
        runs = _in_order_of_pieces(masks, width)
        row = runs.start // width
        left = runs.start - row * width
        right = left + runs.length
        y = row - row // height * height
        begins_piece = run_starts(runs.owner) | (y == 0)
        is_in_next_row = row[1:] == row[:-1] + 1
        touches_previous = (left[1:] <= right[:-1]) & (right[1:] >= left[:-1])
        begins_piece[1:] |= ~(is_in_next_row & touches_previous)

        first_run = where(begins_piece)
        row_count = np.diff(first_run, append=len(runs)) + 2 * spare_rows
        piece = begins_piece.cumsum() - 1
        place = np.arange(len(runs)) + (2 * piece + 1) * spare_rows
        places = np.arange(row_count.sum())
        padded_left = np.full(len(places), FAR_PX, np.int32)
        padded_left[place] = left
        padded_right = np.full(len(places), -FAR_PX, np.int32)
        padded_right[place] = right
        padded_row = places + (row - place)[first_run].repeat(row_count)
        padded_y = places + (y - place)[first_run].repeat(row_count)
        is_in_frame = (padded_y >= 0) & (padded_y < height)
        return cls(padded_left, padded_right, padded_row * width, is_in_frame, runs.owner[first_run].repeat(row_count))

    def grown(self, steps: range) -> Self:
        """Grown by one pixel a step. Crosses and squares in turn give an octagon, which is close to a disc."""
        left = self.left
        right = self.right
        for step in steps:
            is_square = step % 2 == 1
            left = _grown_leftwards(left, is_square)
            right = -_grown_leftwards(-right, is_square)
        return replace(self, left=left, right=right)

    def runs(self, shape: tuple[int, ...]) -> Masks:
        """The spans within the frame. They may overlap."""
        left = np.maximum(self.left, 0)
        right = np.minimum(self.right, shape[-1])
        filled = where(self.is_in_frame & (left < right))
        left = left[filled]
        return Masks(self.row_start[filled] + left, right[filled] - left, self.owner[filled])


def _grown_leftwards(left: Ints, is_square: bool) -> Ints:
    """The left ends of consecutive rows, after growing by a square or by a cross of 3 x 3 pixels."""
    grown = left - 1
    neighbours = left - 1 if is_square else left
    np.minimum(grown[1:], neighbours[:-1], out=grown[1:])
    np.minimum(grown[:-1], neighbours[1:], out=grown[:-1])
    return grown


def _in_order_of_pieces(masks: Masks, width: int) -> Masks:
    """Each object's first run of every row, from the top down. Then its second runs, if any, and so on."""
    runs = masks[stable_order(masks.owner.astype(np.int64))]
    is_first_in_row = run_starts(runs.owner) | run_starts(runs.start // width)
    if is_first_in_row.all():
        return runs
    rank_in_row = np.arange(len(runs)) - where(is_first_in_row)[is_first_in_row.cumsum() - 1]
    return runs[np.argsort(rank_in_row, kind="stable")]


def _united_by_object(runs: Masks, frame_size: int) -> Masks:
    """Join the runs of one object that overlap, as those of its pieces do once they have grown."""
    # Each object is moved to a frame of its own, so that the runs of two objects never meet.
    start = runs.start + runs.owner.astype(np.int64) * frame_size
    order = np.argsort(start, kind="stable")  # they are nearly sorted, which this kind of sort is quickest at
    start = start[order]
    furthest_stop = np.maximum.accumulate(start + runs.length[order])
    begins = np.ones(len(start), bool)
    begins[1:] = start[1:] >= furthest_stop[:-1]
    first = where(begins)
    last = where(np.roll(begins, -1))
    return runs[order[first]].with_columns(length=furthest_stop[last] - start[first])


def _as_image(runs: Masks, shape: tuple[int, ...]) -> Bools:
    """An image that is true on these runs. Unlike `Masks.paint`, this needs no index for each pixel."""
    edges = np.column_stack([runs.start, runs.stop]).ravel()
    lengths = np.diff(edges, prepend=0, append=np.prod(shape))
    is_run = np.zeros(len(lengths), bool)
    is_run[1::2] = True
    return is_run.repeat(lengths).reshape(shape)


def _typical_diameter_px(masks: Masks, area: Floats, shape: tuple[int, ...]) -> float:
    """That of the median object or, in a volume, of its mean cross-section."""
    section_px = np.median(area)
    if len(shape) == 3:
        plane = masks.start // (shape[1] * shape[2])
        sections = np.unique(masks.owner.astype(np.int64) * shape[0] + plane)
        section_px /= len(sections) / len(area)
    return float(np.sqrt(4 / np.pi * section_px))
