"""Pastes real cells together into crowded fields, since few of the annotated pictures show cells that touch."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from streamtrack.columns import Array
from streamtrack.simulation.randomness import log_uniform
from streamtrack.simulation.textures import blur, smooth_noise
from streamtrack.training.label_images import TrainingImage

CELL_PX = 32
"""The width to which the cells are rescaled."""
SIDE_PX = 480
"""The side of a collage."""
HALO_PX = 5
"""How much of the picture around a cell is cut out with it."""


@dataclass(frozen=True, eq=False)
class _CutOut:
    """One cell in the middle of a square that leaves it room to turn."""

    light: Array
    """The brightness above or below the background. It fades to zero beyond the cell's halo."""
    mask: Array


def collage(annotated: TrainingImage, may_turn: bool, rng: np.random.Generator) -> TrainingImage:
    """A field that is crowded with the cells of one picture. In DIC they may not turn, since shadows have a side."""
    cut_outs, noise = _cut_outs(annotated)
    margin = max(len(cut_out.mask) for cut_out in cut_outs)
    shape = (SIDE_PX + 2 * margin,) * 2
    light = np.zeros(shape, np.float32)
    labels = np.zeros(shape, np.uint16)
    allowed_overlap = rng.uniform(0.05, 0.3)
    is_in_colony = smooth_noise(rng, shape, CELL_PX * 4) > rng.uniform(-2, 0)
    tries = round((SIDE_PX / CELL_PX) ** 2 * log_uniform(rng, 1.5, 10))
    count = 0
    for y, x in rng.integers(margin // 2 + 1, shape[0] - margin // 2 - 1, size=(tries, 2)):
        if labels[y, x] or not is_in_colony[y, x]:
            continue
        cut_out = cut_outs[rng.integers(len(cut_outs))]
        side = len(cut_out.mask)
        angle_deg = rng.uniform(0, 360) if may_turn else 0
        matrix = cv2.getRotationMatrix2D((side / 2, side / 2), angle_deg, rng.uniform(0.8, 1.05))
        mask = cv2.warpAffine(cut_out.mask, matrix, (side, side), flags=cv2.INTER_NEAREST) > 0
        box = np.s_[y - side // 2 : y + side // 2, x - side // 2 : x + side // 2]
        is_taken = labels[box] > 0
        if not mask.any() or is_taken[mask].mean() > allowed_overlap:
            continue
        count += 1
        labels[box][mask & ~is_taken] = count
        # Between cells that touch there is no step in thickness, and so less of a halo.
        dimming = np.where(is_taken, rng.uniform(0.2, 1), 1)
        light[box][mask] *= rng.uniform(0.4, 1)
        light[box] += dimming * rng.uniform(0.7, 1.2) * cv2.warpAffine(cut_out.light, matrix, (side, side))
    light += noise * rng.standard_normal(shape, "f4")
    middle = np.s_[margin:-margin, margin:-margin]
    return TrainingImage(light[middle].copy(), labels[middle].copy(), 0.92 * CELL_PX)


def _cut_outs(annotated: TrainingImage) -> tuple[list[_CutOut], float]:
    """The cells that the picture's edge does not cut, rescaled to CELL_PX, and the noise of the background."""
    zoom = CELL_PX / annotated.diameter_px
    interpolation = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    light: Array = cv2.resize(annotated.image.astype(np.float32), None, fx=zoom, fy=zoom, interpolation=interpolation)
    labels: Array = cv2.resize(annotated.labels, light.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    is_background = ndimage.maximum_filter(labels, 2 * HALO_PX + 1) == 0
    background_weight = is_background.astype(np.float32) + 1e-3  # never 0, so that it can be divided by
    light -= blur(light * background_weight, CELL_PX) / blur(background_weight, CELL_PX)
    noise = 1.5 * float(np.median(np.abs(light[is_background])))
    cut_outs = []
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        if box is None or _touches_edge(box, labels.shape):
            continue
        centre_yx = [(span.start + span.stop) // 2 for span in box]
        radius = int(np.hypot(*labels[box].shape) / 2) + HALO_PX
        shift = np.array([[1, 0, radius - centre_yx[1]], [0, 1, radius - centre_yx[0]]], float)
        around = cv2.warpAffine(labels, shift, (2 * radius,) * 2, flags=cv2.INTER_NEAREST)
        mask = (around == label).astype(np.uint8)
        distance_px = cv2.distanceTransform(1 - mask, cv2.DIST_L2, 3)
        fading = np.clip(1.5 - 1.5 * distance_px / HALO_PX, 0, 1)
        fading[(around != 0) & (around != label)] = 0  # other cells are left behind
        weight = blur(fading, 0.7)
        cut_outs.append(_CutOut(weight * cv2.warpAffine(light, shift, (2 * radius,) * 2), mask))
    return cut_outs, noise


def _touches_edge(box: tuple[slice, ...], shape: tuple[int, ...]) -> bool:
    return any(span.start == 0 or span.stop == side for span, side in zip(box, shape, strict=True))
