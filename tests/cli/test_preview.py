import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from streamtrack import StreamtrackError
from streamtrack.cli.actions.preview import OUTLINE_RGB
from streamtrack.cli.app import app
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.sampling import sample
from tests.scenes import discs, division_at, save_tiffs, save_zarr


def preview(*arguments):
    return CliRunner().invoke(app, ["preview", *map(str, arguments)], catch_exceptions=False).stdout


def outlined_thirds(picture):
    pixels = cv2.imread(str(picture))[..., ::-1].astype(int)
    is_outline = np.abs(pixels - OUTLINE_RGB).sum(axis=2) < 60
    return [third.any() for third in np.array_split(is_outline, 3, axis=1)]


def test_it_outlines_three_frames_and_names_model_diameter_and_grade(movie, tmp_path):
    store = save_zarr(tmp_path / "m.zarr", movie)
    words = preview(store, "-o", tmp_path / "a.png")
    assert "Model: nuclei. Diameter: 2" in words
    assert "Grade: good." in words
    assert outlined_thirds(tmp_path / "a.png") == [True] * 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.png", "m.zarr"]
    for name, problem in (("a.png", "already exists"), ("a.txt", "ends in one of")):
        with pytest.raises(StreamtrackError, match=problem):
            preview(store, "-o", tmp_path / name)


def test_an_empty_movie_is_poor(tmp_path):
    noise = np.random.default_rng(0).poisson(100, (3, 64, 64)).astype(np.uint16)
    assert "Grade: poor. No cell was found." in preview(save_zarr(tmp_path / "m.zarr", noise), "-o", tmp_path / "a.png")
    assert outlined_thirds(tmp_path / "a.png") == [False] * 3


@pytest.mark.parametrize(("length", "shown"), [(1, [0]), (2, [0, 1]), (9, [0, 4, 8]), (60, [0, 29, 59])])
def test_it_detects_few_frames_however_long_the_movie(tmp_path, length, shown):
    calls = []
    folder = save_tiffs(tmp_path / "images", map(discs, division_at(3, length)))
    result = sample(Job.of(folder, tmp_path / "a.png", detector=lambda image: calls.append(1) or image))
    assert [frame.detected.index for frame in result.shown] == shown
    assert len(calls) == min(length, 18)


def test_it_shows_a_volume_of_the_chosen_position_with_a_detector_from_a_file(tmp_path):
    volumes = np.zeros((3, 6, 300, 400), np.uint16)
    volumes[:, 2:5] = discs(division_at(9)[0])
    for name in ("Pos1", "Pos2"):
        save_tiffs(tmp_path / name, volumes)
    (tmp_path / "mine.py").write_text("def segment(image):\n    return image\n")
    options = ["--detector", f"{tmp_path}/mine.py:segment", "--position", "Pos2", "--axes", "tzyx", "--z", "3d"]
    words = preview(tmp_path / "Pos*", "-o", tmp_path / "a.png", *options)
    assert "Model: mine.py:segment." in words
    assert "Position Pos2, one of 2" in words
    assert outlined_thirds(tmp_path / "a.png") == [True] * 3
