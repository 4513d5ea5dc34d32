"""Ellipses and ellipsoids, read as Gaussians.

A covariance is always that of the filled shape's pixels: a semi-axis a has variance a²/4 in 2D and
a²/5 in 3D. Determinants are written out because LAPACK's cost per tiny matrix would rule the linker.
"""

import numpy as np

from streamtrack.columns import Floats

BOX_SPREAD = 16 / 12
"""Kirsten and Jung give a box of width W the variance W²/12, where its inscribed ellipse has W²/16."""

_ONES = {ndim: np.ones(ndim) for ndim in (2, 3)}


def squared_length(vectors: Floats) -> Floats:
    """Return the squared length of each row. Rows are too short for numpy's sum to be quick."""
    squared: Floats = (vectors * vectors).dot(_ONES[vectors.shape[-1]])
    return squared


def determinant(m: Floats) -> Floats:
    """Return the determinant of each symmetric matrix in a stack, 2x2 or 3x3."""
    a = m[:, 0, 0]
    b = m[:, 0, 1]
    d = m[:, 1, 1]
    minor = a * d - b * b
    if m.shape[-1] == 2:
        return minor
    return minor * m[:, 2, 2] - _adjugate_form(m[:, 2, :2], m[:, :2, :2])


def _adjugate_form(d: Floats, m: Floats) -> Floats:
    """dᵀ adj(M) d, which is |M| dᵀ M⁻¹ d, and by the determinant lemma |M + d dᵀ| - |M|."""
    if m.shape[-1] == 3:
        return determinant(m + d[:, :, None] * d[:, None, :]) - determinant(m)
    y = d[:, 0]
    x = d[:, 1]
    return y * (y * m[:, 1, 1] - (x + x) * m[:, 0, 1]) + x * x * m[:, 0, 0]


def mahalanobis_squared(d: Floats, m: Floats) -> Floats:
    """Return dᵀ M⁻¹ d for each offset d and covariance M."""
    return _adjugate_form(d, m) / determinant(m)


def hellinger(d: Floats, a: Floats, b: Floats) -> Floats:
    """Distance between Gaussians with covariances A and B whose centres lie d apart: 0 if equal, 1 if far.

    H² = 1 - (|A| |B|)^¼ / |M|^½ · exp(-dᵀ M⁻¹ d / 8),  M = (A + B) / 2
    """
    m = (a + b) * 0.5
    volume = determinant(m)
    likeness = np.sqrt(np.sqrt(determinant(a) * determinant(b)) / volume)
    overlap = likeness * np.exp(_adjugate_form(d, m) / volume * -0.125)
    return np.asarray(np.sqrt(np.maximum(1 - overlap, 0)))  # rounding can push equal ellipses just below zero


def union(first: Floats, a: Floats, second: Floats, b: Floats, share: Floats) -> tuple[Floats, Floats]:
    """Return the centre and covariance of two shapes taken as one. The second has the `share` s of their area.

    centre = first + s d,   covariance = (1 - s) A + s B + s (1 - s) d dᵀ,   d = second - first
    """
    d = second - first
    s = share[:, None]
    spread = d * np.sqrt(s * (1 - s))
    return first + s * d, a + s[:, None] * (b - a) + spread[:, :, None] * spread[:, None, :]


def elongation(covariance: Floats) -> Floats:
    """Say how elongated each shape is: 0 for a disc or a ball, and about the logarithm of the axis ratio."""
    ndim = covariance.shape[-1]
    mean_variance = np.einsum("nii->n", covariance) / ndim
    return np.asarray(np.sqrt(np.log(mean_variance / determinant(covariance) ** (1 / ndim) + 1e-6)))


def ellipse_area(covariance: Floats) -> Floats:
    """Area of each ellipse, or volume of each ellipsoid."""
    factor = 4 * np.pi if covariance.shape[-1] == 2 else 4 / 3 * np.pi * 5**1.5
    return factor * np.sqrt(determinant(covariance))


def equivalent_diameter(area: Floats, ndim: int) -> Floats:
    """Diameter of the disc with this area, or of the ball with this volume."""
    return np.asarray(np.sqrt(area * (4 / np.pi)) if ndim == 2 else np.cbrt(area * (6 / np.pi)))


def round_covariance(diameter: Floats | float, ndim: int) -> Floats:
    """Make the covariance of a disc or a ball with this diameter, or one for each of several diameters."""
    variance = np.asarray(diameter**2 / (4 * (ndim + 2)))
    return np.asarray(variance[..., None, None] * np.eye(ndim))


def covariance_from_axes(major: Floats, minor: Floats, angle_rad: Floats) -> Floats:
    """Make covariances from full axis lengths and the major axis's angle, turning from +x towards +y."""
    along = np.stack([np.sin(angle_rad), np.cos(angle_rad)], axis=1)
    excess_variance = (major**2 - minor**2) / 16
    spread = excess_variance[:, None, None] * along[:, :, None] * along[:, None, :]
    return np.asarray(spread + (minor**2 / 16)[:, None, None] * np.eye(2))


def axes_from_covariance(covariance: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the major axis, minor axis and angle. An ellipsoid gives those of its shadow on the y-x plane."""
    yy = covariance[:, -2, -2]
    xx = covariance[:, -1, -1]
    yx = covariance[:, -2, -1]
    mean = (yy + xx) / 2
    swing = np.hypot((xx - yy) / 2, yx)
    factor = 2 * np.sqrt(covariance.shape[-1] + 2)
    return factor * np.sqrt(mean + swing), factor * np.sqrt(mean - swing), np.arctan2(2 * yx, xx - yy) / 2


def half_extents(covariance: Floats) -> Floats:
    """How far an ellipse, or each of a stack, reaches from its centre along every axis."""
    return np.asarray(np.sqrt((covariance.shape[-1] + 2) * covariance.diagonal(axis1=-2, axis2=-1)))
