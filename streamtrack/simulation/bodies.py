"""What every kind of simulated cell has in common: an id, a mother, a place and a shape."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from streamtrack.columns import Columns, Floats, Ints
from streamtrack.ellipses import axes_from_covariance, ellipse_area
from streamtrack.masks import Masks
from streamtrack.painting import ellipse_runs

PATTERN_NUMBERS = 24
"""How many numbers each cell has in its `pattern`."""
SUBPIXEL_BITS = 4
"""OpenCV draws at whole numbers, of which so many bits count as a fraction of a pixel."""


@dataclass(frozen=True, eq=False)
class Bodies(Columns):
    """The cells of one frame, one row each."""

    cell_id: Ints
    mother_id: Ints
    """The id of the cell whose division made this one, or 0."""
    centre_px: Floats
    covariance_px2: Floats
    brightness: Floats
    """The brightness of a pixel, as a share of the typical cell's."""
    mitotic: Floats
    """From 0 to 1: how far the cell has condensed for its division."""
    newborn: Floats
    """From 0 to 1: how condensed it still is from its birth."""
    dying: Floats
    """From 0 to 1: how far it has shrunk on its way to death."""
    fragment_of: Ints
    """The id of the dead cell of which this is a piece, or 0."""
    pattern: Floats
    """Numbers between 0 and 1 that a cell keeps for life. They fix its texture, and how hard it is to detect."""

    @classmethod
    def plain(cls, cell_id: Ints, mother_id: Ints, centre_px: Floats, covariance_px2: Floats) -> Self:
        """Make cells that look the same all through their cycle."""
        zeros = np.zeros(len(cell_id))
        # The fractions of multiples of irrational numbers are evenly spread, and follow from the id alone.
        pattern = np.outer(cell_id, np.log(np.arange(PATTERN_NUMBERS) + 2.5)) % 1
        brightness = 0.7 + 0.6 * pattern[:, 0]
        fragment_of = np.zeros_like(cell_id)
        return cls(cell_id, mother_id, centre_px, covariance_px2, brightness, zeros, zeros, zeros, fragment_of, pattern)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One frame of a simulated population."""

    bodies: Bodies
    shape: tuple[int, ...]
    labels: Ints | None = None
    """Holds each body's row number plus 1. It is None if the bodies are ellipses."""

    @classmethod
    def of_labels(cls, labels: Ints, cell_id: Ints, mother_id: Ints) -> Self:
        """Measure a label image that holds row numbers plus 1. Cells without a pixel are left out."""
        masks, numbers = Masks.encode(labels)
        _, centre, covariance = masks.moments(labels.shape)
        bodies = Bodies.plain(cell_id[numbers - 1], mother_id[numbers - 1], centre, covariance)
        return cls(bodies, labels.shape, masks.paint(np.arange(1, len(numbers) + 1, dtype=np.int32), labels.shape))

    def outlines(self) -> Ints:
        """A label image that holds each body's row number plus 1."""
        if self.labels is not None:
            return self.labels
        return paint_bodies(self.bodies.centre_px, self.bodies.covariance_px2, self.shape)


class IdCounter:
    """Hands out the ids of simulated cells, from 1 up."""

    def __init__(self) -> None:
        self._given = 0

    def take(self, count: int) -> Ints:
        """Return so many ids that have not been used."""
        self._given += count
        return np.arange(self._given - count, self._given) + 1


def paint_bodies(centre_px: Floats, covariance_px2: Floats, shape: tuple[int, ...]) -> Ints:
    """A label image of ellipses or ellipsoids. The cores are painted last, so that none hides another."""
    labels = np.zeros(shape, np.int32)
    largest_first = np.argsort(-ellipse_area(covariance_px2))
    major, minor, angle_rad = axes_from_covariance(covariance_px2)
    unit = 2**SUBPIXEL_BITS
    for scale in (1.0, 0.7):
        for row in largest_first.tolist():
            if len(shape) == 3:
                runs = ellipse_runs(centre_px[[row]], covariance_px2[[row]] * scale**2, shape)
                labels.flat[runs.pixels()] = row + 1
                continue
            y, x = np.rint(centre_px[row] * unit).astype(int).tolist()
            radii = [round(max(scale * axis[row] - 1, 0) / 2 * unit) for axis in (major, minor)]
            cv2.ellipse(labels, (x, y), radii, np.degrees(angle_rad[row]), 0, 360, row + 1, -1, shift=SUBPIXEL_BITS)
    return labels
