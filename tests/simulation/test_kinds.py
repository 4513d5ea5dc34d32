"""Every kind of simulated cell comes with a valid lineage, and with masks that agree with it."""

import itertools

import numpy as np
import pytest

from streamtrack.simulation.kinds import KINDS
from streamtrack.simulation.movie import Truth, label_images, observations
from streamtrack.simulation.rods import Rods
from streamtrack.simulation.scene import FLAWLESS, Flaws, Scene
from tests.scenes import spans


@pytest.mark.parametrize("kind", KINDS)
def test_the_labels_are_the_true_tracks_of_a_valid_lineage(kind):
    frames = list(itertools.islice(label_images(KINDS[kind](np.random.default_rng(1))), 8))
    truth = Truth.concat([truth for _, truth in frames])
    assert len(spans(truth.frame, truth.track_id, truth.parent_id)) > 3
    for labels, truth in frames:
        assert set(np.unique(labels).tolist()) - {0} == set(truth.track_id.tolist())


def test_rods_in_a_mother_machine_divide_once_a_cycle():
    rods = Rods(channels=6, cycle_frames=8)
    truth = Truth.concat([truth for _, truth in itertools.islice(label_images(rods), 40)])
    tracks = spans(truth.frame, truth.track_id, truth.parent_id)
    mothers = {parent for *_, parent in tracks.values()}
    cycles = [last - first + 1 for track, (first, last, parent) in tracks.items() if parent and track in mothers]
    assert np.mean(cycles) == pytest.approx(8, abs=0.7)


def test_a_flawed_detector_shares_out_the_true_pixels():
    rods = Rods(channels=6, jiggle=0)
    flaws = Flaws(missed=0, false=0, merged=0, split=0.3, jitter_diameters=0)
    whole, split = (next(observations(rods, one, masks=True)).detections for one in (FLAWLESS, flaws))
    assert len(split) > len(whole)
    assert split.area_px.sum() == whole.area_px.sum()


def test_fragments_know_the_track_that_died():
    scene = Scene(cells=30, cycle_min=200, death_share=1, fragmenting_share=1)
    seen = list(itertools.islice(observations(scene, FLAWLESS), 10))
    truth = Truth.concat([one.truth for one in seen])
    tracks = spans(truth.frame, truth.track_id, truth.parent_id)
    deaths = {piece: dead for one in seen for piece, dead in one.fragments.items() if dead}
    assert len(deaths) > 20
    assert all(tracks[dead][1] == tracks[piece][0] - 1 for piece, dead in deaths.items())
