"""A gate on simulated movies that the weights were not fitted on. The floors lie a little under today's scores."""

import itertools

import numpy as np
import pytest

from streamtrack import Detections
from streamtrack.simulation.movie import Truth, observations
from streamtrack.simulation.scene import FLAWLESS, Flaws, Scene
from streamtrack.simulation.score import score
from tests.scenes import SHAPE, Linked

WHOLE_CELLS = {"condensation": 0, "split_angle_rad": 0, "elongation": 0.5}


@pytest.mark.parametrize(
    ("scene", "flaws", "points", "links", "divisions"),
    [
        ({}, FLAWLESS, False, 0.995, 0.95),
        ({}, Flaws(brightness=True, scores=True), False, 0.98, 0.8),
        ({}, Flaws(), False, 0.975, 0.75),
        ({"interval_min": 30, "step_diameters": 0.2}, Flaws(), False, 0.93, 0.65),
        (WHOLE_CELLS, Flaws(), False, 0.97, 0.7),
        ({}, FLAWLESS, True, 0.99, 0.8),
        ({"diameter_px": 66, "shape": (2100, 2100)}, Flaws(), False, 0.975, 0.75),
    ],
)
def test_accuracy_holds_across_cells_and_detectors(scene, flaws, points, links, divisions):
    scene = Scene(
        **{"seed": 900_001, "shape": (700, 700), "cells": 110, "cycle_min": 900, "spacing_diameters": 1.3} | scene
    )
    seen = list(itertools.islice(observations(scene, flaws), 40))
    frames = [Detections.from_points(o.detections.centre_px, 22, scene.shape) if points else o.detections for o in seen]
    result = score(Linked(frames).rows, Truth.concat([o.truth for o in seen]), scene.diameter_px)
    assert result.divisions.true > 50
    assert (result.links.f1 > links, result.divisions.f1 > divisions) == (True, True), (
        result.links.f1,
        result.divisions.f1,
    )


def test_confidence_matches_how_often_links_are_right():
    stated, right = [], []
    for seed in range(900_010, 900_014):
        scene = Scene(seed, shape=(500, 500), cells=120, step_diameters=0.25)
        seen = list(itertools.islice(observations(scene, Flaws(0.05, 0.03, 0, 0)), 25))
        true, rows, last = [dict(o.members.tolist()) for o in seen], Linked([o.detections for o in seen]).rows, {}
        for row in np.flatnonzero(~rows.estimated):
            cell, track = true[rows.frame[row]].get(rows.detections[row, 0]), rows.track_id[row]
            if track in last and 0.8 < rows.confidence[row] < 0.97:
                stated.append(rows.confidence[row])
                right.append(cell is not None and cell == last[track])
            last[track] = cell
    assert len(stated) > 200
    assert np.mean(right) == pytest.approx(np.mean(stated), abs=0.06)


@pytest.mark.parametrize("share", [0, 0.02, 0.25])
@pytest.mark.parametrize("frames", [1, 2])
def test_frames_that_show_few_of_the_cells_break_no_tracks(share, frames):
    scene = Scene(900_020, shape=(600, 600), cells=130, spacing_diameters=1.3)
    seen = list(itertools.islice(observations(scene, FLAWLESS, masks=True), 22))
    found = [one.detections for one in seen]
    for t in range(10, 10 + frames):
        found[t] = found[t].subset(np.arange(round(share * len(found[t]))))
    linked = Linked(found)
    assert np.count_nonzero((linked.ends.reason == "lost") & (linked.ends.frame == 9)) <= 2
    true_divisions = score(linked.rows, Truth.concat([one.truth for one in seen]), scene.diameter_px).divisions.true
    assert np.count_nonzero(linked.ends.reason == "divided") <= true_divisions + 2


def test_the_score_passes_over_slivers_at_the_edge_only_if_it_knows_the_edge():
    rows = Linked([[(2, 100, 20), (150, 100, 20), (150, 200, 20)]] * 3).rows
    truth = Truth(np.arange(3), np.ones(3, int), np.zeros(3, int), np.tile([150.0, 100], (3, 1)))
    assert (score(rows, truth, 20).cells.false, score(rows, truth, 20, SHAPE).cells.false) == (6, 3)
