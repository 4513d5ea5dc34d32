"""Turns a label image into the maps that the network is trained to give for it."""

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.detection.model_format import CHANNELS, FOREGROUND, HEAT, OFFSET, OFFSET_UNIT_PX, SHAPE, STRIDE_PX
from streamtrack.ellipses import mahalanobis_squared
from streamtrack.masks import Masks
from streamtrack.training.label_images import NO_OUTLINE, UNSEEN

# The targets have the channels of the network's output, and then these three weights for the loss.
CELL_WEIGHT = CHANNELS
"""Lets a small cell count nearly as much as a large one. It is 0 outside the cells."""
HEAT_KNOWN = CHANNELS + 1
"""1 where it is known whether a cell has its centre there, and else 0."""
OUTLINE_KNOWN = CHANNELS + 2
"""1 where it is known whether the point lies in a cell, and else 0."""


def targets(labels: Array, trust: Array, typical_area_px: float) -> Array:
    """The maps that the network should give, with probabilities in place of logits, and their weights."""
    height, width = (side // STRIDE_PX for side in labels.shape)
    maps = np.zeros((OUTLINE_KNOWN + 1, height, width), np.float32)
    masks, label_values = Masks.encode(labels)
    area, centre, covariance = masks.moments(labels.shape)
    filled = (labels > 0).astype(np.float32)
    maps[FOREGROUND] = cv2.resize(filled, (width, height), interpolation=cv2.INTER_AREA)
    coarse = np.maximum(labels[::STRIDE_PX, ::STRIDE_PX], labels[1::STRIDE_PX, 1::STRIDE_PX])
    y, x = np.nonzero(coarse)
    cell = np.searchsorted(label_values, coarse[y, x])
    offset = centre[cell] - (np.stack([y, x], axis=1) * STRIDE_PX + (STRIDE_PX - 1) / 2)
    # Widened, so that even a thin metaphase plate has a map point near its peak.
    heat = np.exp(-mahalanobis_squared(offset, covariance[cell] + 5 * np.eye(2)))
    # The centre of a bent cell may lie outside it. Its peak is then the point of it that is nearest.
    highest = np.full(len(label_values), 1e-6)
    np.maximum.at(highest, cell, heat)
    maps[HEAT, y, x] = heat / np.minimum(highest / 0.9, 1)[cell]
    maps[OFFSET, y, x] = offset.T / OFFSET_UNIT_PX
    factor = np.linalg.cholesky(covariance + np.eye(2) / 4)[cell] / OFFSET_UNIT_PX
    maps[SHAPE, y, x] = np.log(factor[:, 0, 0]), factor[:, 1, 0], np.log(factor[:, 1, 1])
    maps[CELL_WEIGHT, y, x] = np.clip(typical_area_px / area[cell], 0.25, 6) ** 0.6
    coarse_trust = trust[::STRIDE_PX, ::STRIDE_PX]
    maps[HEAT_KNOWN] = coarse_trust < UNSEEN
    maps[OUTLINE_KNOWN] = coarse_trust < NO_OUTLINE
    return maps
