"""A movie's detections together with their true lineage."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from streamtrack.columns import Bools, Ints
from streamtrack.detections import Detections
from streamtrack.linking.nodes import edge_distance_px
from streamtrack.masks import Masks, overlaps
from streamtrack.settings import Settings

UNKNOWN = -1
"""In place of a true track, for a detection where the ground truth does not look."""


@dataclass(frozen=True, eq=False)
class KnownMovie:
    """The detections of each frame, and the true tracks that they show."""

    frames: list[Detections]
    members: list[Ints]
    """For each frame, (K, 2): each detection with each true track that it shows. A false one has none."""
    parents: dict[int, int]
    """Of the true tracks that were born in a division."""
    fragments: dict[int, int] = field(default_factory=dict)
    """For each true track that is a piece of a dead cell, that cell's track."""
    settings: Settings = field(default_factory=Settings)
    times_s: list[float] | None = None

    @property
    def offsets(self) -> Ints:
        """The number of detections before each frame, and then the number in the whole movie."""
        return np.cumsum([0, *map(len, self.frames)])

    def part(self, frames: slice) -> Self:
        """Return some of the frames, as a movie of their own."""
        times_s = self.times_s and self.times_s[frames]
        return replace(self, frames=self.frames[frames], members=self.members[frames], times_s=times_s)

    def only(self, is_shown: Sequence[Bools]) -> Self:
        """Return the movie with only some of each frame's detections."""
        frames = []
        all_members = []
        for detections, members, is_kept in zip(self.frames, self.members, is_shown, strict=True):
            frames.append(detections.subset(np.flatnonzero(is_kept)))
            members = members[is_kept[members[:, 0]]]
            new_index = is_kept.cumsum() - 1
            all_members.append(np.column_stack([new_index[members[:, 0]], members[:, 1]]))
        return replace(self, frames=frames, members=all_members)


def members_by_overlap(detections: Detections, true_labels: Ints) -> Ints:
    """Pair detections with the true outlines or markers of a label image, where either covers over half the other."""
    assert detections.masks is not None
    true_masks, tracks = Masks.encode(true_labels)
    shared = overlaps(detections.masks, true_masks)
    true_area_px = true_masks.total(true_masks.length)
    smaller_px = np.minimum(detections.area_px[shared.first], true_area_px[shared.second])
    pairs = np.column_stack([shared.first, tracks[shared.second]]).astype(np.int64)
    return np.asarray(pairs[2 * shared.pixels > smaller_px])


def with_blind_border(members: Ints, detections: Detections, width_px: float) -> Ints:
    """Mark as UNKNOWN the detections this near to the frame's edge where the ground truth has no cell."""
    is_at_edge = edge_distance_px(detections.centre_px, detections.shape or ()) < width_px
    return with_unknown(members, np.flatnonzero(is_at_edge))


def with_unknown(members: Ints, detections: Ints) -> Ints:
    """Mark as UNKNOWN those of these detections that show no true cell."""
    unknown = np.setdiff1d(detections, members[:, 0])
    return np.vstack([members, np.column_stack([unknown, np.full(len(unknown), UNKNOWN)])])
