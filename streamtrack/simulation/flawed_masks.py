"""Gives masks to the ellipses of the simulated detector in `flawed_detector.py`."""

from dataclasses import replace

import cv2
import numpy as np

from streamtrack.columns import Ints
from streamtrack.detections import Detections
from streamtrack.masks import Masks
from streamtrack.simulation.bodies import Snapshot, paint_bodies

WOBBLE_SCALE_PX = 8
"""The distance over which the error of an outline changes."""


def outlined(
    detections: Detections, members: Ints, snapshot: Snapshot, wobble_px: float, rng: np.random.Generator
) -> tuple[Detections, Ints]:
    """The detections measured anew from masks, and which of them got any pixel.

    `members` pairs detections with the rows of the bodies that they show. Outlines are off by about `wobble_px`.
    """
    if snapshot.labels is None:
        labels = paint_bodies(detections.centre_px, detections.covariance_px2, snapshot.shape)
    else:
        labels = _shared_out(snapshot.labels, detections, members)
    if wobble_px and labels.ndim == 2:
        labels = _wobbled(labels, wobble_px, rng)
    masks, numbers = Masks.encode(labels)
    kept = numbers.astype(np.int64) - 1
    measured = Detections.from_masks(masks, labels, None, detections.score[kept], kept + 1)
    intensity_sum = detections.intensity_sum[kept]
    background_sum = detections.background_sum[kept]
    return replace(measured, intensity_sum=intensity_sum, background_sum=background_sum), kept


def _shared_out(true_labels: Ints, detections: Detections, members: Ints) -> Ints:
    """Each true cell's pixels go to the detection that shows it, or to the nearer of two. False ones are ellipses."""
    detection, row = members.T
    # For each true label, the first and the last detection that shows it. They differ only if the cell was split.
    first = np.zeros(max(true_labels.max(), row.max(initial=0) + 1) + 1, np.int32)
    last = first.copy()
    first[row[::-1] + 1] = detection[::-1] + 1
    last[row + 1] = detection + 1
    labels = first[true_labels]
    other = last[true_labels]
    in_split = np.nonzero(labels != other)
    pixels = np.column_stack(in_split)
    to_first = np.linalg.norm(pixels - detections.centre_px[labels[in_split] - 1], axis=1)
    to_other = np.linalg.norm(pixels - detections.centre_px[other[in_split] - 1], axis=1)
    labels[in_split] = np.where(to_first < to_other, labels[in_split], other[in_split])

    false = np.setdiff1d(np.arange(len(detections)), detection)
    painted = paint_bodies(detections.centre_px[false], detections.covariance_px2[false], labels.shape)
    return np.where(true_labels == 0, np.append(0, false + 1)[painted], labels)


def _wobbled(labels: Ints, wobble_px: float, rng: np.random.Generator) -> Ints:
    """Bend the whole image a little, differently at each place."""
    height, width = labels.shape
    coarse = rng.normal(0, wobble_px, (height // WOBBLE_SCALE_PX + 2, width // WOBBLE_SCALE_PX + 2, 2))
    source = cv2.resize(coarse.astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    source[..., 0] += np.arange(width)
    source[..., 1] += np.arange(height)[:, None]
    source_x, source_y = cv2.split(source)
    bent = cv2.remap(labels.astype(np.float32), source_x, source_y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    return bent.astype(np.int32)
