"""A gate for each kind of cell, on simulated movies that the weights were not fitted on."""

import pytest

from streamtrack.simulation.embryo import Embryo
from streamtrack.simulation.rods import Rods
from streamtrack.simulation.scene import FLAWLESS, Scene
from streamtrack.simulation.sheet import Sheet
from streamtrack.simulation.yeast import Yeast
from streamtrack.training.links.score import score_movie
from streamtrack.training.links.simulated import simulate

SEED = 900_001
WHOLE_CELLS = {"condensation": 0, "split_angle_rad": 0, "clustering": 0, "death_share": 0}
CRAWLING = {"step_diameters": 0.5, "persistence": 0.8, "polarity": 0.8, "elongation": 0.6, "cycle_min": 900}

# The population, its frames, and the floors of link F1 and division F1.
KINDS = {
    "sheet": (Sheet(SEED), 15, 0.96, 0.8),
    "rods on a pad": (Rods(SEED, cycle_frames=6), 28, 0.985, 0.93),
    "mother machine": (Rods(SEED, channels=8, cycle_frames=8, field=30), 40, 0.99, 0.97),
    "yeast": (Yeast(SEED), 30, 0.99, 0.85),
    "embryo": (Embryo(SEED, cycle_frames=5), 45, 0.99, 0.9),
    "crawling": (Scene(SEED, (700, 700), 80, **WHOLE_CELLS | CRAWLING), 30, 0.98, 0.8),
    "channel flow": (Scene(SEED, (250, 1200), 60, channel_flow_diameters=2, **WHOLE_CELLS), 30, 0.98, 0.8),
}


@pytest.mark.parametrize("kind", KINDS)
def test_perfect_detections_are_linked_well_and_come_out_whole(kind):
    population, frames, link_f1, division_f1 = KINDS[kind]
    score = score_movie(simulate(population, FLAWLESS, frames, masks=not isinstance(population, Embryo)))
    assert score.divisions.true > 8
    assert score.links.f1 > link_f1, score
    assert score.divisions.f1 > division_f1, score
    assert score.altered_share <= 0.001
    assert score.unproposed_share < 0.005
