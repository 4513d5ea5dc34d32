import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

from streamtrack import Settings, StreamtrackError
from streamtrack.detection import pixel_operations
from streamtrack.detection.decode import Peaks, suppress
from streamtrack.detection.detector import Detector
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Optics, Scene
from tests.scenes import discs


def picture(optics=None, **scene):
    return next(pictures(Scene(**{"seed": 5, "spacing_diameters": 1.3} | scene), optics))


def f1(found, shot, diameter=22):
    hits = (KDTree(found.centre_px).query(shot.truth.centre_px)[0] < diameter / 2).sum()
    return 2 * hits / (len(found) + len(shot.truth))


@pytest.mark.parametrize("diameter", [8, 14, 22, 45, 100])
def test_cells_of_any_size_are_found_without_being_told(model, diameter):
    shot = picture(diameter_px=diameter, shape=(11 * diameter + 1, 14 * diameter + 3), cells=25)
    detector = Detector(model, Settings())
    assert f1(detector.detect(shot.image), shot, diameter) > 0.88
    assert detector.diameter_px == pytest.approx(diameter, rel=0.2)


def test_masks_follow_the_true_outlines(model):
    shot = picture(shape=(301, 403), diameter_px=35, cells=20)
    found = Detector(model, Settings()).detect(shot.image)
    ours, true = found.masks.paint(np.ones(len(found), bool), found.shape), shot.labels > 0
    assert (ours & true).sum() / (ours | true).sum() > 0.87


@pytest.mark.parametrize("blur", [0, 3])
def test_plain_discs_without_noise_are_found_where_they_are(model, blur):
    places = [(60, 70, 20), (61, 200, 20), (200, 120, 20), (230, 330, 20)]
    found = Detector(model, Settings()).detect(ndimage.gaussian_filter(1000.0 * (discs(places) > 0), blur))
    assert len(found) == 4
    assert KDTree(found.centre_px).query(np.array(places)[:, :2])[0].max() < 0.5


def test_offset_gain_and_type_change_nothing(model):
    image = picture().image
    plain = Detector(model, Settings()).detect(image)
    for changed in (image + np.uint16(32768), image / 65535, image.astype(np.int32) - 2000, image.astype(">u2")):
        found = Detector(model, Settings()).detect(changed)
        assert len(found) == len(plain)
        assert KDTree(found.centre_px).query(plain.centre_px)[0].max() < 0.5


@pytest.mark.parametrize("kind", ["noise", "photons", "flat", "zero", "nan", "tiny"])
def test_an_empty_field_has_no_cells(model, kind):
    rng = np.random.default_rng(0)
    image = {
        "noise": rng.normal(500, 20, (400, 500)),
        "photons": rng.poisson(0.3, (400, 500)),
        "flat": np.full((64, 64), 4095, np.uint16),
        "zero": np.zeros((64, 64), np.uint8),
        "nan": np.full((64, 64), np.nan),
        "tiny": np.ones((1, 3)),
    }[kind]
    assert len(Detector(model, Settings()).detect(image)) == 0
    assert len(Detector(model, Settings(diameter_px=22)).detect(image)) == 0


def test_a_few_nuclei_in_a_wide_field_and_nothing_else(model):
    shot = picture(Optics(debris_per_cell=0), shape=(1100, 1500), cells=4, clustering=0)
    assert len(shot.truth) >= 2
    assert f1(Detector(model, Settings()).detect(shot.image), shot) == 1


def test_counts_hold_when_the_signal_fades_to_a_fifth(model):
    detector = Detector(model, Settings())
    bright, faded = (detector.detect(picture(Optics(photons=photons)).image) for photons in (400, 80))
    assert len(faded) == pytest.approx(len(bright), abs=2)
    signal = [(found.intensity_sum - found.background_sum).sum() for found in (bright, faded)]
    assert signal[1] / signal[0] == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("blank", [0, np.nan])
def test_a_border_without_data_hides_no_cell(model, blank):
    shot = picture()
    image = np.pad(shot.image + 30_000.0, ((0, 60), (0, 90)), constant_values=blank)
    assert f1(Detector(model, Settings()).detect(image), shot) > 0.92


