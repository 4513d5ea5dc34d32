"""One time point of one field of view."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from streamtrack.columns import Array
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError

MAX_POSITIONS = 10_000
"""The most that one run holds."""


@dataclass(frozen=True, eq=False)
class Frame:
    """What the microscope saw at one time point of one position.

    With `labels` or `detections` the detector is not run, and `image` is optional.
    """

    index: int
    """The number of the frame, from 0. A number that is left out stands for a frame that was never taken."""
    image: Array | None = None
    """The image in which the cells are found, with the axes (y, x) or (z, y, x)."""
    labels: Array | None = None
    """Your own segmentation of the frame, as a label image."""
    time_s: float | None = None
    """The timestamp of the frame."""
    position: str = "0"
    """The name of the field of view."""
    stage_um: tuple[float, ...] | None = None
    """Where the stage stood, as (x, y) or (x, y, z). That is the place of the frame's centre."""
    detections: Detections | None = None
    """Your own cells, in place of `labels`."""
    channels: Mapping[str, Array | None] | None = None
    """The images to measure by name, always in the same order. None stands for one that was not taken."""
    faults: tuple[str, ...] = ()
    """What went wrong at the microscope as this frame was taken, such as "The stage did not move."."""

    def __post_init__(self) -> None:
        if self.image is None and self.labels is None and self.detections is None:
            raise StreamtrackError(f"Frame {self.index} is empty. Give it an image, labels or detections.")

    def checksums(self) -> tuple[int, int]:
        """The checksum of its image alone, and that of its image and cells together. A run knows its source by them."""
        image_checksum = _crc(self.image, 0)
        checksum = _crc(self.labels, image_checksum)
        if self.detections is not None:
            checksum = _crc(self.detections.covariance_px2, _crc(self.detections.centre_px, checksum))
        return image_checksum, checksum


def _crc(array: Array | None, so_far: int) -> int:
    return so_far if array is None else zlib.crc32(np.ascontiguousarray(array).reshape(-1).data, so_far)
