import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from streamtrack import Detections, StreamtrackError
from tests.scenes import discs


@given(st.integers(0, 10**6), st.sampled_from([(17, 23), (5, 9, 11)]))
def test_measurements_agree_with_the_pixels(seed, shape):
    rng = np.random.default_rng(seed)
    labels = np.zeros(shape, np.int64)
    for label in (7, 3, 2**40):
        corner = rng.integers(0, shape)
        labels[tuple(map(slice, corner, corner + rng.integers(1, 9, len(shape))))] = label
    image = rng.integers(0, 65535, shape).astype(np.uint16)
    found = Detections.from_labels(labels, image)
    np.testing.assert_array_equal(found.masks.paint(found.label, shape), labels)
    for k, label in enumerate(found.label):
        pixels = np.argwhere(labels == label)
        assert found.area_px[k] == len(pixels)
        assert found.intensity_sum[k] == image[labels == label].sum()
        np.testing.assert_allclose(found.centre_px[k], pixels.mean(axis=0))
        expected = np.cov(pixels.T, bias=True) + np.eye(len(shape)) / 12
        np.testing.assert_allclose(found.covariance_px2[k], expected, atol=1e-9)


def test_background_is_local():
    labels = discs([(100, 60, 20), (100, 340, 20)])
    image = np.where(np.arange(400) < 200, 100, 900) + 50 * (labels > 0)
    found = Detections.from_labels(labels, image)
    np.testing.assert_allclose((found.intensity_sum - found.background_sum) / found.area_px, 50)


@pytest.mark.parametrize("white", [True, np.uint8(255), 1.0])
def test_a_binary_mask_is_split_into_its_cells(white):
    assert len(Detections.from_labels((discs([(50, 50, 20), (50, 100, 20), (90, 70, 9)]) > 0) * white)) == 3


def test_the_callers_arrays_are_left_alone():
    centres = np.array([[1.0, 2.0]])
    found = Detections.from_points(centres, 10)
    centres[0] = 9
    assert found.centre_px.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Detections.from_labels(np.arange(5)), "2D or 3D"),
        (lambda: Detections.from_labels(np.full((9, 9), 0.5)), "fractional"),
        (lambda: Detections.from_labels(np.full((9, 9), np.nan)), "fractional"),
        (lambda: Detections.from_labels(np.random.default_rng(0).poisson(400, (99, 99))), "like a picture"),
        (lambda: Detections.from_labels(ndimage.label(np.eye(9))[0], np.eye(8)), "shape"),
        (lambda: Detections.from_points([[1, np.nan]], 5), "finite"),
        (lambda: Detections.from_ellipses([[1, 1]], np.zeros((2, 2))), "positive definite"),
        (lambda: Detections.from_ellipses([[1, 1]], np.eye(2), score=7), "between 0 and 1"),
    ],
)
def test_bad_input_is_explained(make, words):
    with pytest.raises(StreamtrackError, match=words):
        make()


def test_too_many_labels_are_refused():
    with pytest.raises(StreamtrackError, match="1,002,001 detections"):
        Detections.from_labels(np.arange(1, 1001**2 + 1).reshape(1001, 1001))
