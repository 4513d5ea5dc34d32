import numpy as np
import pytest
from scipy import ndimage

from streamtrack.simulation.contrast import render
from streamtrack.simulation.specimen import make_specimen
from tests.scenes import discs

LABELS = discs([(48, 48, 24)], (96, 96))
RIM = ndimage.binary_dilation(LABELS, iterations=4) & ~ndimage.binary_dilation(LABELS)
CORE = ndimage.binary_erosion(LABELS, iterations=4)


def mean_picture(contrast, build):
    """Of many microscopes, so that clutter and shading cancel."""
    generators = map(np.random.default_rng, range(40))
    return np.median([render(make_specimen(LABELS, build, 24, rng), contrast, rng) for rng in generators], axis=0)


def test_a_rod_in_phase_contrast_is_dark_with_a_bright_halo():
    picture = mean_picture("phase", "rod")
    assert picture[CORE].mean() < -0.5
    assert picture[RIM].mean() > picture[:8].mean() + 0.05


def test_a_cytoplasmic_label_fills_the_cell_and_a_membrane_outlines_it():
    edge = (LABELS > 0) & ~ndimage.binary_erosion(LABELS, iterations=2)
    filled = mean_picture("cytoplasm", "animal")
    outlined = mean_picture("membrane", "animal")
    assert filled[CORE].mean() > filled[edge].mean()
    assert outlined[edge].mean() > 2 * outlined[CORE].mean()


@pytest.mark.parametrize("contrast", ["phase", "dic", "bright field", "cytoplasm", "membrane"])
@pytest.mark.parametrize("build", ["animal", "yeast", "rod"])
@pytest.mark.parametrize("label", [0, 1])
def test_an_empty_field_and_a_full_one_can_be_drawn(contrast, build, label):
    rng = np.random.default_rng(0)
    assert np.isfinite(render(make_specimen(np.full((40, 50), label), build, 20, rng), contrast, rng)).all()
