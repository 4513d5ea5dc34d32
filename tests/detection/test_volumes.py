import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

from streamtrack import Detections, Settings, StreamtrackError, Tracker
from streamtrack.detection.detector import Detector
from streamtrack.detection.volumes import join_sections

CENTRES = np.array([[14, 30, 30], [34, 30, 32], [24, 70, 40], [20, 60, 90], [26, 78, 100], [38, 25, 95]])


def stack(z_step, shift=0):
    """Balls 20 px wide, of which the first two are stacked and touch. The blur is worst along z."""
    voxels = np.moveaxis(np.indices((52, 110, 128)), 0, -1)
    light = np.zeros(voxels.shape[:3])
    for centre, brightness in zip(CENTRES + np.array([0, 0, shift]), [1, 0.6, 1.5, 0.4, 1, 0.8], strict=True):
        light[np.linalg.norm(voxels - centre, axis=-1) < 10] = brightness
    blurred = 0.9 * ndimage.gaussian_filter(light, (2, 1, 1)) + 0.1 * ndimage.gaussian_filter(light, (9, 4, 4))
    return np.random.default_rng(shift).poisson(20 + 200 * blurred[::z_step]).astype(np.uint16)


@pytest.mark.parametrize("z_step", [1, 2, 4])
def test_each_nucleus_of_a_stack_is_found_once_with_its_volume(model, z_step):
    found = Detector(model, Settings()).detect(stack(z_step))
    assert len(found) == len(CENTRES)
    assert KDTree(found.centre_px * [z_step, 1, 1]).query(CENTRES)[0].max() < 3.5
    assert np.median(found.area_px) * z_step == pytest.approx(np.pi / 6 * 20**3, rel=0.25)


def test_haze_and_small_dim_debris_are_no_cells_but_a_small_bright_and_a_large_dim_nucleus_are():
    voxels = np.moveaxis(np.indices((30, 40, 200)), 0, -1)
    labels = np.zeros(voxels.shape[:3], int)
    volume = np.full(labels.shape, 10.0)
    balls = {15: (9, 200), 40: (9, 200), 65: (9, 200), 90: (9, 60), 115: (5.5, 300), 140: (6, 80)}
    for x, (radius, brightness) in balls.items():
        inside = np.linalg.norm(voxels - (15, 20, x), axis=-1) < radius
        labels[inside] = x
        volume[inside] += brightness
    volume[:, 10:30, 165:185] += 30  # haze, which looks like a cell in one plane
    labels[15, 12:28, 167:183] = 175
    planes = [Detections.from_labels(*pair) for pair in zip(labels, volume, strict=True)]
    assert sorted(join_sections(planes, volume).centre_px[:, 2]) == pytest.approx([15, 40, 65, 90, 115], abs=0.5)


def test_volumes_are_tracked(model):
    tracker = Tracker(model=model)
    for shift in range(3):
        tracker.step(stack(3, shift))
    assert np.unique(tracker.finish().committed.track_id, return_counts=True)[1].tolist() == [3] * len(CENTRES)


def test_an_empty_stack_has_no_cells_and_a_colour_picture_is_no_stack(model):
    noise = np.random.default_rng(0).poisson(50, (8, 64, 64))
    assert len(Detector(model, Settings()).detect(noise)) == 0
    assert len(Detector(model, Settings(diameter_px=20)).detect(noise)) == 0
    with pytest.raises(StreamtrackError, match="Choose a channel"):
        Detector(model, Settings()).detect(np.zeros((64, 64, 3)))
