"""The estimators, on cases worked by hand."""

import numpy as np
import pandas as pd
import pytest

from streamtrack.analysis.comparison import describe, difference
from streamtrack.analysis.cycles import correlation, kaplan_meier, median_cycle, relatives_of
from streamtrack.analysis.growth import growth_numbers, growth_of
from streamtrack.analysis.motion import paths_of, squared_displacements

STAYS = (0, 59, "first frame", "run ended")


def median(divided, cut_short=()):
    ages = np.array([*divided, *cut_short], float)
    return median_cycle(ages, np.arange(len(ages)) < len(divided), 1)


def growth(tracks):
    table = pd.DataFrame(tracks, columns=["first_frame", "last_frame", "start_reason", "end_reason"])
    return growth_numbers([growth_of(table, 30.0 * np.arange(60), range(60))])


def test_a_track_that_is_cut_short_leaves_the_cells_at_risk():
    curve = kaplan_meier(np.array([10.0, 15, 20, 30]), np.array([True, False, True, True]))
    assert curve["undivided"].tolist() == pytest.approx([3 / 4, 3 / 4, 3 / 8, 0])
    assert curve["at_risk"].tolist() == [4, 3, 2, 1]


def test_medians_of_cycles():
    assert median([20, 20, 20]) == 20
    assert median([10, 30]) == 20
    assert median([20, 20, 20, 21]) == pytest.approx(19.5 + 2 / 3)
    assert median([10, 20, 30], cut_short=[25, 25]) == pytest.approx(29.5 + 1 / 6)


def test_there_is_no_median_unless_enough_cells_were_followed_that_long():
    assert np.isnan(median([10], cut_short=[12, 12]))
    assert np.isnan(median([13], cut_short=[12] * 100))


def test_cells_that_walk_in_are_no_growth():
    walkers = [(10 * k, 59, reason, "run ended") for k in (1, 2) for reason in ("entered", "appeared")]
    numbers = growth([STAYS] * 3 + walkers)
    assert numbers["growth"] == "arrested"
    assert np.isnan(numbers["doubling_min"])
    assert numbers["doublings_per_day"] == 0


def test_broken_tracks_and_fusions_are_no_deaths():
    broken = [(0, 20, "first frame", "lost"), (25, 59, "appeared", "run ended")] * 10
    numbers = growth([*broken, *[(0, 30, "first frame", "fused")] * 6])
    assert (numbers["growth"], numbers["deaths"]) == ("arrested", 0)


def test_a_cell_that_is_missed_in_the_last_frame_has_not_died():
    numbers = growth([STAYS] * 20 + [(0, 58, "first frame", "lost")] * 3 + [(0, 30, "first frame", "lost")])
    assert numbers["deaths"] == 1


def test_a_cell_that_is_missed_in_the_first_frame_hides_no_death():
    numbers = growth([STAYS] * 20 + [(1, 59, "appeared", "run ended")] * 3 + [(0, 30, "first frame", "lost")])
    assert numbers["deaths"] == 1


def test_arrested_cells_that_are_briefly_seen_in_two_pieces_neither_divide_nor_die():
    tracks = [STAYS] * 20
    for frame in range(10, 60, 10):
        tracks += [(0, frame - 1, "first frame", "divided"), (frame, frame, "born", "lost")]
        tracks.append((frame, 59, "born", "run ended"))
    numbers = growth(tracks)
    assert (numbers["growth"], numbers["deaths"], numbers["doublings_per_day"]) == ("arrested", 0, 0)


@pytest.mark.parametrize("reason", ["died", "lost"])
def test_deaths_count_against_divisions(reason):
    deaths = [(0, 5 * k, "first frame", reason) for k in range(1, 11)]
    mothers = [(0, 5 * k, "first frame", "divided") for k in range(1, 11)]
    daughters = [(5 * k + 1, 59, "born", "run ended") for k in range(1, 11)] * 2
    assert growth([STAYS] * 5 + deaths)["growth"] == "shrinking"
    numbers = growth(deaths + mothers + daughters)
    assert numbers["growth"] == "steady"
    assert numbers["deaths_per_cell_frame"] == pytest.approx(10 / (20 * 59))


def test_sisters_can_be_alike_while_mothers_and_daughters_are_opposite():
    mothers = [(k, 0, 30 - k) for k in range(1, 7)]
    daughters = [(10 * k + j, k, 20 + k) for k in range(1, 7) for j in (0, 1)]
    tracks = pd.DataFrame(mothers + daughters, columns=["track_id", "parent_id", "cycle_frames"])
    tracks["parent_id"] = tracks["parent_id"].mask(tracks["parent_id"] == 0, 100 + tracks["track_id"])
    pairs = relatives_of(tracks.assign(position="A", first_frame=0, cycle_min=np.nan, complete_cycle=True), 99)
    assert pairs["relation"].value_counts().to_dict() == {"sisters": 6, "mother-daughter": 12}
    assert correlation(pairs, "sisters") == pytest.approx(1)
    assert correlation(pairs, "mother-daughter") == pytest.approx(-1)


def test_the_end_of_the_movie_makes_no_correlation():
    rng = np.random.default_rng(0)
    count = 4000
    cycles = rng.normal(40, 6, 2 * count).round()
    births = rng.integers(0, 10, count)
    tracks = pd.DataFrame(
        {
            "track_id": np.arange(2 * count),
            "parent_id": np.arange(2 * count) - count,
            "first_frame": np.append(births, births + cycles[:count]),
            "cycle_frames": cycles,
        }
    )
    tracks = tracks.assign(position="A", cycle_min=np.nan, complete_cycle=tracks["first_frame"] + cycles <= 90)
    assert correlation(relatives_of(tracks, 1000), "mother-daughter") < -0.2
    assert abs(correlation(relatives_of(tracks, 90), "mother-daughter")) < 0.1


def test_the_motion_of_a_straight_walk_with_a_gap_and_of_a_square():
    rows = pd.DataFrame({"track_id": [1] * 5 + [2] * 5, "frame": [0, 1, 2, 4, 5, 0, 1, 2, 3, 4]})
    line = [(3 * t, 4 * t) for t in (0, 1, 2, 4, 5)]
    places = np.array([*line, (0, 0), (0, 2), (2, 2), (2, 0), (0, 0)], float)
    np.testing.assert_allclose(paths_of(rows, places), [[25, 25, 1, 1], [8, 0, 0, 0]])
    msd = squared_displacements(rows, places, np.array([0.5, 0.5]), 10.0 * np.arange(6))
    assert list(msd) == ["track_id", "lag_frames", "lag_min", "msd_px2", "msd_um2", "pairs"]
    expected = [[1, 1, 10, 25, 6.25, 3], [1, 2, 20, 100, 25, 2], [2, 1, 10, 4, 1, 4], [2, 2, 20, 8, 2, 3]]
    np.testing.assert_allclose(msd, expected)


def test_uncertainty_comes_from_the_number_of_wells():
    assert describe(np.array([1.0, 2, 3]))["ci_high"] == pytest.approx(2 + 4.303 / 3**0.5, abs=1e-3)
    assert "ci_high" not in describe(np.array([2.0]))
    compared = difference(np.array([5.0, 6, 7]), np.array([1.0, 2, 3]))
    assert compared["difference_ci_low"] == pytest.approx(4 - 2.776 * (2 / 3) ** 0.5, abs=1e-3)
