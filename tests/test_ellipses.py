import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamtrack.ellipses import axes_from_covariance, covariance_from_axes, hellinger
from streamtrack.painting import ellipse_runs


def test_hellinger_of_hand_worked_cases():
    unit = np.eye(2)[None]
    assert hellinger(np.zeros((1, 2)), unit, unit) == 0
    # Equal shapes 2 σ apart: H² = 1 - exp(-4 / 8). Same centre, variances 1 and 4: H² = 1 - 2 / 2.5.
    assert hellinger(np.array([[0, 2.0]]), unit, unit) ** 2 == pytest.approx(1 - np.exp(-0.5))
    assert hellinger(np.zeros((1, 2)), unit, 4 * unit) ** 2 == pytest.approx(0.2)


@given(st.integers(0, 10**6), st.sampled_from([2, 3]))
def test_hellinger_agrees_with_general_linear_algebra(seed, ndim):
    rng = np.random.default_rng(seed)
    factors, d = rng.normal(size=(2, ndim, ndim)), rng.normal(size=ndim)
    a, b = factors @ factors.transpose(0, 2, 1) + 0.1 * np.eye(ndim)
    m, det = (a + b) / 2, np.linalg.det
    bhattacharyya = d @ np.linalg.solve(m, d) / 8 + np.log(det(m) / np.sqrt(det(a) * det(b))) / 2
    assert hellinger(d[None], a[None], b[None]) == pytest.approx(np.sqrt(1 - np.exp(-bhattacharyya)))


def test_axes_survive_covariance_and_pixels():
    axes = np.array([[60.0], [24.0], [0.5]])
    covariance = covariance_from_axes(*axes)
    np.testing.assert_allclose(axes_from_covariance(covariance), axes)
    pixels = np.unravel_index(ellipse_runs(np.array([[40.0, 50.0]]), covariance, (90, 120)).pixels(), (90, 120))
    np.testing.assert_allclose(np.cov(pixels), covariance[0], rtol=0.03)
