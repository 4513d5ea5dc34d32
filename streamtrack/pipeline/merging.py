"""Merges several channels into the one image that is tracked, for labels such as FUCCI."""

from dataclasses import replace

import numpy as np

from streamtrack.columns import Array
from streamtrack.frames import Frame
from streamtrack.sources.axes import Layout

SAMPLE_POINTS = 100_000
BRIGHT_PERCENTILE = 99.9
LEAST_RANGE = 20
"""In standard deviations of the noise. It keeps a channel that shows no cell from being stretched into noise."""
SIGMA_PER_MEDIAN_STEP = 1.05
"""The standard deviation of Gaussian noise, over the median difference between two of its pixels."""


def with_merged_image(frame: Frame, layout: Layout | None) -> Frame:
    """The frame as the detector gets it. Its channels stay as they are, and one that was not taken is left out."""
    if not layout or not layout.merged or frame.image is None:
        return frame
    further = [(frame.channels or {}).get(name) for name in layout.merged]
    images = [frame.image, *(image for image in further if image is not None)]
    return replace(frame, image=np.sum([_stretched(image) for image in images], axis=0))


def _stretched(image: Array) -> Array:
    """A copy of the image with its background at 0, and its brightest cells at about 1."""
    pixels = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)
    rows = pixels.reshape(-1, pixels.shape[-1])[:: max(1, pixels.size // SAMPLE_POINTS)]
    background, bright = np.percentile(rows, [50, BRIGHT_PERCENTILE])
    noise = SIGMA_PER_MEDIAN_STEP * np.median(np.abs(np.diff(rows)))
    extent = max(bright - background, LEAST_RANGE * noise) or np.ptp(pixels) or 1
    return np.asarray((pixels - background) / extent, np.float32)
