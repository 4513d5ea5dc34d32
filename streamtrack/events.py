"""`Event`: a division, the start or end of a track, a warning or a grade, as other programs are told of it."""

import json
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Event:
    """One entry of a run's log. What does not apply, or is not known, is None."""

    id: str
    """A name that is unique in the run. An event that is delivered again has the same one."""
    kind: Literal["division", "track_start", "track_end", "warning", "quality"]
    """What the event is about."""
    position: str
    """The name of the position."""
    frame: int
    """The frame in which it happened. For a division, that is the daughters' first frame."""
    at_frame: int
    """The newest frame when it was announced."""
    time_s: float | None = None
    """The time of `frame`."""
    status: Literal["provisional", "confirmed", "retracted"] | None = None
    """A division is announced as provisional, and later once more as confirmed or retracted."""
    event_id: int | None = None
    """The number that the announcements of one division share, within a position."""
    mother_id: int | None = None
    """The track that divides."""
    daughter_ids: tuple[int, int] | None = None
    """The two tracks that are born in the division."""
    track_id: int | None = None
    """The track that starts or ends."""
    parent_id: int | None = None
    """The mother of the track that starts or ends, or 0."""
    reason: str | None = None
    """Why a track starts or ends, what a warning is about, or a position's new grade."""
    message: str | None = None
    """The text of a warning, or the reason for a grade."""
    confidence: float | None = None
    """The probability that the division, or the track's first or last row, is right."""
    x_px: float | None = None
    """The x of the place in the image. For a division, the place is midway between the daughters."""
    y_px: float | None = None
    """The y of the place in the image."""
    z_px: float | None = None
    """The z of the place in a volume, in planes."""
    x_um: float | None = None
    """`x_px` in micrometres."""
    y_um: float | None = None
    """`y_px` in micrometres."""
    z_um: float | None = None
    """`z_px` in micrometres."""
    stage_x_um: float | None = None
    """The x of the stage position that brings the place to the middle of the frame."""
    stage_y_um: float | None = None
    """The y of that stage position."""
    stage_z_um: float | None = None
    """The z of that stage position."""

    def to_json(self) -> str:
        """The event as one line of JSON, without the fields that are None."""
        return json.dumps({name: value for name, value in vars(self).items() if value is not None})
