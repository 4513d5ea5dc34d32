"""One frame of a run: its rows, joined to the detections that they stand for."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamtrack.columns import Array, Bools, Floats, Ints
from streamtrack.detections import UNSCORED, Detections
from streamtrack.errors import StreamtrackError
from streamtrack.masks import Masks
from streamtrack.painting import distances_squared, ellipse_runs
from streamtrack.runs.margin import ellipses_inside, masks_inside, require_margin_fits
from streamtrack.updates import Rows


@dataclass(frozen=True, eq=False)
class FrameSlice:
    """One frame of a position, as `Position.slices` yields it."""

    frame: int
    committed: bool
    rows: Rows
    """One for each cell. Their column `detections` holds indices into the frame's detections."""
    detections: Detections
    missing: bool = False
    """There was no image, so there are no detections."""
    time_s: float | None = None
    """The frame's own timestamp."""
    drift_px: tuple[float, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The frame's shape, which is empty if a table did not give one."""
        return self.detections.shape or ()

    def detections_within(self, margin_px: int) -> Bools:
        """Which detections reach further into the frame than the margin."""
        detections = self.detections
        if detections.masks is None:
            return ellipses_inside(detections.centre_px, detections.covariance_px2, self.shape, margin_px)
        return masks_inside(detections.masks, len(detections), self.shape, margin_px)

    def without_margin(self, margin_px: int) -> Self:
        """Leave out the cells that lie wholly within this many pixels of the frame's edge."""
        if not margin_px:
            return self
        require_margin_fits(margin_px, require_shape(self.shape))
        rows = self.rows
        by_detections = np.append(self.detections_within(margin_px), False)[rows.detections].any(axis=1)
        by_ellipse = ellipses_inside(rows.centre_px, rows.covariance_px2, self.shape, margin_px)
        is_unseen = rows.estimated | (rows.detections[:, 0] < 0)
        return replace(self, rows=rows[np.where(is_unseen, by_ellipse, by_detections)])

    def paint(self, values: Array) -> Array:
        """An image with each row's value on its pixels. Every row gets at least one.

        Rows that share a detection divide its mask between them. One without a mask gets its ellipse's free pixels.
        """
        shape = require_shape(self.shape)
        masks = self.detections.masks
        if masks is None:
            image = np.zeros(shape, values.dtype)
            is_painted = np.zeros(len(self.rows), bool)
        else:
            members = unshared(self.rows.detections, len(self.detections))
            value_of_detection = np.zeros(len(self.detections) + 1, values.dtype)  # the index -1 takes the last
            value_of_detection[members] = values[:, None]
            image = masks.paint(value_of_detection, shape)
            is_painted = members[:, 0] >= 0
            first_detections = self.rows.detections[:, 0]
            for shared in np.unique(first_detections[~is_painted & (first_detections >= 0)]):
                pixels = masks[masks.owner == shared].pixels()
                owners = self._nearest_rows(pixels, np.flatnonzero(first_detections == shared))
                image.put(pixels, values[owners])
                is_painted[owners] = True
        if not is_painted.all():
            _paint_free_pixels(image, self.rows[~is_painted], values[~is_painted])
        return image

    def cells(self) -> Detections:
        """One detection for each row, in the order of the rows. A cell that was not seen on its own gets a stand-in."""
        rows = self.rows
        detections = self.detections
        stand_ins = Detections.from_ellipses(rows.centre_px, rows.covariance_px2, shape=detections.shape)
        members = unshared(rows.detections, len(detections))
        is_seen = members[:, 0] >= 0

        def summed(values: Floats, if_unseen: Floats | float) -> Floats:
            return np.where(is_seen, np.append(values, 0)[members].sum(axis=1), if_unseen)

        masks = None
        if detections.masks is not None:
            masks = Masks.encode(self.paint(np.arange(1, len(rows) + 1, dtype=np.int32)))[0]
        return replace(
            stand_ins,
            score=np.append(detections.score, UNSCORED)[members[:, 0]],
            area_px=summed(detections.area_px, stand_ins.area_px),
            intensity_sum=summed(detections.intensity_sum, np.nan),
            background_sum=summed(detections.background_sum, np.nan),
            masks=masks,
        )

    def _nearest_rows(self, pixels: Ints, candidates: Ints) -> Ints:
        """For each pixel, that one of these rows whose ellipse it lies deepest in."""
        rows = self.rows
        depths = [
            distances_squared(pixels, rows.centre_px[row], rows.covariance_px2[row], self.shape) for row in candidates
        ]
        return np.asarray(candidates[np.argmin(depths, axis=0)])


def require_shape(shape: tuple[int, ...] | None) -> tuple[int, ...]:
    """The shape of a position's frames, for work that cannot do without it. It is an error if that is unknown."""
    if not shape:
        raise StreamtrackError(
            "This needs the size of the frames, which a table does not give. Track it with the images as the source."
        )
    return shape


def unshared(members: Ints, count: int) -> Ints:
    """Rows' indices into `count` detections, with -1 throughout for a row that shares one: its pixels are unknown."""
    row_counts = np.bincount(members[members >= 0], minlength=count + 1)
    return np.where((row_counts[members] > 1).any(axis=1, keepdims=True), -1, members)


def _paint_free_pixels(image: Array, rows: Rows, values: Array) -> None:
    """Give each row in turn the pixels of its ellipse that are still 0, and at least one pixel."""
    flat = image.reshape(-1)
    runs = ellipse_runs(rows.centre_px, rows.covariance_px2, image.shape)
    pixel_counts = runs.total(runs.length).astype(np.int64)
    for row, pixels in enumerate(np.split(runs.pixels(), pixel_counts.cumsum()[:-1])):
        free = pixels[flat[pixels] == 0]
        if len(free):
            flat[free] = values[row]
        else:
            depths = distances_squared(pixels, rows.centre_px[row], rows.covariance_px2[row], image.shape)
            flat[_spare_pixel(flat, pixels[np.argsort(depths, kind="stable")])] = values[row]


def _spare_pixel(flat: Array, pixels: Ints) -> int:
    """The first of these pixels that its cell can do without, or else the nearest free pixel in raster order."""
    values = flat[pixels]
    distinct, counts = np.unique(values, return_counts=True)
    spare = pixels[np.isin(values, distinct[counts > 1])]
    if len(spare):
        return int(spare[0])
    free = np.flatnonzero(flat == 0)
    return int(free[np.abs(free - pixels[0]).argmin()])
