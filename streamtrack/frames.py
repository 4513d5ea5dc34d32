"""One time point of one field of view."""

from collections.abc import Mapping
from dataclasses import dataclass

from streamtrack.columns import Array
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError

MAX_POSITIONS = 10_000
"""Of one run."""


@dataclass(frozen=True, eq=False)
class Frame:
    """What the microscope saw. With `labels` or `detections` the detector is not run, and `image` is optional."""

    index: int
    """Counts from 0. A number that is left out stands for a frame that was never taken."""
    image: Array | None = None
    labels: Array | None = None
    time_s: float | None = None
    position: str = "0"
    stage_um: tuple[float, ...] | None = None
    """Where the stage stood, as (x, y) or (x, y, z). That is the place of the frame's centre."""
    detections: Detections | None = None
    channels: Mapping[str, Array | None] | None = None
    """The images to measure by name, always in the same order. None stands for one that was not taken."""
    faults: tuple[str, ...] = ()
    """What went wrong at the microscope as this frame was taken, such as "The stage did not move."."""

    def __post_init__(self) -> None:
        if self.image is None and self.labels is None and self.detections is None:
            raise StreamtrackError(f"Frame {self.index} is empty. Give it an image, labels or detections.")
