"""Joins the detections in the planes of a z stack into cells in 3D.

A section is what was detected of a cell in one plane, and its footprint is the list of its pixels.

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
"""A cell is built only from a section with this score. Sections with a lower one only lend it their outlines."""
LEAST_SUPPORT = 0.4
"""The share of its planes in which a cell must have a section. Haze reaches far along z, with few sections."""
FAINTEST_SHARE = 0.08
"""What holds less than this share of a typical cell's light is debris."""
SMALL_SHARE = 0.35
DIM_SHARE = 0.5
"""What has less than SMALL_SHARE of a typical cell's volume and DIM_SHARE of its brightness is debris too.

A nucleus in mitosis is small but bright, and one deep in the tissue is dim but large.
"""
Z_SMOOTHING = np.array([0.17, 0.66, 0.17])
"""The weights with which the brightness of three neighbouring planes is averaged."""


def clearest_plane(volume: Array) -> Array:
    """The plane with the most contrast, noise apart."""
    spreads = [np.std(cv2.blur(np.nan_to_num(plane.astype(np.float32)), (5, 5))) for plane in volume]
    return np.asarray(volume[np.argmax(spreads)])


def join_sections(planes: Sequence[Detections], volume: Array) -> Detections:
    """The cells of a volume (z, y, x), from the detections in each of its planes."""
    stack = _Stack(planes, volume)
    scores: list[float] = []
    for z, row in _clearest_first(planes):
        if stack.build(z, row, label=len(scores) + 1):
            scores.append(planes[z].score[row])
    labels = stack.labels.reshape(volume.shape)
    masks, labels_used = Masks.encode(labels)
    score = np.array(scores)[labels_used - 1]
    cells = Detections.from_masks(masks, labels, volume, score, label=np.zeros(len(score), np.int64))
    return _without_debris(cells)


def _without_debris(cells: Detections) -> Detections:
    light = cells.intensity_sum - cells.background_sum
    is_measured = light > 0
    if not is_measured.any():
        return cells
    brightness = light / cells.area_px
    is_faint = light < FAINTEST_SHARE * np.median(light[is_measured])
    is_small = cells.area_px < SMALL_SHARE * np.median(cells.area_px)
    is_dim = brightness < DIM_SHARE * np.median(brightness[is_measured])
    return cells.subset(np.flatnonzero(~(is_faint | (is_small & is_dim))))


def _clearest_first(planes: Sequence[Detections]) -> list[tuple[int, int]]:
    """The plane and row of each section that a cell may be built from. Bright, sure and whole ones come first."""
    places = [(z, row) for z, sections in enumerate(planes) for row in range(len(sections))]
    if not places:
        return []
    area = np.concatenate([sections.area_px for sections in planes])
    signal = np.concatenate([sections.intensity_sum - sections.background_sum for sections in planes])
    score = np.concatenate([sections.score for sections in planes])
    clarity = signal / area * score * np.sqrt(np.minimum(area / np.median(area), 1))
    order = np.argsort(-clarity, kind="stable")
    is_clear = (clarity > 0) & (score >= LEAST_SCORE)
    return [places[index] for index in order[is_clear[order]]]


class _Stack:
    """A volume whose planes are flattened, with the sections found in it and the cells built so far."""

    def __init__(self, planes: Sequence[Detections], volume: Array) -> None:
        self._planes = planes
        self._pixels = volume.reshape(len(volume), -1)
        self._footprints = [_footprints(sections) for sections in planes]
        self._sections = np.zeros(self._pixels.shape, np.int32)
        for z, footprints in enumerate(self._footprints):
            for row, footprint in enumerate(footprints):
                self._sections[z, footprint] = row + 1
        self.labels = np.zeros(self._pixels.shape, np.int32)

    def build(self, z: int, row: int, label: int) -> bool:
        """Build a cell from a section, unless that is haze, or a part or a blur of another cell. Say whether it did."""
        footprint = self._footprints[z][row]
        if np.count_nonzero(self.labels[z].take(footprint)) > 0.5 * len(footprint):
            return False
        planes = self._planes_reached(z, row)
        if planes is None:
            return False
        sections = [self._matching_section(plane, footprint) for plane in planes]
        if sum(section is not None for section in sections) < LEAST_SUPPORT * len(planes):
            return False
        for plane, section in zip(planes, sections, strict=True):
            outline = footprint if section is None else section
            free_pixels = outline[self.labels[plane, outline] == 0]
            self.labels[plane, free_pixels] = label
        return True

    def _planes_reached(self, z: int, row: int) -> range | None:
        """The planes of the cell that has this section. None if they lead into another cell without a dip."""
        footprint = self._footprints[z][row]
        sections = self._planes[z]
        background = sections.background_sum[row] / sections.area_px[row]
        brightness = self._pixels.take(footprint, axis=1).mean(axis=1) - background
        brightness[~np.isfinite(brightness)] = 0
        brightness = ndimage.correlate1d(brightness, Z_SMOOTHING, mode="nearest")
        sample = footprint[:: len(footprint) // 40 + 1]
        is_taken = np.count_nonzero(self.labels.take(sample, axis=1), axis=1) > 0.3 * len(sample)
        above = _reach(brightness[z:], is_taken[z:])
        below = _reach(brightness[z::-1], is_taken[z::-1])
        if above is None or below is None:
            return None
        return range(z - below, z + above + 1)

    def _matching_section(self, z: int, footprint: Ints) -> Ints | None:
        """The pixels of the section in this plane that lies mostly within the footprint, if there is one."""
        overlaps = np.bincount(self._sections[z].take(footprint), minlength=2)[1:]
        if not overlaps.any():
            return None
        section = self._footprints[z][overlaps.argmax()]
        return section if overlaps.max() > 0.5 * len(section) else None


def _footprints(sections: Detections) -> list[Ints]:
    """The flat pixel indices of each detection."""
    assert sections.masks is not None
    by_owner = sections.masks[np.argsort(sections.masks.owner, kind="stable")]
    return np.split(by_owner.pixels(), np.cumsum(sections.area_px, dtype=int))[: len(sections)]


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
