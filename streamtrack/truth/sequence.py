"""A movie's cells and their lineage, in the one form that training and scoring work from."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import numpy as np

from streamtrack.columns import Array, Columns, Floats, Ints
from streamtrack.ellipses import half_extents
from streamtrack.errors import StreamtrackError

BOX, ELLIPSE, CLICK = 0, 1, 2
KINDS = ("box", "ellipse", "click")
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Cells(Columns):
    """One row per cell per frame."""

    frame: Ints
    """From 0."""
    track_id: Ints
    centre_px: Floats
    """(N, 2): y, x."""
    covariance_px2: Floats
    """Of the filled ellipse, which for a box is the inscribed one. A click's is a nominal disc."""
    kind: Ints
    """BOX, ELLIPSE or CLICK."""

    @classmethod
    def none(cls) -> Self:
        index = np.zeros(0, np.int64)
        return cls(index, index, np.zeros((0, 2)), np.zeros((0, 2, 2)), index)

    def in_order(self) -> Self:
        """By frame, and then by track."""
        return self[np.lexsort((self.track_id, self.frame))]

    def in_frame(self, frame: int) -> Self:
        """Of cells that are in order."""
        return self[slice(*self.frame.searchsorted([frame, frame + 1]))]


@dataclass(frozen=True, eq=False)
class Sequence:
    """The readers give the cells in order, and a row of `tracks` for every id among them."""

    name: str
    length: int
    shape: tuple[int, int] | None
    cells: Cells
    tracks: Ints
    """(N, 4): id, first frame, last frame, parent or 0."""
    picture: Callable[[int], Array | None] | None = None
    partial: bool = False
    """A frame with no cell is not annotated, rather than empty."""
    outlines: Callable[[int], Array] | None = None
    """A frame's label image of track ids, where cells have masks."""
    unlisted: int = 0
    """How many of the tracks have cells but no line in the file of the lineage."""
    boxless: bool = False
    """Only the lineage is there: the file of the cells is absent."""
    frame_rate: float | None = None
    """Frames a second when played as a video, which says nothing of the time between them."""
    unfinished: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Frames that are known to lack some of their cells, and so count as not annotated."""

    def annotated_frames(self) -> Ints:
        return np.setdiff1d(self.cells.frame if self.partial else np.arange(self.length), self.unfinished)

    def coverage(self) -> str:
        """In words, if some frames are not annotated."""
        used, left = len(self.annotated_frames()), self.unfinished
        if used == self.length:
            return ""
        words = f"{self.name}: {used:,} of its {self.length:,} frames can be used."
        return words + (
            f" Left out as unfinished: {len(left):,}, from frame {left.min()}. Draw, place or end every cell there."
            if len(left)
            else " The others have no cell."
        )

    def only(self, frames: Ints) -> Self:
        """With the cells of these frames."""
        return replace(self, cells=self.cells[np.isin(self.cells.frame, frames)])

    def parents_of(self, track_id: Ints) -> Ints:
        tracks = self.tracks[self.tracks[:, 0].argsort()]
        return np.asarray(tracks[tracks[:, 0].searchsorted(track_id), 3])

    def without_margin(self, margin_px: int) -> Self:
        """Leave out the cells that lie wholly within this many pixels of the frame's edge."""
        if not margin_px:
            return self
        if not self.shape or 2 * margin_px >= min(self.shape):
            size = f"frames of {self.shape}" if self.shape else "frames of unknown size"
            raise StreamtrackError(f"A margin of {margin_px} px does not fit {size}. Change --margin.")
        centre, reach = self.cells.centre_px, half_extents(self.cells.covariance_px2)
        within = (centre + reach >= margin_px) & (centre - reach < np.array(self.shape) - margin_px)
        return replace(self, cells=self.cells[within.all(axis=1)])


def tracks_of(cells: Cells, parents: dict[int, int]) -> Ints:
    """The table of tracks that these cells make. A parent that has no cell is none."""
    order = np.lexsort((cells.frame, cells.track_id))
    ids, first, count = np.unique(cells.track_id[order], return_index=True, return_counts=True)
    frame, parent = cells.frame[order], np.array([parents.get(k, 0) for k in ids.tolist()], np.int64)
    return np.column_stack([ids, frame[first], frame[first + count - 1], parent * np.isin(parent, ids)])


def by_cell_line(sequences: dict[str, T]) -> dict[str, list[T]]:
    """The line is what a name begins with: 3T3 of 3T3-run01, and Fluo-N2DL-HeLa of Fluo-N2DL-HeLa/01."""
    lines: dict[str, list[T]] = {}
    for name, value in sequences.items():
        lines.setdefault(re.sub(r"(?<=.)([-_]run\d+\w*)?(/.*)?$", "", name, count=1), []).append(value)
    return lines
