"""Measures a frame's cells, and keeps a small picture of it, while its pixels are at hand."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.detection.normalise import eight_bit
from streamtrack.detections import Detections
from streamtrack.ellipses import equivalent_diameter, pixels_inside
from streamtrack.frames import Frame
from streamtrack.masks import Masks
from streamtrack.measures import Measures
from streamtrack.sources.axes import Layout

PREVIEW_DIAMETER_PX, PREVIEW_SIDE_PX, PREVIEW_QUALITY = 20, 2048, 70


class Channels:
    """A position's measurements are stored by channel number. So a channel keeps its number, and new ones go last."""

    def __init__(self, facts: dict[str, Any]) -> None:
        self.names: list[str] = list(facts.get("channels", ()))
        self._tracked: int = facts.get("tracked", 0)

    def take_in(self, layout: Layout | None, more: Iterable[str]) -> None:
        listed = layout.channels if layout else {}
        for number, name in (*listed.items(), *((None, name) for name in more)):
            unnamed = f"c{number}"  # as it was called before its writer named it
            if name not in self.names and unnamed in self.names and unnamed not in listed.values():
                self.names[self.names.index(unnamed)] = name
            elif name not in self.names:
                self.names.append(name)
        if layout and listed:
            self._tracked = self.names.index(listed[layout.tracked])

    def facts(self) -> dict[str, Any]:
        return {"channels": self.names, "tracked": self._tracked}


def measured(found: Detections, frame: Frame, channels: Sequence[str]) -> Detections:
    """Detections without masks are measured on their ellipses, but for pixels that two of them cover."""
    if found.shape is None or (frame.image is None and (found.measures is not None or found.masks is None)):
        return found
    images = [(frame.channels or {}).get(name) for name in channels]
    fitting = [image if image is not None and image.shape == found.shape else None for image in images]
    masks = found.masks if found.masks is not None else _ellipse_masks(found, found.shape)
    return replace(found, measures=Measures.of(masks, found.centre_px, found.area_px, found.shape, fitting))


def preview(image: Array | None, found: Detections) -> bytes | None:
    """A JPEG for reports and movies, which then need no source."""
    if image is None:
        return None
    plane = image.max(axis=0) if image.ndim == 3 else image
    diameter = float(np.median(equivalent_diameter(found.area_px, 2))) if len(found) and image.ndim == 2 else 0
    shrink = max(round(diameter / PREVIEW_DIAMETER_PX), -(-max(plane.shape) // PREVIEW_SIDE_PX), 1)
    if shrink > 1:
        size = [max(1, side // shrink) for side in plane.shape[::-1]]
        plane = cv2.resize(
            plane if plane.dtype.kind == "u" and plane.itemsize < 3 else plane.astype("f4"),
            size,
            interpolation=cv2.INTER_AREA,
        )
    _, jpeg = cv2.imencode(".jpg", eight_bit(plane, stretch=True), [cv2.IMWRITE_JPEG_QUALITY, PREVIEW_QUALITY])
    return jpeg.tobytes()


def _ellipse_masks(found: Detections, shape: tuple[int, ...]) -> Masks:
    labels = np.zeros(shape, np.int32)
    flat, visible = labels.reshape(-1), ((found.centre_px > -1) & (found.centre_px < shape)).all(axis=1)
    for k in np.flatnonzero(visible):
        pixels = pixels_inside(found.centre_px[k], found.covariance_px2[k], shape)
        flat[pixels] = np.where(flat[pixels], -1, k + 1)
    masks, names = Masks.encode(np.maximum(labels, 0))
    return Masks(masks.start, masks.length, names[masks.owner] - 1)
