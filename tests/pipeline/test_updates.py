"""`on_update` gets each frame's cells, and labels can be pushed."""

import threading

import numpy as np
import pytest

from streamtrack import Live, StreamtrackError, track
from tests.scenes import assert_same_runs, discs, division_at, save_zarr

LABELS = [discs(cells) for cells in division_at(4, 10)]
IMAGES = [(100 + 10 * t * (labels > 0)).astype("u2") for t, labels in enumerate(LABELS)]


def test_pushed_labels_give_what_stored_ones_give(tmp_path):
    with Live(tmp_path / "live") as live:
        buffer = np.empty_like(LABELS[0])
        for image, labels in zip(IMAGES, LABELS, strict=True):
            buffer[:] = labels
            live.push(image, labels=buffer)
    stored = save_zarr(tmp_path / "labels.zarr", LABELS)
    assert_same_runs(live.wait(), track(save_zarr(tmp_path / "m.zarr", IMAGES), tmp_path / "run", labels=stored))

    with Live(tmp_path / "alone") as live:
        for labels in LABELS:
            live.push(None, labels=labels)
    assert_same_runs(live.wait(), track(None, tmp_path / "bare", labels=stored))


@pytest.mark.parametrize("spoil", [lambda labels: labels[:50], lambda labels: labels / 7, lambda labels: "cells"])
@pytest.mark.parametrize("bad", [0, 6])
def test_bad_labels_cost_their_frame_alone(spoil, bad, tmp_path):
    with Live(tmp_path / "run") as live:
        for t, (image, labels) in enumerate(zip(IMAGES, LABELS, strict=True)):
            live.push(image, labels=spoil(labels) if t == bad else labels)
    assert live.wait().frames().missing.tolist() == [t == bad for t in range(10)]
    assert any("labels" in warning for warning in live.wait().warnings())


def test_labels_for_the_whole_run_are_refused_with_the_remedy(tmp_path):
    with pytest.raises(StreamtrackError, match=r"push\(image, labels="):
        Live(tmp_path / "run", labels=np.array(LABELS))


def test_on_update_gets_each_frames_cells_measurements_and_masks_and_holds_up_no_push(tmp_path):
    all_pushed, seen = threading.Event(), {}

    def on_update(update):
        all_pushed.wait()
        seen[update.frame] = update.cells, update.masks

    with Live(tmp_path / "run", on_update=on_update, channel="dna") as live:
        for image, labels in zip(IMAGES, LABELS, strict=True):
            live.push({"dna": image, "reporter": 2 * image}, labels=labels)
        all_pushed.set()
    assert list(seen) == list(range(10))
    for t, (cells, masks) in seen.items():
        assert cells.frame.tolist() == [t] * LABELS[t].max()
        np.testing.assert_allclose(cells.mean_reporter, 2 * (100 + 10 * t))
        np.testing.assert_array_equal(masks > 0, LABELS[t] > 0)
        assert masks[cells.y_px.round().astype(int), cells.x_px.round().astype(int)].tolist() == cells.track_id.tolist()


def test_an_on_update_that_fails_is_a_warning_and_one_may_stop_the_run(tmp_path):
    def on_update(update):
        if update.frame == 2:
            raise SystemExit("no laser")
        if update.frame == 9:
            live.stop()

    live = Live(tmp_path / "run", on_update=on_update)
    for labels in LABELS:
        live.push(None, labels=labels)
    run = live.wait()
    live.stop()
    assert (len(run.frames()), run.finished()) == (10, False)
    assert "raised SystemExit('no laser') on frame 2" in run.warnings()[0]
