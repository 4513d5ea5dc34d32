"""What the network should say about a label image."""

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.detection.model_format import CHANNELS, FOREGROUND, HEAT, OFFSET, OFFSET_UNIT_PX, SHAPE, STRIDE_PX
from streamtrack.ellipses import mahalanobis_squared
from streamtrack.masks import Masks
from streamtrack.training.label_images import NO_OUTLINE, UNSEEN


def targets(labels: Array, trust: Array, typical_area_px: float) -> Array:
    """The output maps, and three of weights: for cells, for the heat and for the foreground.

    The first lets a small cell count nearly as much as a large one.
    """
    maps = np.zeros((CHANNELS + 3, *(side // STRIDE_PX for side in labels.shape)), np.float32)
    masks, names = Masks.encode(labels)
    area, centre, covariance = masks.moments(labels.shape)
    filled = (labels > 0).astype(np.float32)
    maps[FOREGROUND] = cv2.resize(filled, maps.shape[:0:-1], interpolation=cv2.INTER_AREA)
    coarse = np.maximum(labels[::STRIDE_PX, ::STRIDE_PX], labels[1::STRIDE_PX, 1::STRIDE_PX])
    y, x = np.nonzero(coarse)
    cell = np.searchsorted(names, coarse[y, x])
    offset = centre[cell] - (np.stack([y, x], axis=1) * STRIDE_PX + (STRIDE_PX - 1) / 2)
    # Widened, so that even a thin metaphase plate has a map point near its peak.
    heat = np.exp(-mahalanobis_squared(offset, covariance[cell] + 5 * np.eye(2)))
    # The centre of a bent cell may lie outside it. Its peak is then the point of it that is nearest.
    highest = np.full(len(names), 1e-6)
    np.maximum.at(highest, cell, heat)
    maps[HEAT, y, x] = heat / np.minimum(highest / 0.9, 1)[cell]
    maps[OFFSET, y, x] = offset.T / OFFSET_UNIT_PX
    factor = np.linalg.cholesky(covariance + np.eye(2) / 4)[cell] / OFFSET_UNIT_PX
    maps[SHAPE, y, x] = np.log(factor[:, 0, 0]), factor[:, 1, 0], np.log(factor[:, 1, 1])
    maps[CHANNELS, y, x] = np.clip(typical_area_px / area[cell], 0.25, 6) ** 0.6
    coarse_trust = trust[::STRIDE_PX, ::STRIDE_PX]
    maps[CHANNELS + 1] = coarse_trust < UNSEEN
    maps[CHANNELS + 2] = coarse_trust < NO_OUTLINE
    return maps
