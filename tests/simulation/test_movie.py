import itertools

import numpy as np
import pytest

from streamtrack.simulation.movie import Truth, observations, pictures
from streamtrack.simulation.scene import FLAWLESS, Flaws, Scene
from streamtrack.simulation.score import Tally, score
from tests.scenes import Linked, division_at, spans


def test_a_seed_fixes_the_movie():
    first, again, other = (next(itertools.islice(pictures(Scene(seed, (96, 96), 6)), 3, None)) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.image, again.image)
    assert (first.image != other.image).mean() > 0.5


def test_labels_are_the_true_tracks_and_lie_on_the_bright_pixels(shots):
    for shot in shots:
        assert np.unique(shot.labels)[1:].tolist() == sorted(shot.truth.track_id)
        assert np.median(shot.image[shot.labels > 0]) > 2 * np.median(shot.image[shot.labels == 0])


def test_the_truth_is_a_lineage_with_the_set_cycle_time_and_every_fate():
    scene = Scene(cells=60, shape=(800, 800), cycle_min=600, interval_min=20, death_share=0.1)
    truth = Truth.concat([seen.truth for seen in itertools.islice(observations(scene), 100)])
    tracks = spans(truth.frame, truth.track_id, truth.parent_id)
    mothers = {parent for *_, parent in tracks.values()}
    cycles = [last - first + 1 for k, (first, last, parent) in tracks.items() if parent and k in mothers]
    assert np.median(cycles) * 20 == pytest.approx(600, rel=0.07)
    assert any(first and not parent for first, _, parent in tracks.values())
    assert any(last < 99 and k not in mothers for k, (_, last, _) in tracks.items())


@pytest.mark.parametrize(
    ("flaws", "low", "high"),
    [
        (FLAWLESS, 1, 1),
        (Flaws(0.2, 0, 0, 0), 0.77, 0.83),
        (Flaws(0, 0.2, 0, 0), 1.17, 1.23),
        (Flaws(0, 0, 1, 0), 0.7, 0.99),
        (Flaws(0, 0, 0, 0.2), 1.17, 1.23),
    ],
)
def test_each_flaw_changes_the_count_as_it_should(flaws, low, high):
    seen = next(observations(Scene(shape=(3000, 3000), cells=4000), flaws))
    assert low <= len(seen.detections) / len(seen.truth) <= high


def test_the_score_counts_a_missed_division():
    rows = Linked(division_at(8)).rows
    truth = Truth(rows.frame, rows.track_id, rows.parent_id, rows.centre_px)
    assert score(rows, truth, 20).divisions == Tally(1, 1, 0)
    blind = score(Linked(division_at(99)).rows, truth, 20)
    assert (blind.divisions, blind.cells) == (Tally(0, 1, 0), Tally(28, 52, 12))


def test_a_full_dish_stays_about_as_full():
    scene = Scene(seed=7, shape=(500, 500), cells=120, capacity=120, cycle_min=200)
    counts = [len(seen.truth) for seen in itertools.islice(observations(scene), 500)]
    assert min(counts) > 60
    assert max(counts) < 240
