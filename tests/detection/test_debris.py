from dataclasses import replace

import numpy as np
import pytest

from streamtrack import Detections
from streamtrack.detection.debris import compared_with_clear_cells
from tests.scenes import discs

CELLS = [(60, 40, 40), (60, 110, 40), (60, 180, 40)]


def scores_after_comparing(last, last_score, light):
    """The scores of three clear cells and one more object. `light` draws the picture from the labels and a texture."""
    labels = discs([*CELLS, last])
    image = 1000 + light(labels, np.random.default_rng(0).normal(size=labels.shape))
    detections = replace(Detections.from_labels(labels, image), score=np.array([0.9, 0.9, 0.9, last_score]))
    return compared_with_clear_cells(detections, image, min_score=0.5).score.tolist()


def textured(labels, texture):
    return 100 * texture * (labels > 0)


def test_an_object_like_the_others_keeps_its_score():
    assert scores_after_comparing((160, 100, 36), 0.55, textured) == pytest.approx([0.9, 0.9, 0.9, 0.55])


def test_a_smooth_shadow_among_textured_cells_is_dropped():
    def light(labels, texture):
        return texture * np.array([2, 100, 100, 100, 2])[labels] - 20 * (labels == 4)

    assert scores_after_comparing((160, 100, 40), 0.85, light) == pytest.approx([0.9] * 3)


def test_a_dim_cell_among_fluorescent_ones_is_kept():
    def light(labels, texture):
        return (1 + 0.1 * texture) * np.array([0, 2000, 2000, 2000, 60])[labels]

    assert scores_after_comparing((160, 100, 40), 0.6, light)[-1] == pytest.approx(0.6)


def test_a_small_object_is_kept_only_if_it_is_clear():
    crumb = (160, 100, 13)  # a tenth of the area, so its odds fall to about a third
    assert len(scores_after_comparing(crumb, 0.65, textured)) == 3
    assert scores_after_comparing(crumb, 0.9, textured)[-1] == pytest.approx(0.76, abs=0.02)
