"""An annotated movie, in the one form that scoring and training work from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from streamtrack.columns import Array, Ints
from streamtrack.runs.margin import ellipses_inside, require_margin_fits
from streamtrack.truth.cells import Cells
from streamtrack.truth.label_image import LabelImage
from streamtrack.truth.lineage import ID, PARENT, born_in_division, parent_by_track


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """The cells of one movie and their lineage, whatever format they were read from.

    Another tracker's boxes are read into this type too, since they are stored as annotations are.
    """

    name: str
    length: int
    """The number of frames in the movie."""
    shape: tuple[int, int] | None
    """The height and width of a frame, if they are known."""
    cells: Cells
    """The cells, sorted by frame and then by track."""
    tracks: Ints
    """The table of tracks that `truth.lineage` describes. Every track of `cells` has a row."""

    partial: bool = False
    """Whether a frame without cells is not annotated, as opposed to empty."""
    unfinished: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """The frames that are known to lack some of their cells. They count as not annotated."""
    lineage_only: bool = False
    """Whether the file of the cells is absent, so that only `tracks` is known."""
    unlisted_tracks: int = 0
    """How many tracks have cells, but no line in the file of the lineage."""
    frame_rate: float | None = None
    """Frames a second when the movie is played as a video. It says nothing of the time between the frames."""

    picture: Callable[[int], Array | None] | None = None
    """Reads the image of a frame, or returns None if that one is absent."""
    outlines: Callable[[int], Array] | None = None
    """Reads a frame's masks, as a label image of track ids."""

    markers: list[LabelImage] = field(default_factory=list)
    """The Cell Tracking Challenge's marker image of every frame, in 2D or 3D. Other formats have none."""
    gold: dict[int, Path] = field(default_factory=dict)
    """The challenge's files of gold-standard outlines, by frame. They cover a few cells."""
    silver: dict[int, Path] = field(default_factory=dict)
    """The challenge's files of silver-standard outlines, by frame. They cover most cells."""
    image_folder: Path | None = None
    """Where the challenge's layout has the images."""

    @classmethod
    def empty(cls, name: str) -> Self:
        """Return a movie without frames or cells."""
        return cls(name, 0, None, Cells.none(), np.zeros((0, 4), np.int64))

    def annotated_frames(self) -> Ints:
        """Return the frames in which every cell is annotated, in order."""
        frames = self.cells.frame if self.partial else np.arange(self.length)
        return np.setdiff1d(frames, self.unfinished)

    def coverage(self) -> str:
        """Tell the user how many frames can be used. The text is empty if all can."""
        usable_count = len(self.annotated_frames())
        if usable_count == self.length:
            return ""
        usable = f"{self.name}: {usable_count:,} of its {self.length:,} frames can be used."
        if not len(self.unfinished):
            return f"{usable} The others have no cell."
        return (
            f"{usable} Left out as unfinished: {len(self.unfinished):,}, from frame {self.unfinished.min()}. "
            "Draw, place or end every cell there."
        )

    def parents_of(self, track_id: Ints) -> Ints:
        """Return the parent of each of these tracks, or 0 where it has none."""
        tracks = self.tracks[self.tracks[:, ID].argsort()]
        return np.asarray(tracks[tracks[:, ID].searchsorted(track_id), PARENT])

    def mothers(self) -> dict[int, int]:
        """Return the mother of each track that was born in a division, by the daughter's id."""
        return parent_by_track(born_in_division(self.tracks))

    def only(self, frames: Ints) -> Self:
        """Return a copy that has only the cells of these frames."""
        return replace(self, cells=self.cells[np.isin(self.cells.frame, frames)])

    def without_margin(self, margin_px: int) -> Self:
        """Return a copy without the cells that lie wholly within this many pixels of the frame's edge."""
        if not margin_px:
            return self
        shape = self.shape or ()
        require_margin_fits(margin_px, shape)
        is_inside = ellipses_inside(self.cells.centre_px, self.cells.covariance_px2, shape, margin_px)
        return replace(self, cells=self.cells[is_inside])
