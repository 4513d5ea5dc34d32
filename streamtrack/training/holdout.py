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
from streamtrack.training.label_images import UNSEEN, TrainingImage
from streamtrack.truth.label_image import LabelImage
from streamtrack.truth.pictures import nearest_pixels

PICTURE_SIDE_PX = 640
OUTLINE_BGR = (0, 175, 255)
MISSED_COST = 10
MERGED_COST = 5
"""The costs of a missed and of a merged cell, where a false cell costs 1, as in the Cell Tracking Challenge's DET.

A missed cell breaks a track, and a false one seldom does.
"""


@dataclass(frozen=True, eq=False)
class Score:
    """How well a detector finds the annotated cells of some pictures."""

    f1: float
    """The F1 score of detection. A cell is found by a detection that covers its centre, and the centre of no other."""
    cost: int
    """The mistakes, each weighed by the harm that it does to a lineage."""
    overlap: float | None
    """The mean intersection over union of the annotated outlines, as in SEG."""
    example: Array
    """The labels found in the first picture."""

    def is_worse_than(self, rival: "Score") -> bool:
        """Whether it falls behind in F1 or in the cost of its mistakes, or clearly in its outlines."""
        return self.f1 < rival.f1 or self.cost > rival.cost or (self.overlap or 0) < (rival.overlap or 0) - 0.01

    def is_nearly_as_good_as(self, rival: "Score") -> bool:
        """Whether it is at most slightly behind in F1 and in its outlines.

        Held-out frames are near copies of those trained on, so a small lead on them may only be overfitting.
        """
        return self.f1 > rival.f1 - 0.03 and (self.overlap or 0) > (rival.overlap or 0) - 0.02

    def __str__(self) -> str:
        return f"detection F1 {self.f1:.3f}" + ("" if self.overlap is None else f", outline overlap {self.overlap:.3f}")


def score(model: Model, pictures: Sequence[Annotated], images: Sequence[TrainingImage]) -> Score:
    """Run a model on annotated pictures, each of which comes with the training image that was made of it."""
    hits = 0
    cells = 0
    reported = 0
    cost = 0
    overlaps: list[float] = []
    example = None
    for picture, image in zip(pictures, images, strict=True):
        detections = Detector(model, Settings(diameter_px=max(image.diameter_px, 4))).detect(image.image)
        assert detections.masks is not None
        labels = detections.masks.paint(np.arange(1, len(detections) + 1), image.image.shape)
        if example is None:
            example = labels
        outlines = LabelImage.of(picture.outlines)
        overlaps.extend(outlines.covered_by(labels).iou)

        centres = outlines.centre_px if picture.clicks is None else picture.clicks
        counts = np.bincount(_values_at(labels, centres), minlength=len(detections) + 1)
        missed = int(counts[0])
        cells_covered = counts[1:]
        is_false = cells_covered == 0
        if image.trust is not None:
            is_false &= _values_at(image.trust, detections.centre_px) != UNSEEN
        merged = int(np.maximum(cells_covered - 1, 0).sum())
        hits += int(np.count_nonzero(cells_covered == 1))
        cells += len(centres)
        reported += int(np.count_nonzero(is_false | (cells_covered > 0)))
        cost += MISSED_COST * missed + MERGED_COST * merged + int(np.count_nonzero(is_false))
    assert example is not None
    f1 = 2 * hits / (cells + reported) if cells + reported else 1.0
    return Score(f1, cost, float(np.mean(overlaps)) if overlaps else None, example)


def draw(image: TrainingImage, before: Score, after: Score) -> bytes:
    """A PNG of the first held-out picture: its annotation, beside what each model found."""
    zoom = PICTURE_SIDE_PX / max(image.image.shape)
    grey = cv2.resize(eight_bit(image.image, stretch=True), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    panels = [
        _panel(grey, image.labels, "annotation"),
        _panel(grey, before.example, f"before: F1 {before.f1:.3f}"),
        _panel(grey, after.example, f"after: F1 {after.f1:.3f}"),
    ]
    return cv2.imencode(".png", np.hstack(panels))[1].tobytes()


def _panel(grey: Array, labels: Array, caption: str) -> Array:
    panel = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
    small = cv2.resize(labels.astype(np.float32), grey.shape[::-1], interpolation=cv2.INTER_NEAREST)
    is_edge = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    panel[is_edge & (small > 0)] = OUTLINE_BGR
    panel = np.pad(panel, ((30, 4), (4, 4), (0, 0)), constant_values=32)
    return cv2.putText(panel, caption, (8, 21), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 1, cv2.LINE_AA)


def _values_at(image: Array, points: Array) -> Array:
    return np.asarray(image[nearest_pixels(points, image.shape)])
