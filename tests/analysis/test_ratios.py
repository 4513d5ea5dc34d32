"""The ratio of nucleus to ring, from sparse cells to a confluent field."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from streamtrack import Analysis, Live, StreamtrackError
from streamtrack.runs import cell_table

DARK = 160
RATIO = 2


def field(cell_radius_px):
    """25 nuclei, and a reporter that is twice as bright in each as around it. Cells thin out towards their edges."""
    rng = np.random.default_rng(0)
    centres = np.mgrid[30:300:60, 30:300:60].reshape(2, -1).T
    distance_px, cell = KDTree(centres).query(np.moveaxis(np.mgrid[:300, :300], 0, -1))
    is_nucleus = distance_px < 10
    thickness = np.interp(distance_px, [17, 40], [1, 0.4]) * (distance_px < cell_radius_px)
    expression = 200 * rng.lognormal(0, 0.3, len(centres))
    reporter = DARK + expression[cell] * np.where(is_nucleus, RATIO, thickness) + rng.normal(0, 5, cell.shape)
    return {"nuclei": np.where(is_nucleus, cell + 1, 0).astype(np.uint16), "KTR": reporter.astype(np.uint16)}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    sparse = field(20)
    confluent = field(99)
    movies = {"sparse": [sparse] * 4, "closing": [sparse] * 2 + [confluent] * 2, "confluent": [confluent] * 4}
    with Live(tmp_path_factory.mktemp("ratios") / "run", channel="nuclei", detector=lambda image: image) as live:
        for name, frames in movies.items():
            for channels in frames:
                live.push(channels, name)
    return live.wait()


def test_a_field_that_becomes_confluent_keeps_its_dark_level(run, monkeypatch):
    monkeypatch.setattr(cell_table, "PART_FRAMES", 1)
    cells = Analysis(run).cells().query("position != 'confluent'")
    assert cells["ratio_KTR"].tolist() == pytest.approx([RATIO] * 200, rel=0.03)


def test_cytoplasm_is_not_taken_for_the_dark_level(run):
    cells = Analysis(run).cells().query("position == 'confluent'")
    assert len(cells) == 100
    assert cells[["dark_KTR", "ratio_KTR"]].isna().all(axis=None)


@pytest.mark.parametrize("dark", [DARK, {"KTR": DARK}])
def test_a_given_dark_level_gives_the_ratio_of_a_confluent_field(run, dark):
    assert Analysis(run, dark=dark).summary()["ratio_KTR"].tolist() == pytest.approx([RATIO] * 3, rel=0.01)


@pytest.mark.parametrize(("dark", "words"), [({"GFP": 100}, "Choose from: nuclei, KTR"), (np.nan, "no dark level")])
def test_a_dark_level_that_fits_nothing_is_refused(run, dark, words):
    with pytest.raises(StreamtrackError, match=words):
        Analysis(run, dark=dark)
