"""Every position gets a grade that needs no ground truth, and the grade shows wherever the user looks."""

import contextlib
import json
import re
import shutil
import sqlite3
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from streamtrack import Detections, Linker, StreamtrackError, open_run, track
from streamtrack.cli.app import app
from streamtrack.detection.overlooked import overlooked_share
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.session import Session
from streamtrack.runs.grading.grader import Grader
from streamtrack.runs.quality import quality_of
from tests.scenes import cells, discs, save_tiffs, save_zarr

GRID = [(y, x, 20) for y in range(50, 260, 50) for x in range(50, 360, 50)]


def steady(length):
    return [GRID] * length


def flickering(length, seed=0):
    rng = np.random.default_rng(seed)
    return [[cell for cell in GRID if rng.random() > 0.3] for _ in range(length)]


def scattered(length):
    rng = np.random.default_rng(0)
    return [[(*rng.uniform((20, 20), (280, 380)), rng.uniform(6, 24)) for _ in range(30)] for _ in range(length)]


def graded(frames, **seen):
    linker = Linker()
    grader = Grader(has_own_cells=True)
    for frame in frames:
        found = frame if isinstance(frame, Detections) else cells(frame)
        update = linker.step(found)
        grader.see(found, **seen)
        grader.commit(update.committed, update.dropped)
    update = linker.finish()
    grader.commit(update.committed, update.dropped)
    return grader


def said(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def grade_events(run):
    return [(event.frame, event.reason) for event in run.position().log("quality").values()]


@pytest.mark.parametrize(
    ("frames", "words"),
    [
        (flickering(12), "flicker"),
        (scattered(12), "mid-field|flicker|unsure"),
        ([[]] * 12, "No cell was found"),
        (steady(10) + [GRID[:3]] * 12 + steady(10), "most or all cells are not found"),
        ([GRID[: 4 + t] for t in range(30)], "grows by .* without divisions"),
        ([[(y, x, 14 + 8 * (t % 2)) for y, x, _ in GRID] for t in range(12)], "jump in size"),
    ],
)
def test_each_kind_of_trouble_is_named(frames, words):
    quality = graded(frames).judge()
    assert quality.grade != "good"
    assert re.search(words, quality.reason)


def test_cells_that_cross_the_edge_are_no_trouble():
    frames = [[(y, (x + 6 * t) % 400, 20) for y, x, _ in GRID] for t in range(25)]
    assert graded(frames).judge().grade == "good"


def test_low_scores_count_only_for_a_streamtrack_model():
    frames = [replace(cells(GRID), score=np.full(len(GRID), 0.6))] * 10
    assert graded(frames).judge().grade == "good"
    assert "unsure of its cells" in graded(frames, unfamiliarity=0.2).judge().reason
    assert "unlike" in graded(steady(10), unfamiliarity=0.9).judge().reason


def test_a_late_decline_shows_in_a_long_run_and_the_state_stays_small():
    long = graded(steady(150) + flickering(20))
    assert long.judge().grade != "good"
    assert "latest frames" in long.judge().reason
    sizes = [sum(array.nbytes for array in grader.state().values()) for grader in (long, graded(steady(3)))]
    assert sizes[0] <= sizes[1]


@pytest.mark.parametrize("brightness", [1.0, 0.4])
def test_cells_that_are_missed_in_every_frame_show_in_the_picture(brightness):
    labels = discs(GRID)
    is_found = labels <= len(GRID) // 2
    noise = np.random.default_rng(0).normal(0, 0.02, labels.shape)
    image = (labels > 0) * np.where(is_found, 1.0, brightness) + noise
    assert overlooked_share(image, Detections.from_labels(labels)) < 0.02
    assert overlooked_share(image, Detections.from_labels(labels * is_found)) == pytest.approx(0.5, abs=0.15)


def test_the_grade_comes_early_changes_with_the_movie_and_resumes(tmp_path):
    masks = save_tiffs(tmp_path / "masks", map(discs, steady(12) + flickering(24)))
    whole = track(None, tmp_path / "whole", labels=masks)
    events = grade_events(whole)
    assert events[0][0] < 10
    assert [events[0][1], events[-1][1]] == ["good", "poor"]
    with Session(Job.of(None, tmp_path / "parts", labels=masks)) as session:
        session.run(lambda update: session.stop() if update.frame == 20 else None)
    assert not open_run(tmp_path / "parts").finished()
    parts = track(None, tmp_path / "parts", labels=masks)
    assert grade_events(parts) == events
    assert quality_of(parts.position()) == quality_of(whole.position())


def test_a_run_without_a_stored_grade_is_graded_from_its_rows(tmp_path):
    run = track(None, tmp_path / "run", labels=save_tiffs(tmp_path / "masks", map(discs, flickering(12))))
    shutil.copytree(run.path, tmp_path / "old")
    with contextlib.closing(sqlite3.connect(tmp_path / "old" / "position-0.sqlite")) as db, db:
        assert db.execute("DELETE FROM facts WHERE name = 'quality'").rowcount
    assert quality_of(open_run(tmp_path / "old").position()) == quality_of(run.position())


def test_each_position_shows_its_grade_in_the_closing_lines_and_status(tmp_path, caplog):
    for name, frames in {"Pos1": steady(9), "Pos2": flickering(9)}.items():
        save_tiffs(tmp_path / name, map(discs, frames))
    run = tmp_path / "run"
    closing = said("track", "--labels", tmp_path / "Pos*", "-o", run)
    assert "Grades: 1 good, 1 poor.\nPos2 is poor. " in closing
    assert open_run(run).quality().grade.tolist() == ["good", "poor"]
    assert "Check that your masks" in closing
    assert "Grade: poor" in said("status", run)
    assert [one["grade"] for one in json.loads(said("status", run, "--json"))["positions"]] == ["good", "poor"]
    track(None, run, labels=tmp_path / "Pos*")
    assert "Position Pos2 is graded poor" in caplog.text


def test_the_right_model_is_good_and_a_wrong_diameter_is_not(movie, tmp_path):
    store = save_zarr(tmp_path / "m.zarr", movie[:10])
    assert "Model: nuclei.\nGrade: good." in said("track", store, "-o", tmp_path / "right")
    assert open_run(tmp_path / "right").position().metadata().model_name == "nuclei"
    wrong = said("track", store, "-o", tmp_path / "wrong", "--model", "cells", "--diameter", 150)
    assert "Model: cells.\nGrade: poor." in wrong
    with pytest.raises(StreamtrackError, match="model name was cells"):
        said("track", store, "-o", tmp_path / "wrong", "--model", "nuclei", "--diameter", 150)
