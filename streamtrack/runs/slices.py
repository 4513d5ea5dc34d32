"""One frame of a run: its rows, joined to the detections that they stand for."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamtrack.columns import Array, Bools, Ints
from streamtrack.detections import Detections
from streamtrack.ellipses import axes_from_covariance, pixels_inside
from streamtrack.updates import Rows


@dataclass(frozen=True, eq=False)
class FrameSlice:
    frame: int
    committed: bool
    rows: Rows
    detections: Detections
    """Empty if the frame is missing."""

    def own_detections(self) -> Ints:
        """`rows.detections`, with -1 throughout for a row that shares one: its own pixels are unknown."""
        members = self.rows.detections
        users = np.bincount(members[members >= 0], minlength=len(self.detections) + 1)
        return np.where((users[members] > 1).any(axis=1, keepdims=True), -1, members)

    def columns(self) -> dict[str, Array]:
        """The table's columns. What was not measured is NaN."""
        rows, own = self.rows, self.own_detections()
        known = own[:, 0] >= 0
        major, minor, angle = axes_from_covariance(rows.covariance_px2)
        area = np.append(self.detections.area_px, 0)[own].sum(axis=1)
        return {
            "frame": rows.frame,
            "track_id": rows.track_id,
            "parent_id": rows.parent_id,
            **{f"{axis}_px": c for axis, c in zip("zyx"[-rows.centre_px.shape[1] :], rows.centre_px.T, strict=True)},
            "major_px": major,
            "minor_px": minor,
            "angle_deg": np.degrees(angle),
            "area_px": np.where(known, area, np.nan),
            "label": np.append(self.detections.label, 0)[rows.detections[:, 0]],
            "score": np.append(self.detections.score, np.nan)[rows.detections[:, 0]],
            "confidence": rows.confidence,
            "estimated": rows.estimated,
            "committed": np.full(len(rows), self.committed),
        }

    def without_margin(self, margin_px: int, shape: tuple[int, ...]) -> Self:
        """Leave out the cells that lie wholly within this many pixels of the frame's edge."""
        rows, masks, own = self.rows, self.detections.masks, self.own_detections()
        far = np.array(shape[-2:]) - margin_px
        reach = np.sqrt((len(shape) + 2) * rows.covariance_px2.diagonal(axis1=1, axis2=2)[:, -2:])
        centre = rows.centre_px[:, -2:]
        inside: Bools = ((centre + reach >= margin_px) & (centre - reach <= far - 1)).all(axis=1)
        if masks is not None:
            y, x = np.unravel_index(masks.start, shape)[-2:]
            crosses = (y >= margin_px) & (y < far[0]) & (x + masks.length > margin_px) & (x < far[1])
            reaches_in = np.bincount(masks.owner[crosses], minlength=len(self.detections) + 1) > 0
            inside = np.where(own[:, 0] >= 0, reaches_in[own].any(axis=1), inside)
        return replace(self, rows=rows[inside])

    def paint(self, values: Array, shape: tuple[int, ...]) -> Array:
        """An image with each row's value on its pixels. A row without a mask gets its ellipse's free pixels."""
        masks, own = self.detections.masks, self.own_detections()
        if masks is None:
            image, unmasked = np.zeros(shape, values.dtype), np.arange(len(self.rows))
        else:
            value_of = np.zeros(len(self.detections) + 1, values.dtype)
            value_of[own] = values[:, None]
            image, unmasked = masks.paint(value_of, shape), np.flatnonzero(own[:, 0] < 0)
        flat = image.reshape(-1)
        for k in unmasked:
            pixels = pixels_inside(self.rows.centre_px[k], self.rows.covariance_px2[k], shape)
            free = pixels[flat[pixels] == 0]
            flat[free if len(free) else _spare_pixel(flat, pixels)] = values[k]
        return image


def _spare_pixel(flat: Array, pixels: Ints) -> int:
    """Every row must show, so one that is wholly covered takes a pixel from a cell that has another."""
    values = flat[pixels]
    names, counts = np.unique(values, return_counts=True)
    spare = pixels[np.isin(values, names[counts > 1])]
    if not len(spare):
        spare = np.flatnonzero(flat == 0)
        spare = spare[np.argsort(np.abs(spare - pixels[0]))]
    return int(spare[0])
