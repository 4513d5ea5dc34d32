"""One time point of one field of view."""

from dataclasses import dataclass

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError


@dataclass(frozen=True, eq=False)
class Frame:
    """What the microscope saw. With `labels` the detector is not run, and `image` is optional."""

    index: int
    """Counts from 0. A number that is left out stands for a frame that was never taken."""
    image: Array | None = None
    labels: Array | None = None
    time_s: float | None = None
    position: str = "0"

    def __post_init__(self) -> None:
        if self.image is None and self.labels is None:
            raise StreamtrackError(f"Frame {self.index} is empty. Give it an image, labels or both.")
