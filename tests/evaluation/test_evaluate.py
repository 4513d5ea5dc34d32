import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from ctc_metrics import evaluate_sequence

from streamtrack import Detections, Settings, StreamtrackError, track
from streamtrack.evaluation.evaluate import evaluate
from streamtrack.evaluation.outline_scores import DetectionTally, box_ellipses
from streamtrack.runs.export import export
from streamtrack.simulation.movie import Picture, Truth
from streamtrack.truth.ctc import read_ctc
from streamtrack.truth.label_image import LabelImage
from tests.scenes import discs, save_challenge, save_tiffs, streamtrack


def evaluated(run, sequence, margin=0):
    return evaluate(run.position().slices(masks=True), read_ctc(sequence), margin)


@pytest.fixture(scope="module")
def flawed(shots, tmp_path_factory):
    """A run with mistakes of every kind, and its truth."""
    folder = tmp_path_factory.mktemp("flawed")
    labels = [shot.labels.copy() for shot in shots]
    for t, frame in enumerate(labels):
        frame[(frame == 3) & (5 < t < 14)] = 0
        frame[(frame == 5) & (t == 17)] = 6
        frame[80:90, 2:12][frame[80:90, 2:12] == 0] = 999
    settings = Settings(method="paper", paper={"mitosis_decay": 8})
    return track(None, folder / "run", labels=save_tiffs(folder / "masks", labels), settings=settings), save_challenge(
        folder, shots
    )


@pytest.mark.parametrize("margin", [0, 15])
def test_scores_equal_py_ctcmetrics_on_the_exported_files(flawed, margin, tmp_path):
    run, sequence = flawed
    export(run, "ctc", tmp_path / "ctc", margin)
    theirs = evaluate_sequence(str(tmp_path / "ctc"), f"{sequence}_GT", threads=1)
    ours = evaluated(run, sequence, margin)
    assert 0.5 < ours.scores["TRA"] < 0.99
    for name in ("DET", "SEG", "TRA", "LNK", "AOGM", "CT", "MOTA", "IDF1"):
        assert ours.scores[name] == pytest.approx(theirs[name]), name
    assert ours.scores["division_F1"] == pytest.approx(theirs["BC(1)"])
    kinds = Counter(mistake.kind for mistake in ours.mistakes)
    listed = [
        kinds[k]
        for k in ("missed cell", "false cell", "merged cells", "wrong link", "missed division", "false division")
    ]
    assert listed == [theirs[k] for k in ("AOGM_FN", "AOGM_FP", "AOGM_NS", "AOGM_ED", "fn_div(1)", "fp_div(1)")]


def two_generations():
    """Track 1 divides in frame 5, and both daughters in frame 25: two whole cycles."""
    shots = []
    for t in range(34):
        cells = [(1, 0, 150, 200, 28)] if t < 5 else [(2, 1, 150, 184, 22), (3, 1, 150, 216, 22)]
        if t >= 25:
            cells = [(4 + k, 2 + k // 2, 138 + 24 * (k % 2), 184 + 32 * (k // 2), 17) for k in range(4)]
        ids, parents, y, x, _ = np.array(cells).T
        labels = np.append(0, ids)[discs([cell[2:] for cell in cells])]
        shots.append(Picture(labels.astype(np.uint16), labels, Truth(np.full(len(ids), t), ids, parents, np.c_[y, x])))
    return shots


def test_whole_cycles_need_both_divisions_and_mistakes_have_their_place(tmp_path):
    shots = two_generations()
    sequence, labels = save_challenge(tmp_path, shots), [shot.labels for shot in shots]
    perfect = evaluated(track(None, tmp_path / "a", labels=save_tiffs(tmp_path / "all", labels)), sequence)
    assert [perfect.scores[k] for k in ("TRA", "SEG", "division_F1", "whole_cycles", "AP50")] == [1] * 5
    assert perfect.mistakes == []
    assert 0.85 < perfect.scores["ellipse_SEG"] <= 1

    blind = evaluated(
        track(None, tmp_path / "b", labels=save_tiffs(tmp_path / "some", [m * (m != 7) for m in labels])), sequence
    )
    assert [blind.scores[k] for k in ("division_precision", "division_recall", "whole_cycles")] == [1, 2 / 3, 0.5]
    (missed,) = [m for m in blind.mistakes if m.kind == "missed division"]
    assert (missed.frame, missed.y_px, missed.x_px, missed.true_id) == (24, 150, 216, 3)


def test_average_precision_by_hand():
    truth = discs([(50, 50, 20), (50, 100, 20), (50, 150, 20)])
    found = Detections.from_ellipses([(50, 50), (200, 200), (51, 100), (50, 51)], 25 * np.eye(2), [0.9, 0.8, 0.7, 0.4])
    tally = DetectionTally()
    tally.add(found, box_ellipses(LabelImage.of(truth)), np.zeros(4, bool))
    assert tally.scores() == pytest.approx({"AP50": (1 + 2 / 3) / 3, "P50": 2 / 3, "R50": 2 / 3})


def test_a_run_without_cells_scores_zero_and_another_movie_is_refused(shots, tmp_path):
    sequence = save_challenge(tmp_path, shots[:3])
    blank = save_tiffs(tmp_path / "blank", [0 * shot.image for shot in shots[:3]])
    scores = evaluated(track(blank, tmp_path / "a"), sequence).scores
    assert scores["TRA"] == 0
    assert scores["AOGM"] > 10 * sum(len(shot.truth) for shot in shots[:3])  # every cell, and the links too
    with pytest.raises(StreamtrackError, match="The run has 2 frames, but the truth has 3"):
        evaluated(track(sequence, tmp_path / "b", frames=2), sequence)


def test_evaluate_and_tune_from_the_command_line(flawed, tmp_path):
    run, truth = flawed[0].path, f"{flawed[1]}_GT"
    scores = json.loads(streamtrack("evaluate", run, "--truth", truth, "--json", "--errors", tmp_path / "e.csv").stdout)
    assert scores == evaluated(*flawed).scores
    text = streamtrack("evaluate", run, "--truth", truth).stdout
    assert f"{scores['TRA']:.4f}" in text
    assert f"{len(pd.read_csv(tmp_path / 'e.csv'))} errors" in text

    options = ("--trials", 8, "--measure", "division_F1", "-o", tmp_path / "best.toml")
    report = streamtrack("tune", run, "--truth", truth, *options).stdout
    assert "paper.mitosis_decay" in report.partition("Influence")[2]
    best = Settings.from_toml(tmp_path / "best.toml")
    again = evaluated(track(None, tmp_path / "run", labels=run.parent / "masks", settings=best), flawed[1]).scores
    assert again["division_F1"] > scores["division_F1"]
    assert f"Best: division_F1 {again['division_F1']:.4f}" in report


def test_mistakes_name_the_runs_own_tracks_after_one_returns_from_the_margin(tmp_path):
    places = [30, 22, 14, 8, 14, 22, 30, 38]
    labels = [discs([(50, x, 12), (20, 70, 12)], (100, 100)) for x in places]
    run = track(None, tmp_path / "run", labels=save_tiffs(tmp_path / "masks", labels))
    shots = [
        Picture(frame, discs([(20, 70, 12)], (100, 100)), Truth(*np.array([[t], [1], [0]]), np.array([[20, 70]])))
        for t, frame in enumerate(labels)
    ]
    mistakes = evaluated(run, save_challenge(tmp_path, shots), margin=20).mistakes
    assert {mistake.frame for mistake in mistakes} >= {0, 7}
    assert {mistake.track_id for mistake in mistakes} == {run.table().query("y_px > 40").track_id.iloc[0]}
