"""Scores a detector on pictures that it was not trained on, and draws what it found."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.detection.detector import Detector
from streamtrack.detection.model import Model
from streamtrack.detection.normalise import eight_bit
from streamtrack.settings import Settings
from streamtrack.training.datasets import Annotated
from streamtrack.training.label_images import UNSEEN, Still
from streamtrack.truth.label_image import LabelImage
from streamtrack.truth.pictures import nearest_pixels

PICTURE_SIDE_PX = 640


@dataclass(frozen=True, eq=False)
class HeldOut:
    f1: float
    """A cell is found by a detection that covers its centre, and the centre of no other."""
    overlap: float | None
    """The mean intersection over union of the annotated outlines, as in SEG."""
    example: Array
    """The labels found in the first picture."""

    def is_as_good_as(self, other: "HeldOut") -> bool:
        """Held-out frames are near copies of those trained on, so a small lead on them is mostly memory."""
        return self.f1 > other.f1 - 0.03 and (self.overlap or 0) > (other.overlap or 0) - 0.02

    def is_worse_than(self, other: "HeldOut") -> bool:
        """Whether it finds cells less well, by more than chance would explain."""
        return self.f1 < other.f1 - 0.01

    def __str__(self) -> str:
        return f"detection F1 {self.f1:.3f}" + ("" if self.overlap is None else f", outline overlap {self.overlap:.3f}")


def score(model: Model, pictures: Sequence[Annotated], stills: Sequence[Still], sized: bool = True) -> HeldOut:
    """If not `sized`, the detector has to estimate each picture's diameter."""
    hits = objects = outlined = 0
    overlap, painted = 0.0, []
    for picture, still in zip(pictures, stills, strict=True):
        found = Detector(model, Settings(diameter_px=max(still.diameter_px, 4) if sized else None)).detect(still.image)
        assert found.masks is not None
        painted.append(labels := found.masks.paint(np.arange(1, len(found) + 1), still.image.shape))
        outlines = LabelImage.of(picture.outlines)
        centres = outlines.centre_px if picture.clicks is None else picture.clicks
        covered = np.bincount(_at(labels, centres), minlength=len(found) + 1)[1:]
        unseen = 0 if still.trust is None else ((_at(still.trust, found.centre_px) == UNSEEN) & (covered == 0)).sum()
        hits, objects = hits + int((covered == 1).sum()), objects + len(centres) + len(found) - int(unseen)
        overlap, outlined = overlap + outlines.covered_by(labels).iou.sum(), outlined + len(outlines.labels)
    return HeldOut(2 * hits / objects if objects else 1.0, overlap / outlined if outlined else None, painted[0])


def draw(still: Still, results: dict[str, HeldOut]) -> bytes:
    """A PNG of the first held-out picture: what was taught, beside what each model found."""
    panels, zoom = [], PICTURE_SIDE_PX / max(still.image.shape)
    grey = cv2.resize(eight_bit(still.image, stretch=True), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    captioned = {"annotation": still.labels} | {f"{name}: F1 {r.f1:.3f}": r.example for name, r in results.items()}
    for caption, labels in captioned.items():
        panel = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
        small = cv2.resize(labels.astype(np.float32), grey.shape[::-1], interpolation=cv2.INTER_NEAREST)
        panel[(small > 0) & (cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0)] = (
            0,
            175,
            255,
        )
        panel = np.pad(panel, ((30, 4), (4, 4), (0, 0)), constant_values=32)
        panels.append(
            cv2.putText(panel, caption, (8, 21), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 1, cv2.LINE_AA)
        )
    return cv2.imencode(".png", np.hstack(panels))[1].tobytes()


def _at(image: Array, points: Array) -> Array:
    return np.asarray(image[nearest_pixels(points, image.shape)])
