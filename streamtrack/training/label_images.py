"""Completes annotations into label images, and marks how far each pixel can be trusted.

A miss costs far more than a rough outline, so every clicked cell is taught. Its outline is the annotated one
if there is one, else the starting model's, else a disc.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from streamtrack.columns import Array, Floats
from streamtrack.detection.contract import Light
from streamtrack.detection.decode import Peaks
from streamtrack.detection.detector import Detector
from streamtrack.detection.outlines import paint_ellipses
from streamtrack.detections import Detections
from streamtrack.ellipses import equivalent_diameter
from streamtrack.training.datasets import Annotated
from streamtrack.truth.pictures import nearest_pixels

SURE, NO_OUTLINE, UNSEEN = 0, 1, 2
"""Everything is taught; only where centres are; nothing."""


@dataclass(frozen=True, eq=False)
class Still:
    image: Array
    labels: Array
    diameter_px: float
    trust: Array | None = None
    """One of the three values above for each pixel. None means SURE throughout."""


def outlined_diameter(pictures: Sequence[Annotated]) -> float | None:
    """The typical width of the outlined cells, or None if there are none."""
    outlines = [picture.outlines for picture in pictures[:400] if picture.outlines.any()]
    return typical_diameter(outlines) if outlines else None


def typical_diameter(label_images: Sequence[Array]) -> float:
    """The diameter of a disc of the cells' median area."""
    areas = np.concatenate([np.unique(labels[labels > 0], return_counts=True)[1] for labels in label_images])
    return float(np.median(equivalent_diameter(areas.astype(float), 2)))


def light_of(pictures: Sequence[Annotated]) -> Light:
    """Fluorescence if nearly all of the annotated pixels are brighter than the typical other one."""
    bright = []
    for picture in pictures[:: len(pictures) // 20 + 1]:
        cells = picture.outlines > 0
        if picture.clicks is not None:
            cells[nearest_pixels(picture.clicks, cells.shape)] = True
        if not cells.all():
            bright.append(cv2.blur(picture.image.astype(np.float32), (3, 3))[cells] > np.median(picture.image[~cells]))
    votes = np.concatenate([[True], *bright])
    return "fluorescence" if votes.mean() > 0.85 else "transmitted"


def complete(picture: Annotated, diameter_px: float, guide: Detector | None) -> Still:
    labels, trust = picture.outlines.astype(np.int32), np.zeros(picture.image.shape, np.uint8)
    if picture.clicks is not None and len(picture.clicks):
        at = nearest_pixels(picture.clicks, labels.shape)
        # An outline over two clicks is itself a mistake.
        labels[np.isin(labels, np.flatnonzero(np.bincount(labels[at])[1:] > 1) + 1)] = 0
        if (lacking := labels[at] == 0).any():
            guessed = _guess(picture.image, picture.clicks, lacking, diameter_px, guide, trust)
            trust[labels > 0] = SURE
            labels = np.where((labels == 0) & (guessed > 0), guessed + labels.max(), labels)
    if picture.blind_border:
        band = max(25, round(diameter_px))
        border = np.ones(labels.shape, bool)
        border[band:-band, band:-band] = False
        trust[border & ~_near(labels > 0, 0.1 * diameter_px)] = UNSEEN
    compact = labels.astype(np.uint16) if labels.max() < 2**16 else labels
    return Still(picture.image, compact, diameter_px, trust if trust.any() else None)


def _guess(
    image: Array, clicks: Floats, lacking: Array, diameter_px: float, guide: Detector | None, trust: Array
) -> Array:
    """Labels for the lacking clicks. `trust` is lowered where their outlines may lie."""
    guessed, at = np.zeros(image.shape, np.int32), nearest_pixels(clicks, image.shape)
    found = guide.detect(image) if guide else Detections.from_labels(guessed)
    if found.masks is not None and len(found):
        under = found.masks.paint(np.arange(1, len(found) + 1), image.shape)[at]
        alone = lacking & (under > 0) & (np.bincount(under)[under] == 1)
        click_of = np.zeros(len(found), np.int32)
        click_of[under[alone] - 1] = np.flatnonzero(alone) + 1
        guessed, lacking = found.masks.paint(click_of, image.shape), lacking & ~alone
        # Its outlines hold the network near what it knew, and annotated ones settle the last pixel.
        trust[_near(guessed > 0, 0.06 * diameter_px) & _near(guessed == 0, 0.06 * diameter_px)] = NO_OUTLINE
    if count := int(lacking.sum()):
        discs = Peaks(clicks[lacking], np.tile(np.eye(2) * diameter_px**2 / 16, (count, 1, 1)), np.ones(count))
        unsure = (paint_ellipses(discs, image.shape, 1.6) > 0) & (paint_ellipses(discs, image.shape, 0.45) == 0)
        trust[unsure] = NO_OUTLINE
        for size in (0.75, 0.3):  # the cores last, so that no disc hides another
            painted = paint_ellipses(discs, image.shape, size)
            guessed = np.where((painted > 0) & ((guessed == 0) | (size < 0.5)), painted + len(clicks), guessed)
    return guessed


def _near(region: Array, distance_px: float) -> Array:
    return np.asarray(cv2.dilate(region.astype(np.uint8), np.ones((2 * round(distance_px) + 1,) * 2, np.uint8)) > 0)
