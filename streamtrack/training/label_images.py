"""Completes annotations into label images, and marks how far each pixel can be trusted.

A miss costs far more than a rough outline, so every clicked cell is taught. Its outline is the annotated one
if there is one, else the starting model's, else a disc.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from streamtrack.columns import Array, Floats
from streamtrack.detection.decode import Peaks
from streamtrack.detection.detector import Detector
from streamtrack.detection.model_format import Light
from streamtrack.detection.outlines import paint_ellipses
from streamtrack.detections import Detections
from streamtrack.ellipses import equivalent_diameter
from streamtrack.training.datasets import Annotated
from streamtrack.truth.pictures import nearest_pixels

SURE = 0
"""The trust in a pixel at which everything is taught."""
NO_OUTLINE = 1
"""Only where the centres lie is taught."""
UNSEEN = 2
"""Nothing is taught."""
CLEAR_SCORE = 0.5


@dataclass(frozen=True, eq=False)
class TrainingImage:
    """A picture with a label for every cell."""

    image: Array
    labels: Array
    diameter_px: float
    """Of a typical cell."""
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
    """The kind of light: fluorescence if nearly all annotated pixels are brighter than the typical other pixel."""
    bright = []
    for picture in pictures[:: len(pictures) // 20 + 1]:
        cells = picture.outlines > 0
        if picture.clicks is not None:
            cells[nearest_pixels(picture.clicks, cells.shape)] = True
        if not cells.all():
            bright.append(cv2.blur(picture.image.astype(np.float32), (3, 3))[cells] > np.median(picture.image[~cells]))
    votes = np.concatenate([[True], *bright])
    return "fluorescence" if votes.mean() > 0.85 else "transmitted"


def complete(picture: Annotated, diameter_px: float, guide: Detector | None) -> TrainingImage:
    """Give every annotated cell a label, and mark what is not to be taught. `guide` can see such cells."""
    labels = picture.outlines.astype(np.int32)
    trust = np.full(labels.shape, SURE, np.uint8)
    detections = guide.detect(picture.image) if guide else None
    if picture.clicks is not None and len(picture.clicks):
        labels = _with_clicked_cells(labels, picture.clicks, diameter_px, detections, trust)
    if detections is not None and light_of([picture]) == "fluorescence":
        trust[_near(_faint_unannotated(detections, labels), 0.1 * diameter_px) & (labels == 0)] = UNSEEN
    if picture.blind_border:
        band_px = max(25, round(diameter_px))
        is_border = np.ones(labels.shape, bool)
        is_border[band_px:-band_px, band_px:-band_px] = False
        trust[is_border & ~_near(labels > 0, 0.1 * diameter_px)] = UNSEEN
    compact = labels.astype(np.uint16) if labels.max() < 2**16 else labels
    return TrainingImage(picture.image, compact, diameter_px, trust if trust.any() else None)


def _with_clicked_cells(
    labels: Array, clicks: Floats, diameter_px: float, detections: Detections | None, trust: Array
) -> Array:
    """The labels with a guessed outline for each click that has none. `trust` is lowered where those may lie."""
    clicked_pixels = nearest_pixels(clicks, labels.shape)
    clicks_in_label = np.bincount(labels[clicked_pixels], minlength=labels.max() + 1)
    labels = np.where(clicks_in_label[labels] > 1, 0, labels)  # an outline over two clicks is itself a mistake
    lacks_outline = labels[clicked_pixels] == 0
    if not lacks_outline.any():
        return labels
    guessed = np.zeros(labels.shape, np.int32)
    if detections is not None:
        guessed = _detected_outlines(detections, clicks, lacks_outline, labels.shape)
        lacks_outline &= guessed[clicked_pixels] == 0
        # These outlines hold the network near what it knew, and annotated ones settle the last pixel.
        trust[_near(guessed > 0, 0.06 * diameter_px) & _near(guessed == 0, 0.06 * diameter_px)] = NO_OUTLINE
    if lacks_outline.any():
        guessed = _with_discs(guessed, clicks[lacks_outline], diameter_px, len(clicks), trust)
    trust[labels > 0] = SURE
    return np.where((labels == 0) & (guessed > 0), guessed + labels.max(), labels)


def _detected_outlines(detections: Detections, clicks: Floats, wanted: Array, shape: tuple[int, ...]) -> Array:
    """A label image of the detections that cover one click only, and a wanted one. It holds that click's number."""
    assert detections.masks is not None
    under_click = detections.masks.paint(np.arange(1, len(detections) + 1), shape)[nearest_pixels(clicks, shape)]
    is_matched = wanted & (under_click > 0) & (np.bincount(under_click)[under_click] == 1)
    click_numbers = np.zeros(len(detections), np.int32)
    click_numbers[under_click[is_matched] - 1] = np.flatnonzero(is_matched) + 1
    return detections.masks.paint(click_numbers, shape)


def _with_discs(labels: Array, centres_px: Floats, diameter_px: float, last_label: int, trust: Array) -> Array:
    """The labels with a disc at each of these points, numbered after `last_label`. Their edges are not trusted."""
    count = len(centres_px)
    discs = Peaks(centres_px, np.tile(np.eye(2) * diameter_px**2 / 16, (count, 1, 1)), np.ones(count))
    may_be_edge = (paint_ellipses(discs, labels.shape, 1.6) > 0) & (paint_ellipses(discs, labels.shape, 0.45) == 0)
    trust[may_be_edge] = NO_OUTLINE
    bodies = paint_ellipses(discs, labels.shape, 0.75)
    labels = np.where((bodies > 0) & (labels == 0), bodies + last_label, labels)
    cores = paint_ellipses(discs, labels.shape, 0.3)  # last, so that nothing hides a disc
    return np.where(cores > 0, cores + last_label, labels)


def _faint_unannotated(detections: Detections, labels: Array) -> Array:
    """A mask of the clear, cell-sized detections that have no annotation, and are fainter than nearly all that do.

    People overlook fluorescent cells that do not show at the usual contrast. A network that is taught those as
    background loses every faint cell, in other movies too.
    """
    assert detections.masks is not None
    covered_share = detections.masks.sums(labels > 0) / detections.area_px
    brightness = (detections.intensity_sum - detections.background_sum) / detections.area_px
    is_annotated = covered_share > 0.5
    if not is_annotated.any():
        return np.zeros(labels.shape, bool)
    is_faint = brightness < np.percentile(brightness[is_annotated], 10)
    is_cell_sized = detections.area_px > 0.4 * np.median(detections.area_px[is_annotated])
    is_overlooked = (covered_share < 0.1) & is_faint & is_cell_sized & (detections.score > CLEAR_SCORE)
    return detections.masks.paint(is_overlooked, labels.shape)


def _near(region: Array, distance_px: float) -> Array:
    """The region, grown by this distance."""
    return np.asarray(cv2.dilate(region.astype(np.uint8), np.ones((2 * round(distance_px) + 1,) * 2, np.uint8)) > 0)
