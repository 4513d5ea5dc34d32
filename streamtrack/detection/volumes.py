"""Joins the sections that were found in the planes of a z stack into cells in 3D.

A nucleus shows in many planes, also where it is out of focus. So each is built from its clearest section, and reaches
up and down for as long as the brightness over that section stays high. A dip in brightness parts two that are stacked.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import ndimage

from streamtrack.columns import Array, Floats, Ints
from streamtrack.detections import Detections
from streamtrack.masks import Masks

EDGE_SHARE = 0.5
"""A cell ends where its brightness falls to this share of that in its clearest plane."""
DIP_SHARE = 0.85
"""Two cells are told apart if the brightness between them falls to this share of the dimmer one's."""
LEAST_SCORE = 0.55
"""A cell has many sections, so at least one should be clear. Doubtful sections only lend it their outlines."""
FAINTEST_SHARE = 0.08
"""What holds less than this share of the median cell's light is debris."""


def clearest_plane(volume: Array) -> Array:
    """The plane with the most contrast, noise apart."""
    spreads = [np.std(cv2.blur(np.nan_to_num(plane.astype(np.float32)), (5, 5))) for plane in volume]
    return np.asarray(volume[np.argmax(spreads)])


def join_sections(planes: Sequence[Detections], volume: Array) -> Detections:
    """The cells of a volume (z, y, x), from the detections in each of its planes."""
    stack = _Stack(planes, volume)
    scores: list[float] = []
    for z, row in _clearest_first(planes):
        if stack.build(z, row, name=len(scores) + 1):
            scores.append(planes[z].score[row])
    labels = stack.labels.reshape(volume.shape)
    masks, names = Masks.encode(labels)
    cells = Detections.from_masks(masks, labels, volume, np.array(scores)[names - 1], np.zeros(len(names), np.int64))
    if not len(cells):
        return cells
    light = cells.intensity_sum - cells.background_sum
    return cells.subset(np.flatnonzero(~(light < FAINTEST_SHARE * np.median(light))))


def _clearest_first(planes: Sequence[Detections]) -> list[tuple[int, int]]:
    """The plane and row of each section that a cell may be built from. Bright, sure and whole ones come first."""
    places = [(z, row) for z, found in enumerate(planes) for row in range(len(found))]
    if not places:
        return []
    area = np.concatenate([found.area_px for found in planes])
    signal = np.concatenate([found.intensity_sum - found.background_sum for found in planes])
    score = np.concatenate([found.score for found in planes])
    clarity = signal / area * score * np.sqrt(np.minimum(area / np.median(area), 1))
    return [places[k] for k in np.argsort(-clarity, kind="stable") if clarity[k] > 0 and score[k] >= LEAST_SCORE]


class _Stack:
    """A volume whose planes are flattened, with the sections found in it and the cells built so far."""

    def __init__(self, planes: Sequence[Detections], volume: Array) -> None:
        self._planes = planes
        self._pixels = volume.reshape(len(volume), -1)
        self._footprints = [_footprints(found) for found in planes]
        self._sections = np.zeros(self._pixels.shape, np.int32)
        for z, footprints in enumerate(self._footprints):
            for row, footprint in enumerate(footprints):
                self._sections[z, footprint] = row + 1
        self.labels = np.zeros(self._pixels.shape, np.int32)

    def build(self, z: int, row: int, name: int) -> bool:
        """Builds a cell from a section, unless that is a part or a blur of an earlier cell. Returns whether it did."""
        footprint = self._footprints[z][row]
        if (self.labels[z, footprint] > 0).mean() > 0.5:
            return False
        found = self._planes[z]
        background = found.background_sum[row] / found.area_px[row]
        brightness = np.nan_to_num(self._pixels[:, footprint].mean(axis=1) - background)
        brightness = ndimage.gaussian_filter1d(brightness, 0.6, mode="nearest")
        is_taken = (self.labels[:, footprint] > 0).mean(axis=1) > 0.3
        above = _reach(brightness[z:], is_taken[z:])
        below = _reach(brightness[z::-1], is_taken[z::-1])
        if above is None or below is None:
            return False
        for plane in range(z - below, z + above + 1):
            outline = self._outline(plane, footprint)
            self.labels[plane, outline[self.labels[plane, outline] == 0]] = name
        return True

    def _outline(self, z: int, footprint: Ints) -> Ints:
        """The section in this plane that matches the footprint, or else the footprint itself."""
        overlaps = np.bincount(self._sections[z, footprint], minlength=2)[1:]
        if overlaps.any():
            section = self._footprints[z][overlaps.argmax()]
            if overlaps.max() > 0.5 * len(section):
                return section
        return footprint


def _footprints(found: Detections) -> list[Ints]:
    """The flat pixel indices of each detection."""
    assert found.masks is not None
    by_owner = found.masks[np.argsort(found.masks.owner, kind="stable")]
    return np.split(by_owner.pixels(), np.cumsum(found.area_px, dtype=int))[: len(found)]


def _reach(brightness: Floats, is_taken: Array) -> int | None:
    """How many planes a cell extends beyond the first. None if they lead into another cell without a dip."""
    peak = brightness[0]
    dimmest = 0
    for step in range(1, len(brightness)):
        if brightness[step] < EDGE_SHARE * peak:
            return step - 1
        if brightness[step] < brightness[dimmest]:
            dimmest = step
        has_dipped = brightness[dimmest] < DIP_SHARE * peak
        if is_taken[step]:
            return min(dimmest, step - 1) if has_dipped else None
        if has_dipped and brightness[dimmest] < DIP_SHARE * brightness[step]:
            return dimmest
        if brightness[step] > peak:
            peak = brightness[step]
            dimmest = step
    return len(brightness) - 1
