import itertools

import cv2
import numpy as np
import pytest

from streamtrack import Settings, Tracker
from streamtrack.detection.detector import Detector
from streamtrack.detection.loading import load_model
from streamtrack.detection.selection import Selector, Vote
from streamtrack.simulation.demos import DEMOS
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene
from tests.detection.test_detector import f1


@pytest.fixture(scope="module")
def movies():
    nuclei = pictures(Scene(seed=2, shape=(320, 384), cells=50, spacing_diameters=1.2))
    return {"nuclei": list(itertools.islice(nuclei, 20)), "cells": list(itertools.islice(DEMOS["tissue"](1), 20))}


def bubble(image):
    ring = cv2.circle(np.zeros(image.shape, "f4"), (150, 140), 70, 1, 14)
    return np.random.default_rng(0).poisson(140 + 900 * cv2.GaussianBlur(ring, (0, 0), 4))


FAULTS = {
    "blurred": lambda image: cv2.GaussianBlur(image, (0, 0), 16),
    "slightly blurred": lambda image: cv2.GaussianBlur(image, (0, 0), 5),
    "bubble": bubble,
    "dark": lambda image: np.random.default_rng(0).poisson(100, image.shape),
    "other channel": lambda image: image.max() - image,
    "other objective": lambda image: np.tile(cv2.resize(image, None, fx=0.4, fy=0.4), (3, 3))[: len(image)],
}


def followed(model, images):
    """The model and the diameter after each frame, and the last frame's cells."""
    detector = Detector(model, Settings())
    history = []
    for image in images:
        found = detector.detect(image)
        history.append((detector.model_name, detector.diameter_px))
    return history, found


@pytest.mark.parametrize("kind", ["nuclei", "cells"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_frame_changes_neither_the_model_nor_the_diameter(model, movies, kind, fault):
    images = [shot.image for shot in movies[kind][:18]]
    for bad in (4, 16):
        images[bad] = FAULTS[fault](images[bad])
    history, _ = followed(model, images)
    assert set(history[3:]) == {(kind, history[3][1])}


@pytest.mark.parametrize("kind", ["nuclei", "cells"])
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("bad_frames", [range(1), range(6), range(3, 14)], ids=str)
def test_a_bad_start_or_a_long_fault_is_forgotten(model, movies, kind, fault, bad_frames):
    shots = movies[kind][: bad_frames.stop + 5]
    images = [FAULTS[fault](shot.image) if t in bad_frames else shot.image for t, shot in enumerate(shots)]
    history, found = followed(model, images)
    ((_, clean_px),), _ = followed(model, images[-1:])
    assert history[-1] == (kind, pytest.approx(clean_px, rel=0.1))
    assert f1(found, shots[-1]) > 0.9


@pytest.mark.parametrize("fault", ["blurred", "slightly blurred", "bubble"])
def test_the_reported_diameter_is_right_once_good_frames_outnumber_a_bad_first_one(model, movies, fault):
    first, *others = (shot.image for shot in movies["nuclei"][:3])
    diameters_px = []
    for start in (first, FAULTS[fault](first)):
        tracker = Tracker(model=model)
        for image in (start, *others):
            tracker.step(image)
        diameters_px.append(tracker.linker.diameter_px)
    assert diameters_px[1] == pytest.approx(diameters_px[0], rel=0.06)


def test_cells_that_follow_a_bubble_are_found_at_once(model, movies):
    shot = movies["nuclei"][0]
    _, found = followed(model, [bubble(shot.image)] * 10 + [shot.image])
    assert f1(found, shot) > 0.9


def test_a_restored_detector_goes_on_exactly_as_the_first(model, movies):
    images = [bubble(movies["cells"][0].image)] + [shot.image for shot in movies["cells"][:4]]
    first = Detector(model, Settings())
    for image in images:
        second = Detector(model, Settings())
        second.restore(first.state())
        np.testing.assert_equal(second.detect(image).arrays(), first.detect(image).arrays())
        np.testing.assert_equal(second.state(), first.state())


def test_a_steady_movie_is_seldom_examined(movies):
    examined = []

    def examine(image, present):
        examined.append(image)
        return Vote(model=0, diameter_px=22, weight=1, unfamiliarity=0)

    selector = Selector()
    for shot in movies["nuclei"]:
        selector.see(shot.image, examine)
    assert len(examined) == 5


@pytest.mark.parametrize("demo", DEMOS)
def test_each_kind_of_cell_is_found_with_no_option(demo):
    shot = next(itertools.islice(DEMOS[demo](0), 12, None))
    tracker = Tracker(device="cpu")
    tracker.step(shot.image)
    assert f1(tracker.finish().committed, shot) > 0.85


def test_a_trained_model_follows_cells_that_are_a_little_smaller_than_its_own(movies):
    trained = load_model("nuclei", "cpu")
    trained.card = trained.card.model_copy(update={"usual_diameter_px": 25.5})
    history, _ = followed(trained, [movies["nuclei"][0].image])
    assert history[0][1] == pytest.approx(22, rel=0.07)


def test_a_model_given_by_name_is_kept_and_a_given_diameter_leaves_the_choice_open(model, movies):
    image = movies["cells"][0].image
    named = Detector(load_model("nuclei", "cpu"), Settings())
    sized = Detector(model, Settings(diameter_px=27))
    named.detect(image)
    sized.detect(image)
    assert named.model_name == "nuclei"
    assert (sized.model_name, sized.diameter_px) == ("cells", 27)
