"""The tracked images as an ImageJ hyperstack, for Fiji to show under TrackMate's tracks."""

from pathlib import Path

import numpy as np
import tifffile

from streamtrack.errors import StreamtrackError
from streamtrack.footage import PREVIEW, Recall
from streamtrack.runs.export import each_position
from streamtrack.runs.reader import Run
from streamtrack.runs.slices import SHAPELESS

IMAGEJ_TYPES = ("uint8", "uint16")
"""Any other is written as float32."""


def write(run: Run, path: Path, margin_px: int) -> None:
    """Write each position's channels from its source, or else its previews. A frame without an image is black."""
    for position, file in each_position(run, path, ".tif"):
        metadata = position.metadata()
        if not metadata.shape:
            raise StreamtrackError(SHAPELESS)
        recall = Recall(run, position.name)
        channels = recall.channels() or [PREVIEW]
        stored_type = metadata.layout.dtype if recall.footage.at_hand else "uint8"
        dtype = stored_type if stored_type in IMAGEJ_TYPES else "float32"
        planes, height, width = (1, *metadata.shape)[-3:]
        frames = range(metadata.frame_count)
        stacks = (np.stack([recall.image(channel, t) for channel in channels], axis=-3) for t in frames)
        # As bytes, because NumPy's own writing does not say when the disk is full.
        pages = (page.tobytes() for stack in stacks for page in stack.astype(dtype).reshape(-1, height, width))

        calibration = position.calibration()
        depth, pixel = calibration.voxel_size()
        imagej_metadata = {"axes": "TZCYX", "spacing": depth, "unit": "um" if calibration.pixel_size_um else "pixel"}
        if calibration.interval_s:
            imagej_metadata["finterval"] = calibration.interval_s
        tifffile.imwrite(
            file,
            pages,
            shape=(len(frames), planes, len(channels), height, width),
            dtype=dtype,
            imagej=True,
            resolution=(1 / pixel, 1 / pixel),
            metadata=imagej_metadata,
        )
