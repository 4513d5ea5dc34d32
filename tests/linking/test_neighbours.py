import numpy as np
import pytest
from scipy.spatial.distance import cdist

from streamtrack.linking.neighbours import nearest


def scattered(rng, count, ndim):
    return rng.uniform(0, 2000, (count, ndim))


def on_a_grid(rng, count, ndim):
    """Many distances are equal, and some points coincide."""
    return 20.0 * rng.integers(0, 6, (count, ndim))


def far_from_zero(rng, count, ndim):
    return 1e12 + scattered(rng, count, ndim)


@pytest.mark.parametrize("place", [scattered, on_a_grid, far_from_zero])
@pytest.mark.parametrize("ndim", [2, 3])
def test_the_neighbours_are_the_very_nearest_and_each_comes_once(place, ndim):
    rng = np.random.default_rng(0)
    for among_count, point_count, wanted in [
        (0, 4, 3),
        (5, 0, 3),
        (1, 1, 8),
        (7, 30, 8),
        (900, 400, 12),
        (300, 60, 48),
    ]:
        among = place(rng, among_count, ndim)
        points = place(rng, point_count, ndim)
        distance, index = nearest(among, points, wanted)
        every_distance = cdist(points, among)
        np.testing.assert_allclose(distance, np.sort(every_distance)[:, :wanted], atol=1e-3)
        np.testing.assert_allclose(distance, np.take_along_axis(every_distance, index, axis=1), atol=1e-3)
        assert all(len(set(row)) == len(row) for row in index.tolist())


def test_a_stray_point_far_away_costs_the_others_no_precision():
    rng = np.random.default_rng(0)
    cells = scattered(rng, 9, 2)
    for row in range(len(cells) + 1):
        among = np.insert(cells, row, [1000, 1e14], axis=0)
        distance, _ = nearest(among, cells, 3)
        np.testing.assert_allclose(distance, np.sort(cdist(cells, cells))[:, :3], atol=1e-3)
