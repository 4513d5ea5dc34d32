"""What one step of tracking returns."""

from dataclasses import dataclass
from typing import Literal

from streamtrack.columns import Array, Bools, Columns, Floats, Ints


@dataclass(frozen=True, eq=False)
class Rows(Columns):
    """One row per cell per frame, ordered by frame and then by track."""

    frame: Ints
    """The frame of each row."""
    track_id: Ints
    """The track of each row."""
    parent_id: Ints
    """The mother's track, or 0."""
    centre_px: Floats
    """(N, D): the cell's centre, as (y, x) or (z, y, x)."""
    covariance_px2: Floats
    """(N, D, D): the covariance of the cell's filled ellipse."""
    detections: Ints
    """(N, 2): which of its frame's detections each row stands for, padded with -1.

    The relation is many to many: a row may join two detections, and two rows may share one.
    """
    estimated: Bools
    """The cell was not seen on its own here: the row bridges a gap, or shares a detection."""
    confidence: Floats
    """The probability that the link, division or start that leads to this row is right."""


@dataclass(frozen=True, eq=False)
class Boundaries(Columns):
    """The committed first frames, or last frames, of some tracks."""

    frame: Ints
    track_id: Ints
    parent_id: Ints
    reason: Array
    """Starts: first frame, entered, born, appeared. Ends: divided, died, fused, left, lost, run ended."""
    centre_px: Floats
    confidence: Floats
    """The confidence of the track's first or last row."""


@dataclass(frozen=True)
class Division:
    """A cell division. Each event id is announced once as provisional, then once as confirmed or as retracted."""

    event_id: int
    """The number that the announcements of one division share."""
    status: Literal["provisional", "confirmed", "retracted"]
    frame: int
    """The first frame of the daughters."""
    mother_id: int
    """The track that divides."""
    daughter_ids: tuple[int, int]
    """The two tracks that are born."""
    centre_px: tuple[float, ...]
    """The place midway between the daughters."""
    confidence: float
    """The probability that the division is right."""


@dataclass(frozen=True, eq=False)
class Update:
    """What one call of `Tracker.step` or `Linker.step` changed: rows, starts and ends of tracks, and divisions."""

    frame: int
    """The newest frame, or -1 if there has been none."""
    frontier: int
    """The newest committed frame, or -1."""
    committed: Rows
    """The rows that this step made final."""
    provisional: Rows
    """All rows after the frontier. They replace those of the step before."""
    started: Boundaries
    """The tracks whose first frame this step made final."""
    ended: Boundaries
    """The tracks whose last frame this step made final."""
    events: tuple[Division, ...]
    """The divisions that this step announces, confirms or retracts."""
    drift_px: tuple[float, ...]
    """How far the cells have moved together since the first frame: by drift, by jumps, or by their own migration."""
    dropped: int
    """How many detections of the newly committed frames were judged false, and have no row."""
    hypotheses: int
    """How many possible links, divisions and repairs the solver chose from."""
    fallback: str
    """Why this step's solution may not be the best one, or "" if it is."""
    position: str = "0"
    """The name of the field of view."""
    jumps_px: tuple[float, ...] = ()
    """The part of `drift_px` that came in sudden jumps of the field. A jump is provisional for two frames."""
