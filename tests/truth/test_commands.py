"""Tracking, scoring, ranking and counting sequences, as users do it."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from typer.testing import CliRunner

from streamtrack import StreamtrackError, track
from streamtrack.cli.app import app
from streamtrack.runs.export import export
from streamtrack.training.datasets import read_data
from streamtrack.truth.cells import BOX, CLICK, ELLIPSE
from streamtrack.truth.ctmc_writer import write_ctmc
from tests.scenes import save_challenge, save_tiffs
from tests.truth.sequences import boxes, save_ctmc


def printed(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def reported(*arguments):
    return json.loads(printed(*arguments, "--json"))


@pytest.fixture(scope="module")
def run(shots, tmp_path_factory):
    folder = tmp_path_factory.mktemp("masked")
    return track(None, folder / "run", labels=save_tiffs(folder / "masks", [shot.labels for shot in shots]))


@pytest.mark.parametrize("kind", [BOX, ELLIPSE, CLICK])
def test_a_run_and_its_mot_file_are_scored_against_each_kind_of_annotation(run, shots, kind, tmp_path):
    truth = save_ctmc(tmp_path / "truth", shots, kind)
    export(run, "mot", tmp_path / "mot", 0)
    scores = reported("evaluate", run.path, "--truth", truth)
    assert min(scores["TRA"], scores["MOTA"], scores["IDF1"]) > 0.97
    assert scores["division_F1"] > 0.8
    assert reported("evaluate", tmp_path / "mot" / "0.txt", "--truth", truth) == scores
    assert reported("evaluate", tmp_path / "mot", "--truth", truth / "gt" / "gt.txt") == scores
    assert f"{scores['IDF1']:.4f}  identity" in printed("evaluate", run.path, "--truth", truth)


def test_a_run_serves_as_truth_for_scoring_and_tuning(run, shots, tmp_path):
    blind = track(None, tmp_path / "b", labels=save_tiffs(tmp_path / "m", [s.labels * (s.labels != 3) for s in shots]))
    assert reported("evaluate", run.path, "--truth", run.path)["TRA"] == 1
    scores = reported("evaluate", blind.path, "--truth", run.path)
    assert scores["FN"] == sum((shot.labels == 3).any() for shot in shots) > 0
    assert f"against {scores['TRA']:.4f}" in printed("tune", blind.path, "--truth", run.path, "--trials", 2)


def test_corrections_count_in_a_result_a_truth_and_training_data(shots, tmp_path):
    sequence = save_ctmc(tmp_path / "truth", shots[:8], ELLIPSE)
    run = track(sequence, tmp_path / "run", labels=save_tiffs(tmp_path / "m", [shot.labels for shot in shots[:8]]))
    before = reported("evaluate", run.path, "--truth", sequence)
    y, x = np.unravel_index(ndimage.distance_transform_edt(shots[2].labels == 0)[9:-9, 9:-9].argmax(), (174, 238))
    added = run.corrections().add(2, y + 9, x + 9, diameter_px=10)
    assert reported("evaluate", run.path, "--truth", sequence)["FP"] == before["FP"] + 1
    assert reported("evaluate", run.path, "--truth", sequence, "--original") == before
    assert reported("evaluate", run.path, "--truth", run.path, "--original")["FN"] == 1
    assert str(added) in printed("evaluate", run.path, "--truth", save_challenge(tmp_path, shots[:8]))
    assert read_data(run.path)[0].pictures[2].outlines[y + 9, x + 9] > 0


def test_a_mot_file_is_scored_against_a_challenge_sequence(run, shots, tmp_path):
    export(run, "mot", tmp_path / "mot", 0)
    assert reported("evaluate", tmp_path / "mot" / "0.txt", "--truth", save_challenge(tmp_path, shots))["TRA"] > 0.97


def test_a_sequence_is_tracked_from_its_images_under_their_own_frame_numbers(shots, tmp_path):
    sequence = save_ctmc(tmp_path / "set" / "HeLa-run01", shots, only=[4, 5, 6, 9])
    save_ctmc(tmp_path / "set" / "U2O-S-run03", shots[:3])
    alone, both = track(sequence, tmp_path / "a"), track(tmp_path / "set", tmp_path / "b")
    assert alone.frames().query("not missing")["frame"].tolist() == [4, 5, 6, 9]
    assert reported("evaluate", alone.path, "--truth", sequence)["IDF1"] > 0.8
    assert list(both.positions()) == ["HeLa-run01", "U2O-S-run03"]
    assert reported("evaluate", both.path, "--truth", sequence) == reported("evaluate", alone.path, "--truth", sequence)
    assert reported("evaluate", both.path, "--truth", tmp_path / "set")["overall"][0]["missing"] == 0
    shutil.rmtree(sequence / "img1")
    with pytest.raises(StreamtrackError, match="use detections="):
        track(sequence, tmp_path / "c")


def test_overlapping_boxes_are_tracked_with_the_size_and_length_of_their_sequence(tmp_path):
    rows = [(t, k, *box) for t in range(30) for k, box in ((1, (60, 50)), (2, (50 + t, 20)), (3, (150, 20)))]
    write_ctmc(boxes(rows, length=40), tmp_path / "s")
    (tmp_path / "s" / "det").mkdir()
    table = np.loadtxt(tmp_path / "s/gt/gt.txt", delimiter=",")
    table[:, 1] = -1
    # Two oddities of CTMC's own files: a box before the first frame, and one with its sides swapped.
    table[-1, [2, 4]] = table[-1, 2] + table[-1, 4], -table[-1, 4]
    np.savetxt(tmp_path / "s/det/det.txt", [*table[::-1], (0, *table[0, 1:])], "%g", ",")
    run = track(None, tmp_path / "run", detections=tmp_path / "s/det/det.txt")
    assert (run.position().metadata().shape, len(run.frames())) == ((40, 200), 40)
    assert any("before the table's first frame" in warning for warning in run.warnings())
    assert reported("evaluate", run.path, "--truth", tmp_path / "s")["TRA"] == 1


def test_trackers_are_ranked_by_the_mean_of_the_lines_and_a_missing_result_does_not_help(tmp_path):
    cell = [(t, 1, 50) for t in range(4)]
    half, wild = cell[:2], [(t, k, 60 * k) for t in range(4) for k in (2, 3)]
    names = "A-10-run01", "A-10-run02a", "OK-run01"
    for name in names:
        write_ctmc(boxes(cell), tmp_path / "truth" / name)
    for tracker, results in {"fair": (cell, half, cell), "wild": (cell, cell, wild), "lazy": (cell, cell)}.items():
        (tmp_path / "all" / tracker).mkdir(parents=True)
        for name, rows in zip(names, results, strict=False):
            write_ctmc(boxes(rows), tmp_path / "draft")
            (tmp_path / "draft/gt/gt.txt").rename(tmp_path / "all" / tracker / f"{name}.txt")
    ranking = reported("evaluate", tmp_path / "all", "--truth", tmp_path / "truth", "--measure", "MOTA")
    overall = [(entry["rank"], entry["tracker"], entry["MOTA"], entry["missing"]) for entry in ranking["overall"]]
    assert overall == [(1, "fair", (0.75 + 1) / 2, 0), (2, "lazy", (1 - 2) / 2, 1), (2, "wild", (1 - 2) / 2, 0)]
    assert [entry["tracker"] for entry in ranking["cell_lines"]["A-10"]] == ["lazy", "wild", "fair"]
    assert ranking["sequences"]["OK-run01"][1]["TRA"] == 0
    text = printed("evaluate", tmp_path / "all/fair", tmp_path / "all/lazy", "--truth", tmp_path / "truth")
    assert text.count("1 result missing") == 3
    with pytest.raises(StreamtrackError, match="holds no result"):
        printed("evaluate", tmp_path / "draft" / "TRA", "--truth", tmp_path / "truth")


def test_every_layout_of_one_movie_has_the_same_statistics(run, shots, tmp_path):
    save_ctmc(tmp_path / "sim-run01", shots)
    save_challenge(tmp_path / "challenge", shots)
    counted = reported("stats", tmp_path, run.path)
    assert list(counted["cell_lines"]) == ["challenge", "sim", "run"]
    cells = sum(len(np.unique(shot.labels)) - 1 for shot in shots)
    sizes = [(entry["frames"], entry["boxes"]) for entry in counted["sequences"].values()]
    assert sizes == [(24, cells), (24, cells), (24, len(run.table()))]
    assert counted["cell_lines"]["run"]["tracks"] == len(run.tracks())
    assert counted["cell_lines"]["sim"]["divisions"] == counted["cell_lines"]["challenge"]["divisions"] > 0
    assert printed("stats", tmp_path).splitlines()[-1].split()[:2] == ["Overall", "2"]


def test_the_statistics_of_ctmcs_training_half():
    folder = Path(os.environ.get("STREAMTRACK_DATA", "-")) / "CTMC-v1"
    if not folder.is_dir():
        pytest.skip("STREAMTRACK_DATA does not hold CTMC-v1")
    counted = reported("stats", folder)
    assert [counted["overall"][k] for k in ("sequences", "frames", "tracks", "divisions")] == [47, 80_389, 1605, 244]
    assert len(counted["cell_lines"]) == 14


def test_frames_that_are_left_out_are_counted_and_a_lasting_error_is_one_line(tmp_path):
    rows = [(t, k, 50 * k) for t in range(8) for k in (1, 2)]
    write_ctmc(boxes(rows[::2], unfinished=np.array([4, 5])), truth := tmp_path / "notes")
    write_ctmc(boxes(rows), result := tmp_path / "result")
    scoring, words = ["evaluate", result, "--truth", truth], "6 of its 8 frames can be used. Left out as unfinished: 2"
    for command in (scoring, [*scoring, result], ["stats", truth]):
        assert words in CliRunner().invoke(app, list(map(str, command))).stderr
    scores, counts = reported(*scoring), reported("stats", truth)["overall"]
    assert (scores["scored_frames"], scores["unfinished_frames"]) == (6, 2)
    assert (counts["frames"], counts["unfinished_frames"], counts["video_s"]) == (6, 2, None)
    assert [line.split()[0] for line in printed(*scoring).splitlines() if "  false cell" in line] == ["0-3", "6-7"]
