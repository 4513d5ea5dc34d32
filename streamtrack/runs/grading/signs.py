"""Counts the signs of mistakes that show without ground truth."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Bools, Floats
from streamtrack.ellipses import determinant, half_extents
from streamtrack.updates import Rows

RESIZED = 1.5
"""A cell whose area changes by this factor from one frame to the next has probably been outlined wrongly."""
SURE = 0.8
"""A link with less confidence than this is counted as unsure."""


@dataclass(frozen=True)
class Signs:
    """Counts over one frame, or summed over many. A cell counts once in each frame."""

    # From the lineage
    linked_frames: float = 0
    cells: float = 0
    """Rows of the lineage, and detections that were left out of it as false."""
    flickers: float = 0
    """Cells that the detector missed, merged or split, and detections that were left out as false."""
    starts: float = 0
    """Tracks that begin in mid-field without a mother."""
    ends: float = 0
    """Tracks that end in mid-field without daughters."""
    resizes: float = 0
    unsure_links: float = 0

    # From the detections and the pictures
    frames: float = 0
    blind_frames: float = 0
    """Frames in which no cell was found, or far fewer than usual."""
    scored_cells: float = 0
    """Detections of a streamtrack model, whose scores have a known meaning."""
    score_shortfall: float = 0
    """The sum of 1 - score over those."""
    unfamiliarity: float = 0
    """The model's unfamiliarity with the pictures, added once for each of those."""
    searched_frames: float = 0
    """Frames whose picture was searched for overlooked cells."""
    overlooked: float = 0
    """The sum over those of the share that was overlooked."""

    def __add__(self, more: Self) -> Self:
        return self.from_array(self.array() + more.array())

    def scaled(self, factor: float) -> Self:
        """Every count multiplied by the factor."""
        return self.from_array(factor * self.array())

    def array(self) -> Floats:
        """The counts in the order of the fields."""
        return np.array(list(vars(self).values()), float)

    @classmethod
    def from_array(cls, counts: Floats) -> Self:
        """Undo `array`."""
        return cls(*counts.tolist())


def signs_between(before: Rows, now: Rows, shape: tuple[int, ...] | None) -> Signs:
    """The signs in one frame of a lineage, from its rows and those of the frame before."""
    _, earlier, later = np.intersect1d(before.track_id, now.track_id, assume_unique=True, return_indices=True)
    is_new = np.ones(len(now), bool)
    is_new[later] = False
    has_ended = np.ones(len(before), bool)
    has_ended[earlier] = False
    if has_ended.any():
        has_ended &= ~np.isin(before.track_id, now.parent_id[is_new])

    field = _field(before, now, shape)
    was_inside = _are_inside(before, field)
    is_inside = _are_inside(now, field)
    area_ratio = np.sqrt(determinant(now.covariance_px2)[later] / determinant(before.covariance_px2)[earlier])
    is_resized = (area_ratio > RESIZED) | (area_ratio < 1 / RESIZED)
    is_joined = now.detections[:, 1] >= 0
    had_image = (now.detections >= 0).any()  # in a missing frame every row is estimated, which is no flicker
    return Signs(
        linked_frames=1,
        cells=len(now),
        flickers=_count(now.estimated | is_joined) if had_image else 0,
        starts=_count(is_new & (now.parent_id == 0) & is_inside),
        ends=_count(has_ended & was_inside),
        resizes=_count(is_resized & is_inside[later] & was_inside[earlier]),
        unsure_links=_count(now.confidence[later] < SURE),
    )


def _count(flags: Bools) -> int:
    return int(np.count_nonzero(flags))


def _field(before: Rows, now: Rows, shape: tuple[int, ...] | None) -> Floats:
    """The lowest and the highest (y, x) in view. If the frame's shape is unknown, the outermost cells mark them."""
    if shape:
        return np.array([(0, 0), shape[-2:]], float)
    centres_px = np.concatenate([before.centre_px, now.centre_px])[:, -2:]
    return np.array([centres_px.min(axis=0), centres_px.max(axis=0)])


def _are_inside(rows: Rows, field: Floats) -> Bools:
    """Which cells lie at least half their own width away from every edge of the field."""
    reach_px = 2 * half_extents(rows.covariance_px2)[:, -2:]
    centres_px = rows.centre_px[:, -2:]
    clears_low_edge = centres_px - reach_px > field[0]
    clears_high_edge = centres_px + reach_px < field[1]
    return np.asarray((clears_low_edge & clears_high_edge).all(axis=1))
