import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint, linear_sum_assignment, milp
from scipy.special import expit

from streamtrack.columns import stable_order
from streamtrack.linking.hungarian import MATCH_DISTANCE, hungarian
from streamtrack.linking.ilp import problem, solver
from streamtrack.linking.learned import propagation
from streamtrack.simulation.scene import Flaws
from tests.scenes import Linked, random_detections


def solve(gain, slots, work):
    """`slots` has a row for each hypothesis, padded with -1."""
    return solver.solve(gain, np.nonzero(slots >= 0)[0], slots[slots >= 0], work)


def brute_force(gain, slots):
    """The best total over every packing, keeping the best for each set of slots in use that later ones want."""
    needs = [frozenset(row[row >= 0].tolist()) for row in slots]
    best = {frozenset(): 0.0}
    for index, (value, needed) in enumerate(zip(gain, needs, strict=True)):
        still_wanted = frozenset().union(*needs[index + 1 :])
        taking = [(used | needed, total + value) for used, total in best.items() if not used & needed]
        packings = sorted([*best.items(), *taking], key=lambda packing: packing[1])
        best = {used & still_wanted: total for used, total in packings}
    return max(best.values())


def random_problem(rng, hypotheses, slot_count):
    slots = np.array([rng.choice(slot_count, 3, replace=False) for _ in range(hypotheses)])
    slots[rng.random(hypotheses) < 0.5, 2] = -1
    return rng.normal(4, 3, hypotheses), slots


def assert_packing(slots, chosen):
    used = slots[chosen][slots[chosen] >= 0]
    assert len(used) == len(set(used))


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(1, 18), st.integers(3, 11))
def test_random_problems_are_solved_optimally(seed, hypotheses, slot_count):
    gain, slots = random_problem(np.random.default_rng(seed), hypotheses, slot_count)
    chosen, fallback = solve(gain, slots, 1)
    assert_packing(slots, chosen)
    assert not fallback
    assert gain[chosen].sum() == pytest.approx(brute_force(gain, slots), abs=1e-3)


@given(st.integers(0, 10**6), st.integers(20, 90), st.sampled_from([1, 2, 4]))
def test_larger_problems_agree_with_another_solver_whichever_stage_finishes_them(seed, hypotheses, slots_each):
    gain, slots = random_problem(np.random.default_rng(seed), hypotheses, slots_each * hypotheses)
    gain = gain.round(seed % 3)  # with and without ties
    chosen, fallback = solve(gain, slots, 1)
    assert_packing(slots, chosen)
    uses = LinearConstraint((slots == np.arange(slots.max() + 1)[:, None, None]).any(axis=2), ub=1)
    best = -milp(-gain, constraints=uses, integrality=1, bounds=(0, 1)).fun
    assert (gain[chosen].sum(), fallback) == (pytest.approx(best, abs=1e-2), "")


def test_every_window_of_a_movie_is_solved_optimally(monkeypatch):
    windows = []

    def recording(gain, variable, constraint, work):
        slots = np.where(variable == np.arange(len(gain))[:, None], constraint, -1)
        windows.append((gain, slots, *solver.solve(gain, variable, constraint, work)))
        return windows[-1][2:]

    monkeypatch.setattr(problem, "solve", recording)
    for seed, method in itertools.product(range(12), ("learned", "paper")):
        Linked(random_detections(seed, frames=16, count=5), delay_frames=3, max_gap_frames=2, method=method)
    small = [window for window in windows if (window[0] > 0).sum() <= 20]
    assert sum((gain > 0).sum() > chosen.sum() for gain, _, chosen, _ in small) > 30
    for gain, slots, chosen, _ in small:
        assert gain[chosen].sum() == pytest.approx(brute_force(gain[gain > 0], slots[gain > 0]), abs=1e-3)


def test_an_odd_cycle_whose_relaxation_is_fractional():
    chosen, fallback = solve(np.array([5.0, 4, 4]), np.array([[0, 1], [1, 2], [2, 0]]), 1)
    assert (chosen.tolist(), fallback) == ([True, False, False], "")


@pytest.mark.parametrize("work", [1e-9, 0.2])
def test_a_problem_beyond_the_limit_gets_a_valid_flagged_answer(work):
    gain, slots = random_problem(np.random.default_rng(0), 2500, 900)
    chosen, fallback = solve(gain, slots, work)
    assert_packing(slots, chosen)
    assert fallback
    assert chosen.sum() > 250


def test_a_starved_solver_still_gives_a_valid_lineage_and_says_so():
    linked = Linked(random_detections(0, count=60, flaws=Flaws(0.1, 0.1, 0.3, 0.05, 0.2)), solver_work=1e-9)
    assert len(linked.tracks()) < len(linked.rows) / 3
    assert any(update.fallback for update in linked.updates)


def test_confidence_is_exact_for_two_rivals():
    rivalry = propagation.Rivalry.of(np.arange(3), np.array([0, 0, 1, 1, 2]), np.array([0, 1, 0, 2, 3]))
    odds = propagation.log_odds(np.log([6.0, 3.0, 4.0]), rivalry)
    np.testing.assert_allclose(expit(odds), [0.6, 0.3, 0.8])


@given(st.integers(0, 10**6), st.sampled_from([7, 30, 120]))
def test_sparse_matching_agrees_with_the_dense_hungarian_method(seed, count):
    rng, shape = np.random.default_rng(seed), (count + 2, count)
    cost = np.where(rng.random(shape) < 3 / count, rng.random(shape).round(1), 1.0)
    j, i = np.nonzero(cost < 1)
    matched = hungarian(i, j, cost[j, i])
    assert len(set(i[matched])) == len(set(j[matched])) == matched.sum()
    saving = np.maximum(MATCH_DISTANCE - cost, 0)
    assert saving[j[matched], i[matched]].sum() == pytest.approx(saving[linear_sum_assignment(-saving)].sum())


@pytest.mark.parametrize("count", [0, 40, 2000])
def test_the_quick_sort_is_stable_for_any_keys(count):
    small = np.random.default_rng(0).integers(0, 50, count)
    for keys in (small, small - 9, small << 56, small / 7, small + np.linspace(0, 0.9, count), small.astype("i4")):
        np.testing.assert_array_equal(stable_order(keys), keys.argsort(kind="stable"))


def test_a_link_and_a_division_from_one_end_count_against_each_other_once():
    rivalry = propagation.Rivalry.of(np.zeros(2, int), np.array([0, 0, 1, 1, 1]), np.array([0, 1, 0, 1, 2]))
    odds = propagation.log_odds(np.log([6.0, 3.0]), rivalry)
    np.testing.assert_allclose(expit(odds), [0.6, 0.3])
