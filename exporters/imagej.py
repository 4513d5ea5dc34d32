"""The tracked images as an ImageJ hyperstack, for Fiji to show under TrackMate's tracks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from streamtrack import StreamtrackError
from streamtrack.exporting import Array, Position, PositionImages, Run, each_position, require_shape

IMAGEJ_TYPES = ("uint8", "uint16")
"""Any other is written as float32."""
PREVIEWS = "These are the run's 8-bit previews, since its source was not at hand. Do not measure on them."


def write(run: Run, path: Path, margin_px: int) -> None:
    """Write each position's raw channels or, if its source is gone, its previews. A frame without an image is black."""
    for position, file in each_position(run, path, ".tif"):
        _write(position, PositionImages(run, position), file)


def _write(position: Position, images: PositionImages, file: Path) -> None:
    metadata = position.metadata()
    planes, height, width = (1, *require_shape(metadata.shape))[-3:]
    calibration = position.calibration()
    voxel_depth, pixel_width = calibration.voxel_size()
    description: dict[str, Any] = {
        "axes": "TZCYX",
        "spacing": voxel_depth,
        "unit": "um" if calibration.pixel_size_um else "pixel",
    }
    if calibration.interval_s:
        description["finterval"] = calibration.interval_s

    frames = range(metadata.frame_count)
    if images.channels:
        dtype = metadata.layout.dtype if metadata.layout.dtype in IMAGEJ_TYPES else "float32"
        stacks = _raw_stacks(position, images, frames)
    else:
        dtype = "uint8"
        stacks = map(images.preview, frames)
        description["Info"] = PREVIEWS
    # As bytes, because NumPy's own writing does not say when the disk is full.
    pages = (page.tobytes() for stack in stacks for page in stack.astype(dtype).reshape(-1, height, width))
    tifffile.imwrite(
        file,
        pages,
        shape=(len(frames), planes, len(images.channels) or 1, height, width),
        dtype=dtype,
        imagej=True,
        resolution=(1 / pixel_width, 1 / pixel_width),
        metadata=description,
    )


def _raw_stacks(position: Position, images: PositionImages, frames: range) -> Iterator[Array]:
    """Yield each frame as (z), channel, y, x."""
    for frame in frames:
        if images.is_lost(frame):
            raise StreamtrackError(
                f"The source no longer has frame {frame} of position {position.name} as it was tracked: its file was "
                "moved, replaced or changed. Put it back, or export a movie, which needs no source."
            )
        yield np.stack([images.raw(channel, frame) for channel in images.channels], axis=-3)
