"""One frame of a run: its rows, joined to the detections that they stand for."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamtrack.columns import Array, Bools, Floats, Ints
from streamtrack.detections import UNSCORED, Detections
from streamtrack.ellipses import mahalanobis_squared, pixels_inside
from streamtrack.errors import StreamtrackError
from streamtrack.masks import Masks
from streamtrack.runs.margin import ellipses_inside, masks_inside, require_margin_fits
from streamtrack.updates import Rows

SHAPELESS = "This needs the size of the frames, which a table does not give. Track it with the images as SOURCE."


@dataclass(frozen=True, eq=False)
class FrameSlice:
    frame: int
    committed: bool
    rows: Rows
    detections: Detections
    missing: bool = False
    """There was no image, so there are no detections."""
    time_s: float | None = None
    """The frame's own timestamp."""
    drift_px: tuple[float, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.detections.shape or ()

    def detections_within(self, margin_px: int) -> Bools:
        """Which detections reach further into the frame than the margin."""
        found = self.detections
        if found.masks is None:
            return ellipses_inside(found.centre_px, found.covariance_px2, self.shape, margin_px)
        return masks_inside(found.masks, len(found), self.shape, margin_px)

    def without_margin(self, margin_px: int) -> Self:
        """Leave out the cells that lie wholly within this many pixels of the frame's edge."""
        if not margin_px:
            return self
        if not self.shape:
            raise StreamtrackError(SHAPELESS)
        require_margin_fits(margin_px, self.shape)
        rows = self.rows
        seen = np.append(self.detections_within(margin_px), False)[rows.detections].any(axis=1)
        guessed = ellipses_inside(rows.centre_px, rows.covariance_px2, self.shape, margin_px)
        return replace(self, rows=rows[np.where(rows.estimated | (rows.detections[:, 0] < 0), guessed, seen)])

    def paint(self, values: Array) -> Array:
        """An image with each row's value on its pixels. Every row gets at least one.

        Rows that share a detection divide its mask between them. One without a mask gets its ellipse's free pixels.
        """
        rows, masks, shape = self.rows, self.detections.masks, self.shape
        if not shape:
            raise StreamtrackError(SHAPELESS)
        image, unpainted = np.zeros(shape, values.dtype), np.ones(len(rows), bool)
        if masks is not None:
            own = unshared(rows.detections, len(self.detections))
            value_of = np.zeros(len(self.detections) + 1, values.dtype)
            value_of[own] = values[:, None]
            image, unpainted = masks.paint(value_of, shape), own[:, 0] < 0
            for shared in np.unique(rows.detections[unpainted & (rows.detections[:, 0] >= 0), 0]):
                sharers, pixels = np.flatnonzero(rows.detections[:, 0] == shared), masks[masks.owner == shared].pixels()
                points = np.column_stack(np.unravel_index(pixels, shape))
                depths = [
                    mahalanobis_squared(points - rows.centre_px[k], rows.covariance_px2[k, None]) for k in sharers
                ]
                nearest = sharers[np.argmin(depths, axis=0)]
                image.reshape(-1)[pixels], unpainted[nearest] = values[nearest], False
        flat = image.reshape(-1)
        for k in np.flatnonzero(unpainted):
            pixels = pixels_inside(rows.centre_px[k], rows.covariance_px2[k], shape)
            free = pixels[flat[pixels] == 0]
            flat[free if len(free) else _spare_pixel(flat, pixels)] = values[k]
        return image

    def cells(self) -> Detections:
        """One detection for each row, in the order of the rows. A cell that was not seen on its own gets a stand-in."""
        rows = self.rows
        found = self.detections
        cells = Detections.from_ellipses(rows.centre_px, rows.covariance_px2, shape=found.shape)
        members = unshared(rows.detections, len(found))
        seen = members[:, 0] >= 0

        def summed(values: Floats, unseen: Floats | float) -> Floats:
            return np.where(seen, np.append(values, 0)[members].sum(axis=1), unseen)

        masks = None
        if found.masks is not None:
            masks = Masks.encode(self.paint(np.arange(1, len(rows) + 1, dtype=np.int32)))[0]
        return replace(
            cells,
            score=np.append(found.score, UNSCORED)[members[:, 0]],
            area_px=summed(found.area_px, cells.area_px),
            intensity_sum=summed(found.intensity_sum, np.nan),
            background_sum=summed(found.background_sum, np.nan),
            masks=masks,
        )


def unshared(members: Ints, count: int) -> Ints:
    """Rows' indices into `count` detections, with -1 throughout for a row that shares one: its pixels are unknown."""
    users = np.bincount(members[members >= 0], minlength=count + 1)
    return np.where((users[members] > 1).any(axis=1, keepdims=True), -1, members)


def _spare_pixel(flat: Array, pixels: Ints) -> int:
    """Every row must show, so one that is wholly covered takes a pixel from a cell that has another."""
    values = flat[pixels]
    names, counts = np.unique(values, return_counts=True)
    spare = pixels[np.isin(values, names[counts > 1])]
    if not len(spare):
        spare = np.flatnonzero(flat == 0)
        spare = spare[np.argsort(np.abs(spare - pixels[0]))]
    return int(spare[0])
