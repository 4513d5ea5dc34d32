"""Work and memory stay bounded. These count hypotheses and bytes, never seconds."""

import pickle
import tracemalloc

import numpy as np
import pytest

from streamtrack import Detections, Linker, Settings, StreamtrackError
from streamtrack.detections import MOST_CELLS
from tests.scenes import Linked


def crowd(count, frames, seed=0):
    """Touching cells that jump half their width, a fifth of them missing from each frame."""
    rng, side = np.random.default_rng(seed), 20 * count**0.5
    places = rng.uniform(0, side, (count, 2)) + rng.normal(0, 8, (frames, count, 2)).cumsum(axis=0)
    return [Detections.from_points(now[rng.random(count) > 0.2], 20) for now in places]


def state_bytes(linker):
    return sum(array.nbytes for array in linker.state().values())


def test_a_huge_search_radius_in_a_crowd_costs_the_same_for_each_cell_however_many_there_are():
    costs = []
    for count in (500, 3000):
        linker = Linker(Settings(max_step_diameters=1000, solver_work=0.01))
        frames = crowd(count, 9)
        tracemalloc.start()
        hypotheses = max(linker.step(found).hypotheses for found in frames)
        costs.append(np.array([hypotheses, state_bytes(linker), tracemalloc.get_traced_memory()[1]]) / count)
        tracemalloc.stop()
    assert (costs[1] < 1.25 * costs[0]).all()
    assert (costs[1] < [100, 15_000, 60_000]).all()


def test_a_crowd_beyond_the_work_limit_gets_a_valid_lineage_and_a_warning():
    linked = Linked(crowd(2000, 6), max_step_diameters=1000, solver_work=0.001)
    assert len(linked.tracks()) < len(linked.rows) / 2
    assert "work limit" in linked.updates[-1].fallback


def test_memory_levels_off_while_short_tracks_come_and_go():
    rng, linker, sizes, tracks = np.random.default_rng(0), Linker(), [], 0
    places = rng.uniform(0, 1000, (20, 2))
    for frame in range(900):
        places += rng.normal(0, 1, places.shape)
        places[frame % 5 :: 5] = rng.uniform(0, 1000, (4, 2))
        tracks += len(linker.step(Detections.from_points(places, 12)).started)
        if frame % 7 == 0:
            sizes.append((state_bytes(linker), len(pickle.dumps(linker))))  # the second misses nothing that is held
    assert tracks > 2000
    early, late = np.split(np.array(sizes[1:]), 2)
    assert (late.max(axis=0) < 1.1 * early.max(axis=0)).all()


def test_the_room_for_a_burst_of_cells_is_given_back():
    linker, few = Linker(), crowd(20, 1)[0]
    for found in [few] * 20:
        linker.step(found)
    usual = len(pickle.dumps(linker))
    for found in crowd(5000, 1) + [few] * 30:
        linker.step(found)
    assert len(pickle.dumps(linker)) < 1.5 * usual


def test_too_many_cells_or_absurd_coordinates_are_refused_and_the_linker_carries_on():
    linker, few = Linker(), crowd(20, 1)[0]
    linker.step(few)
    with pytest.raises(StreamtrackError, match="Frame 1 has 1,000,001 detections"):
        linker.step(few.subset(np.zeros(MOST_CELLS + 1, int)))
    with pytest.raises(StreamtrackError, match="coordinate of 1e"):
        linker.step(Detections.from_points([[0, 1e200]], 20))
    with pytest.raises(StreamtrackError, match="the number 10000000000000000000"):
        linker.step(few, 10**19)
    pile = np.vstack([[[500, 500]], np.random.default_rng(0).uniform(41, 42, (1001, 2))])
    with pytest.raises(StreamtrackError, match="over 1,000 detections within one cell's width, at x = 41"):
        linker.step(Detections.from_points(pile, 20))
    assert linker.step(Detections.from_points(pile[:-1], 20)).frame == 1
    assert linker.step(few, 10**9).frame == 10**9
