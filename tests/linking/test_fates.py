"""Deaths, fusions, buds and specks, drawn as masks."""

import numpy as np
import pytest

from streamtrack import Detections
from streamtrack.simulation.scene import Flaws, Scene
from streamtrack.training.links.simulated import simulate
from tests.scenes import Linked, discs


def bystanders(t):
    return [(220 + 3 * np.sin(t / 3 + k), 50 + 60 * k + 0.5 * t, 24) for k in range(6)]


def linked(cells_at, frames, **settings):
    return Linked([Detections.from_labels(discs(cells_at(t) + bystanders(t))) for t in range(frames)], **settings)


def end_reasons(result):
    return dict(zip(result.ends.track_id.tolist(), result.ends.reason.tolist(), strict=True))


@pytest.mark.parametrize("pieces", [2, 3, 4])
def test_a_cell_that_shrinks_and_breaks_up_has_died(pieces):
    def cells_at(t):
        if t < 14:
            return [(100, 100, np.interp(t, [8, 13], [24, 15]))]
        angles = 2 * np.pi * np.arange(pieces) / pieces
        return [(100 + 7 * np.sin(a), 100 + 7 * np.cos(a), 12 / pieces**0.5) for a in angles]

    result = linked(cells_at, 28)
    cell = result.track_at(5, 100, 100)
    assert (end_reasons(result)[cell], result.tracks()[cell]) == ("died", (0, 13, 0))
    assert not result.rows.parent_id.any()
    assert "confirmed" not in [event.status for event in result.events]


def test_a_nucleus_that_condenses_and_divides_has_not_died():
    def cells_at(t):
        if t < 14:
            return [(100, 100, np.interp(t, [11, 13], [24, 18]))]
        return [(100, 100 + side * min(t - 3, 16), min(t - 1, 19)) for side in (-1, 1)]

    result = linked(cells_at, 28)
    assert end_reasons(result)[result.track_at(5, 100, 100)] == "divided"


def test_two_cells_that_join_for_good_both_end_as_fused():
    def cells_at(t):
        if t < 12:
            return [(100, 100 + side * (23 - t), 22) for side in (-1, 1)]
        return [(100, 100, 31)]

    result = linked(cells_at, 28)
    reasons = end_reasons(result)
    assert [reasons[result.track_at(5, 100, x)] for x in (80, 120)] == ["fused", "fused"]
    assert result.tracks()[result.track_at(20, 100, 100)] == (12, 27, 0)


def test_a_cell_that_vanishes_beside_another_is_lost():
    result = linked(lambda t: [(100, 100, 22)] + [(100, 123, 22)] * (t < 12), 28)
    assert end_reasons(result)[result.track_at(5, 100, 123)] == "lost"
    assert result.tracks()[result.track_at(5, 100, 100)] == (0, 27, 0)


def budding_cell(t):
    bud = min(8 + 1.2 * (t - 8), 20)
    return [(100, 100, 24), (100, 60, 24)] + [(100, 112.5 + bud / 2, bud)] * (t >= 8)


def test_with_budding_a_bud_gets_its_mother():
    result = linked(budding_cell, 22, division="budding")
    mother = result.track_at(3, 100, 100)
    tracks = result.tracks()
    assert tracks[result.track_at(20, 100, 122)] == tracks[result.track_at(20, 100, 100)] == (8, 21, mother)


def test_without_budding_a_bud_is_still_tracked_from_its_first_frame():
    result = linked(budding_cell, 22)
    assert result.tracks()[result.track_at(20, 100, 122)][:2] == (8, 21)


@pytest.mark.parametrize("seen_every", [1, 2, 3])
def test_specks_get_no_tracks_however_long_they_stay(seen_every):
    result = linked(lambda t: [(60, 80, 2.5), (120, 300, 3)] * (t % seen_every == 0), 25)
    assert len(result.tracks()) == 6


def test_cells_that_never_divide_keep_their_tracks():
    def cells_at(t):
        return [(100, 100, 24)] if t < 8 else [(100, 90, 17), (100, 110, 17)]

    result = linked(cells_at, 20, division_bias=1e-9)
    assert not result.rows.parent_id.any()
    assert result.tracks()[result.track_at(3, 100, 100)] == (0, 19, 0)


def test_a_cell_that_has_just_divided_does_not_divide_again():
    """A poor detector splits cells for frames on end. The true cycle is 40 frames."""
    scene = Scene(seed=900_002, cells=25, capacity=100, cycle_min=600, interval_min=15, spacing_diameters=1.3)
    movie = simulate(scene, Flaws(split=0.03, lasting=0.7), frames=110)
    tracks = Linked(movie.frames).tracks()
    mothers = {parent for *_, parent in tracks.values()}
    cycles = np.array([last - first + 1 for k, (first, last, parent) in tracks.items() if parent and k in mothers])
    assert len(cycles) > 50
    assert np.mean(cycles < 12) < 0.03
