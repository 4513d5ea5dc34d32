import json
import subprocess
import sys
import threading

import pytest

from streamtrack import Settings, open_run, track
from streamtrack.pipeline import dispatch
from tests.scenes import discs, division_at, random_detections, save_zarr

KILLED = """
import os, sys, streamtrack
labels, run, log, lives = sys.argv[1:]
lives = int(lives)
def handler(event):
    global lives
    if not (lives := lives - 1):
        os._exit(9)
    with open(log, "a") as file:
        print(event.id, file=file)
streamtrack.track(None, run, on_event=handler, detections=labels)
"""


@pytest.fixture
def labels(tmp_path):
    return save_zarr(tmp_path / "labels.zarr", [discs(frame) for frame in division_at(8)])


def stream(run):
    return [json.loads(line) for line in (run / "events.jsonl").read_text().splitlines()]


def test_handlers_the_stream_and_the_table_get_the_same_events(labels, tmp_path):
    got, settings = [], Settings(pixel_size_um=0.5, interval_min=5)
    run = track(None, tmp_path / "run", on_event=got.append, labels=labels, settings=settings)
    assert [json.loads(event.to_json()) for event in got] == stream(run.path)
    assert [event.id for event in got] == run.events(None).id.tolist()
    assert [(e.kind, e.status or e.reason) for e in got if 1 in (e.track_id, e.mother_id)] == [
        ("track_start", "first frame"),
        ("division", "provisional"),
        ("division", "confirmed"),
        ("track_end", "divided"),
    ]
    division = next(event for event in stream(run.path) if event["kind"] == "division")
    assert division.pop("confidence") > 0.5
    assert division == {
        **{"id": "0/division/1/provisional", "kind": "division", "status": "provisional", "position": "0"},
        **{"frame": 8, "at_frame": 8, "time_s": 2400, "event_id": 1, "mother_id": 1, "daughter_ids": [3, 4]},
        **{"x_px": 100, "y_px": 100, "x_um": 50, "y_um": 50},
    }
    track(None, run.path, on_event=got.append, labels=labels, settings=settings)
    assert len(got) == len(stream(run.path)) == len(run.events(None))


def test_a_handler_that_hangs_or_fails_holds_up_nothing(labels, tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "HANDLER_PATIENCE_S", 0.5)
    release, got, late = threading.Event(), [], []

    def hanging(event):
        release.wait()
        late.append(event.id)

    def failing(event):
        raise SystemExit("no laser")

    run = track(None, tmp_path / "run", on_event=[hanging, failing, got.append], labels=labels)
    assert (run.finished(), late) == (True, [])
    assert sum(event.kind == "division" for event in got) == 2
    assert "failing raised SystemExit('no laser')" in run.warnings()[0]
    assert "hanging hangs" in run.warnings()[-1]
    release.set()
    track(None, run.path, on_event=hanging, labels=labels)
    assert set(late) == set(run.events(None).id)


def test_across_kills_no_event_is_lost_and_a_repeat_keeps_its_id(tmp_path):
    lines = [f"{t},{x},{y},22" for t, found in enumerate(random_detections(2, 60)) for y, x in found.centre_px]
    (tmp_path / "d.csv").write_text("\n".join(["frame,x,y,diameter", *lines]))
    arguments = [sys.executable, "-c", KILLED, tmp_path / "d.csv", tmp_path / "run", tmp_path / "log"]
    assert [subprocess.run([*arguments, str(lives)]).returncode for lives in (5, 60, 90)] == [9] * 3
    with (tmp_path / "run" / "events.jsonl").open("a") as file:
        file.write('{"id": "0/cut sh')
    subprocess.run([*arguments, "-1"], check=True)
    unbroken = track(None, tmp_path / "unbroken", detections=tmp_path / "d.csv").events(None).id.tolist()
    assert len(unbroken) > 150
    assert open_run(tmp_path / "run").events(None).id.tolist() == unbroken
    assert list(dict.fromkeys((tmp_path / "log").read_text().split())) == unbroken
    assert list(dict.fromkeys(event["id"] for event in stream(tmp_path / "run"))) == unbroken


def test_a_handler_that_is_renamed_is_not_given_old_events_again(labels, tmp_path):
    before, after = [], []
    track(None, tmp_path / "run", on_event=before.append, labels=labels, frames=10)
    run = track(None, tmp_path / "run", on_event=lambda event: after.append(event), labels=labels)
    assert before and after and before + after == list(run.position().log().values())
