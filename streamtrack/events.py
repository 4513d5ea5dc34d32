"""What other programs are told."""

import json
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Event:
    """One entry of a run's log. What does not apply, or is not known, is None."""

    id: str
    """Unique in the run. An event that is delivered again has the same one."""
    kind: Literal["division", "track_start", "track_end", "warning", "quality"]
    position: str
    frame: int
    """Where it happened. For a division that is the daughters' first frame."""
    at_frame: int
    """The newest frame when it was said."""
    time_s: float | None = None
    """The time of `frame`."""
    status: Literal["provisional", "confirmed", "retracted"] | None = None
    event_id: int | None = None
    """Shared by the announcements of one division, within a position."""
    mother_id: int | None = None
    daughter_ids: tuple[int, int] | None = None
    track_id: int | None = None
    parent_id: int | None = None
    reason: str | None = None
    """Why a track starts or ends, what a warning is about, or a position's new grade."""
    message: str | None = None
    confidence: float | None = None
    x_px: float | None = None
    y_px: float | None = None
    z_px: float | None = None
    x_um: float | None = None
    y_um: float | None = None
    z_um: float | None = None
    stage_x_um: float | None = None
    stage_y_um: float | None = None
    """Where to move the stage to have this in the middle of the frame."""
    stage_z_um: float | None = None

    def to_json(self) -> str:
        """The event as one line of JSON, without the fields that are None."""
        return json.dumps({name: value for name, value in vars(self).items() if value is not None})
