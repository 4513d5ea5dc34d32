"""The measuring stage: a frame's intensities, its preview and its grade, while its pixels are at hand."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.detection.normalise import eight_bit
from streamtrack.detection.overlooked import overlooked_share
from streamtrack.detections import Detections
from streamtrack.ellipses import equivalent_diameter
from streamtrack.frames import Frame
from streamtrack.measures import Measures
from streamtrack.painting import unshared_ellipse_masks
from streamtrack.runs.grading.grader import Grader
from streamtrack.runs.metadata import PositionDescription
from streamtrack.sources.axes import Layout
from streamtrack.tracker import DetectedFrame
from streamtrack.updates import Update

PREVIEW_DIAMETER_PX = 20
LARGEST_PREVIEW_PX = 2048
PREVIEW_QUALITY = 70


class ChannelList:
    """A position's measurements are stored by channel number. So a channel keeps its number, and new ones go last."""

    def __init__(self, description: PositionDescription) -> None:
        self.names = list(description.channels)
        self.tracked = description.tracked_channel

    def take_in(self, layout: Layout | None, further_names: Iterable[str]) -> None:
        """Add the channels that the source lists, and any further ones that a frame has."""
        listed = layout.channels if layout else {}
        for number, name in listed.items():
            if name in self.names:
                continue
            unnamed = f"c{number}"  # as it was called before its writer named it
            if unnamed in self.names and unnamed not in listed.values():
                self.names[self.names.index(unnamed)] = name
            else:
                self.names.append(name)
        self.names += [name for name in further_names if name not in self.names]
        if layout and listed:
            self.tracked = self.names.index(listed[layout.tracked])


def measured(detections: Detections, frame: Frame, channels: Sequence[str]) -> Detections:
    """The detections with their measures in these channels.

    Those without masks are measured on their ellipses, but for pixels that two of them cover.
    """
    shape = detections.shape
    has_nothing_to_add = frame.image is None and (detections.measures is not None or detections.masks is None)
    if shape is None or has_nothing_to_add:
        return detections
    images = [(frame.channels or {}).get(name) for name in channels]
    fitting = [image if image is not None and image.shape == shape else None for image in images]
    masks = detections.masks
    if masks is None:
        masks = unshared_ellipse_masks(detections.centre_px, detections.covariance_px2, shape)
    return replace(detections, measures=Measures.of(masks, detections.centre_px, detections.area_px, shape, fitting))


def preview(image: Array | None, detections: Detections) -> bytes | None:
    """A small JPEG of a frame for reports and movies, which then need no source."""
    if image is None:
        return None
    plane = image.max(axis=0) if image.ndim == 3 else image
    shrink = math.ceil(max(plane.shape) / LARGEST_PREVIEW_PX)
    if len(detections) and image.ndim == 2:
        diameter_px = float(np.median(equivalent_diameter(detections.area_px, 2)))
        shrink = max(shrink, round(diameter_px / PREVIEW_DIAMETER_PX))
    if shrink > 1:
        if plane.dtype not in (np.uint8, np.uint16):
            plane = plane.astype(np.float32)
        size = [max(1, side // shrink) for side in plane.shape[::-1]]
        plane = cv2.resize(plane, size, interpolation=cv2.INTER_AREA)
    _, jpeg = cv2.imencode(".jpg", eight_bit(plane, stretch=True), [cv2.IMWRITE_JPEG_QUALITY, PREVIEW_QUALITY])
    return jpeg.tobytes()


def grade_step(grader: Grader, update: Update, detected: DetectedFrame | None, image: Array | None) -> None:
    """Hand one step of tracking to a grader. The step that ends a movie has no frame."""
    if detected:
        overlooked = None
        if image is not None and grader.wants_search():
            overlooked = overlooked_share(image, detected.detections)
        grader.see(detected.detections, detected.unfamiliarity, overlooked)
    grader.commit(update.committed, update.dropped)
