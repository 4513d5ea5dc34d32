import numpy as np
import pytest

from streamtrack import Detections
from tests.scenes import SHAPE, Linked, division_at, random_detections

STILL = [(100, 100, 20)]


@pytest.mark.parametrize("method", ["paper", "bise"])
def test_the_methods_give_valid_lineages_and_find_a_plain_division(method):
    tracks = Linked(division_at(18, 24), method=method).tracks()
    assert tracks == {1: (0, 17, 0), 2: (0, 23, 0), 3: (18, 23, 1), 4: (18, 23, 1)}
    for seed in range(3):
        linked = Linked(random_detections(seed), method=method)
        assert len(linked.tracks()) < len(linked.rows) / 3


def test_likelihoods_are_the_papers_equations():
    # Equation 6 for a move of 15 px over 2 frames, and equation 7 for daughters 12 px off after 1 frame.
    gap = Linked([STILL] * 3 + [[]] + [[(100, 115, 20)]] * 3, method="paper")
    assert gap.rows.confidence[4] == pytest.approx(np.exp(-(15 + 1) * 2 / (2 * 25)))
    division = Linked(division_at(8), method="paper").events[0]
    assert division.confidence == pytest.approx(np.exp(-(12 + 12 + 1) * 2 / (4 * 2 * 50)))


@pytest.mark.parametrize(("score", "kept"), [(0.55, False), (0.8, True)])
def test_a_lone_detection_is_weighed_by_equations_8_and_9(score, kept):
    """With α = 0.79, P_FP = 0.21 (1.5 - s) exceeds P_cplt = 0.79 (s - 0.5) below s = 0.71."""
    lone = Detections.from_ellipses([[100, 100]], 25 * np.eye(2), score, SHAPE)
    assert len(Linked([[], lone, [], []], method="paper").rows) == kept
