import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from streamtrack import Detections, track
from streamtrack.ellipses import axes_from_covariance
from streamtrack.masks import Masks
from streamtrack.specks import _connected_pieces
from tests.scenes import save_zarr


def ball(shape, centre, radius):
    squares = [(axis - middle) ** 2 for axis, middle in zip(np.indices(shape, sparse=True), centre, strict=True)]
    return sum(squares) <= radius**2


def one_cell(shape=(120, 1300)):
    return 7 * ball(shape, (50, 50), 10).astype(np.uint16)


def assert_same_cells(found, expected):
    for name, array in expected.arrays().items():
        np.testing.assert_allclose(found.arrays()[name], array, err_msg=name)
    painted = [cells.masks.paint(cells.label, cells.shape) for cells in (found, expected)]
    np.testing.assert_array_equal(*painted)


@pytest.mark.parametrize(
    "specks",
    [
        [np.s_[50:52, 320:322]],
        [np.s_[50:52, 70:72]],
        [np.s_[119, 1299]],
        [np.s_[0, 0], np.s_[100:103, 50:53], np.s_[20:28, 600:608]],
        [np.s_[5::40, 100::100]],
        [np.s_[44:56, 200:212]],
        [np.s_[0:17, 300:317], np.s_[100:115, 150:165], np.s_[50:52, 70:72]],
    ],
    ids=["far", "near", "in a corner", "several", "dust", "large", "large and small"],
)
def test_stray_specks_change_nothing(specks):
    labels = one_cell()
    for speck in specks:
        labels[speck] = 7
    image = 100 + 50 * labels
    found = Detections.from_labels(labels, image)
    assert axes_from_covariance(found.covariance_px2)[0] == pytest.approx(20, abs=0.2)
    assert_same_cells(found, Detections.from_labels(one_cell(), image))


def test_a_speck_in_a_volume_changes_nothing():
    clean = 2 * ball((20, 40, 90), (8, 20, 20), 6)
    labels = clean.copy()
    labels[19, 38:, 80:82] = 2
    assert_same_cells(Detections.from_labels(labels), Detections.from_labels(clean))


@pytest.mark.parametrize(("centre", "radius"), [((50, 74), 10), ((50, 110), 7), ((50, 67), 4)])
def test_a_cell_in_two_comparable_or_close_pieces_keeps_both(centre, radius):
    whole = one_cell()
    whole[ball(whole.shape, centre, radius)] = 7
    labels = whole.copy()
    labels[0, 900] = 7
    found = Detections.from_labels(labels)
    assert found.area_px.tolist() == [np.count_nonzero(whole)]
    np.testing.assert_allclose(found.centre_px[0], np.argwhere(whole).mean(axis=0))


@pytest.mark.parametrize(
    "halves", [[np.s_[10:30, 10:14], np.s_[10:30, 40:44]], [np.s_[10:14, 10:110], np.s_[10:14, 130:220]]]
)
def test_thin_halves_stay_one_cell(halves):
    labels = np.zeros((40, 240), np.uint8)
    for half in halves:
        labels[half] = 7
    assert Detections.from_labels(labels).area_px.tolist() == [np.count_nonzero(labels)]


def test_a_long_thin_process_is_part_of_its_cell():
    labels = one_cell()
    labels[np.arange(55, 115), np.arange(55, 115)] = 7
    assert Detections.from_labels(labels).area_px.tolist() == [np.count_nonzero(labels)]


@given(st.integers(0, 10**6), st.sampled_from([(9, 12), (4, 5, 6)]))
def test_pieces_are_those_that_scipy_finds(seed, shape):
    labels = np.random.default_rng(seed).integers(0, 4, shape)
    masks, names = Masks.encode(labels)
    runs = masks[np.argsort(masks.owner, kind="stable")]
    piece = _connected_pieces(runs, shape)
    touching = np.ones((3,) * len(shape), bool)
    if len(shape) == 3:
        touching[[0, 0, 2, 2], [0, 2, 0, 2]] = False
    for owner, name in enumerate(names):
        expected, count = ndimage.label(labels == name, touching)
        ours = piece[runs.owner == owner]
        theirs = expected.ravel()[runs.start[runs.owner == owner]]
        assert len(set(ours)) == len(set(zip(ours, theirs, strict=True))) == count


def test_a_speck_in_one_frame_leaves_the_track_as_it_is(tmp_path):
    movie = np.stack([one_cell((120, 340))] * 6)
    movie[3, 50:52, 338:] = 7
    table = track(None, tmp_path / "run", labels=save_zarr(tmp_path / "labels.zarr", movie)).table()
    assert table.track_id.nunique() == 1
    assert table.x_px.tolist() == pytest.approx([50] * 6)
    assert table.major_px.tolist() == pytest.approx([20] * 6, abs=0.2)
