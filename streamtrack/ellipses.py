"""Ellipses and ellipsoids, read as Gaussians.

A covariance is always that of the filled shape's pixels: a semi-axis a has variance a²/4 in 2D and
a²/5 in 3D. Determinants are written out because LAPACK's cost per tiny matrix would rule the linker.
"""

import numpy as np

from streamtrack.columns import Floats, Ints

BOX_SPREAD = 16 / 12
"""Kirsten and Jung give a box of width W the variance W²/12, where its inscribed ellipse has W²/16."""


def determinant(m: Floats) -> Floats:
    """Of each symmetric matrix in a stack, 2x2 or 3x3."""
    if m.shape[-1] == 2:
        return m[:, 0, 0] * m[:, 1, 1] - m[:, 0, 1] ** 2
    volume: Floats = np.einsum("ni,ni->n", m[:, 0], np.cross(m[:, 1], m[:, 2]))
    return volume


def mahalanobis_squared(d: Floats, m: Floats) -> Floats:
    """dᵀ M⁻¹ d, by the determinant lemma |M + d dᵀ| = |M| (1 + dᵀ M⁻¹ d)."""
    return determinant(m + d[:, :, None] * d[:, None, :]) / determinant(m) - 1


def hellinger(d: Floats, a: Floats, b: Floats) -> Floats:
    """Distance between Gaussians with covariances A and B whose centres lie d apart: 0 if equal, 1 if far.

    H² = 1 - (|A| |B|)^¼ / |M|^½ · exp(-dᵀ M⁻¹ d / 8),  M = (A + B) / 2
    """
    m = (a + b) / 2
    likeness = np.sqrt(np.sqrt(determinant(a) * determinant(b)) / determinant(m))
    overlap = likeness * np.exp(mahalanobis_squared(d, m) / -8)
    return np.asarray(np.sqrt(np.maximum(1 - overlap, 0)))  # rounding can push equal ellipses just below zero


def ellipse_area(covariance: Floats) -> Floats:
    """Area of each ellipse, or volume of each ellipsoid."""
    factor = 4 * np.pi if covariance.shape[-1] == 2 else 4 / 3 * np.pi * 5**1.5
    return factor * np.sqrt(determinant(covariance))


def equivalent_diameter(area: Floats, ndim: int) -> Floats:
    """Diameter of the disc with this area, or of the ball with this volume."""
    return np.asarray(np.sqrt(area * (4 / np.pi)) if ndim == 2 else np.cbrt(area * (6 / np.pi)))


def covariance_from_axes(major: Floats, minor: Floats, angle_rad: Floats) -> Floats:
    """From full axis lengths and the major axis's angle, turning from +x towards +y."""
    along = np.stack([np.sin(angle_rad), np.cos(angle_rad)], axis=1)
    spread = ((major**2 - minor**2) / 16)[:, None, None] * along[:, :, None] * along[:, None, :]
    return np.asarray(spread + (minor**2 / 16)[:, None, None] * np.eye(2))


def axes_from_covariance(covariance: Floats) -> tuple[Floats, Floats, Floats]:
    """Undo `covariance_from_axes`. An ellipsoid gives the ellipse of its shadow on the y-x plane."""
    yy, xx, yx = covariance[:, -2, -2], covariance[:, -1, -1], covariance[:, -2, -1]
    mean, swing = (yy + xx) / 2, np.hypot((xx - yy) / 2, yx)
    factor = 2 * np.sqrt(covariance.shape[-1] + 2)
    return factor * np.sqrt(mean + swing), factor * np.sqrt(mean - swing), np.arctan2(2 * yx, xx - yy) / 2


def half_extents(covariance: Floats) -> Floats:
    """How far an ellipse, or each of a stack, reaches from its centre along every axis."""
    return np.asarray(np.sqrt((covariance.shape[-1] + 2) * covariance.diagonal(axis1=-2, axis2=-1)))


def pixels_inside(centre: Floats, covariance: Floats, shape: tuple[int, ...]) -> Ints:
    """Flat indices of one ellipse's pixels in an image of this shape, innermost first; never none."""
    ndim, last = len(shape), np.array(shape) - 1
    reach = half_extents(covariance)
    low, high = (np.clip(np.rint(centre + side * reach).astype(int), 0, last) for side in (-1, 1))
    grid = np.indices(high - low + 1).reshape(ndim, -1).T + low
    depth = mahalanobis_squared(grid - centre, covariance[None])
    inside = np.argsort(depth, kind="stable")[: max(1, int((depth <= ndim + 2).sum()))]
    return np.asarray(np.ravel_multi_index(tuple(grid[inside].T), shape))