def test_saturated_nuclei_and_scattered_bad_pixels_hide_no_cell(model):
    shot = picture()
    clipped, spoilt = np.minimum(shot.image, 255).astype("u1"), shot.image.astype("f4")
    spoilt.reshape(-1)[::997] = np.resize([np.nan, np.inf, -np.inf], len(spoilt.reshape(-1)[::997]))
    assert (clipped[shot.labels > 0] == 255).mean() > 0.8
    assert min(f1(Detector(model, Settings()).detect(image), shot) for image in (clipped, spoilt)) > 0.9


@pytest.mark.parametrize("level", [0, 65535, np.nan])
def test_a_blank_or_blinded_frame_has_no_cells_and_the_next_is_unharmed(model, level):
    detector, image = Detector(model, Settings()), picture().image
    before = detector.detect(image)
    assert [len(detector.detect(np.full(image.shape, level))) for _ in range(4)] == [0] * 4
    assert len(detector.detect(image)) == len(before)


def test_the_diameter_comes_from_the_first_frame_with_cells(model):
    detector, shot = Detector(model, Settings()), picture(diameter_px=50)
    detector.detect(np.random.default_rng(0).normal(140, 7, shot.image.shape))
    assert detector.diameter_px is None
    assert f1(detector.detect(shot.image), shot, 50) > 0.88


def test_a_diameter_taken_from_debris_is_corrected(model):
    detector, shot = Detector(model, Settings()), picture(diameter_px=50, cells=20)
    detector.detect(100 + 500 * discs([(200, 200, 9)], shot.image.shape))
    assert detector.diameter_px < 15
    assert f1(detector.detect(shot.image), shot, 50) > 0.88


def test_tiles_and_bands_leave_no_seam(model, monkeypatch):
    image = picture(shape=(530, 700), cells=300).image
    whole = Detector(model, Settings(diameter_px=21)).detect(image)
    monkeypatch.setattr(model.device.cpu, "tile_px", 240)
    monkeypatch.setattr(pixel_operations, "WHOLE_PIXELS", 0)
    tiled = Detector(model, Settings(diameter_px=21)).detect(image)
    np.testing.assert_allclose(tiled.score, whole.score, atol=1e-4)
    np.testing.assert_allclose(tiled.centre_px, whole.centre_px, atol=0.05)


def test_suppression_keeps_what_only_a_suppressed_peak_overlapped():
    peaks = Peaks(np.array([[0, 0], [0, 3.0], [0, 6]]), np.tile(9 * np.eye(2), (3, 1, 1)), np.array([0.9, 0.8, 0.7]))
    assert suppress(peaks, 0.5).score.tolist() == [0.9, 0.7]


def test_a_diameter_that_would_exhaust_memory_is_refused(model):
    with pytest.raises(StreamtrackError, match="diameter"):
        Detector(model, Settings(diameter_px=4)).detect(np.zeros((5000, 5000), np.uint8))


def test_nuclei_that_turn_patchy_keep_their_size_and_haze_is_no_cell(model):
    detector, scene = Detector(model, Settings()), {"diameter_px": 40, "shape": (480, 480), "cells": 14}
    detector.detect(picture(**scene).image)
    patchy = picture(Optics(photons=40, texture=0.9, grain_diameters=0.2, debris_per_cell=0), **scene)
    assert min(f1(detector.detect(patchy.image), patchy, 40) for _ in range(6)) > 0.8
    assert detector.diameter_px == pytest.approx(40, rel=0.2)
    hazy = picture(Optics(haze=0.04, debris_per_cell=0), **scene)
    assert f1(detector.detect(hazy.image), hazy, 40) > 0.9


def test_a_micronucleus_is_left_out_and_a_sliver_at_the_edge_is_kept(model):
    places = [(60, 70, 24), (61, 200, 24), (200, 120, 24), (60, 91, 7), (150, -8, 24)]
    found = Detector(model, Settings()).detect(ndimage.gaussian_filter(1000.0 * (discs(places) > 0), 1))
    assert sorted(found.centre_px[:, 1]) == pytest.approx([1.5, 70, 120, 200], abs=1.5)


def test_speckled_cytoplasm_is_no_cell(model):
    shot = picture(Optics(debris_per_cell=0), diameter_px=34, cells=8, clustering=0)
    speckle = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shot.image.shape), 2)
    speckle = 70 * np.maximum(speckle / speckle.std(), 0) * (shot.labels == 0)
    assert f1(Detector(model, Settings()).detect(shot.image + speckle), shot, 34) > 0.9
