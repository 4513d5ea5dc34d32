"""The real program, in a process of its own."""

import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
import zarr

from streamtrack import StreamtrackError, open_run, track
from streamtrack.detection.device import gpu_count
from tests.scenes import COMMAND, assert_same_runs, save_tiffs, save_zarr, streamtrack, until

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


def start(*arguments):
    return subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def wait_for_frame(run, frame, process):
    def is_stored():
        try:
            return open_run(run).position().metadata().newest_frame >= frame
        except StreamtrackError:
            return False

    until(lambda: is_stored() or process.poll() is not None)


def test_the_demo_tracks_its_microscope_and_scores_itself(tmp_path):
    done = streamtrack("demo", "--frames", 30, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    f1, found, true = (
        float(n.replace(",", "")) for n in re.search(r"links +F1 (\S+) +(\S+) of (\S+)", done.stdout).groups()
    )
    assert f1 > 0.95 and found > 0.99 * true
    assert streamtrack("export", "demo-run", "--format", "csv", "-o", "t.csv", cwd=tmp_path).returncode == 0
    assert len((tmp_path / "t.csv").read_text().splitlines()) == len(open_run(tmp_path / "demo-run").table()) + 1


@posix_only
@pytest.mark.parametrize(("written", "number"), [(0, signal.SIGINT), (10, signal.SIGTERM)])
def test_ctrl_c_leaves_a_readable_run_that_resumes(written, number, movie, tmp_path):
    store, run = tmp_path / "m.zarr", tmp_path / "run"
    array = zarr.create_array(store, shape=movie.shape, chunks=(1, *movie.shape[1:]), dtype=movie.dtype)
    array[:written] = movie[:written]
    with start("track", store, "-o", run, "--follow") as process:
        assert b"device: " in process.stdout.readline()
        wait_for_frame(run, written - 1, process)
        process.send_signal(number)
        output = process.communicate(timeout=60)[0].decode()
    assert process.returncode == 130
    assert f"Stopped after {written} frames" in output
    assert "Traceback" not in output
    assert open_run(run).table().frame.nunique() == written
    array[written:] = movie[written:]
    assert_same_runs(track(store, run, follow=True, frames=len(movie)), track(store, tmp_path / "unbroken"))


@posix_only
def test_ctrl_c_in_the_middle_of_hard_solves(tmp_path):
    rng, labels = np.random.default_rng(0), np.zeros((40, 400, 400), np.uint16)
    for frame in labels:
        for label, (y, x) in enumerate(rng.integers(0, 394, (1500, 2)), 1):
            frame[y : y + 6, x : x + 6] = label
    with start("track", "--labels", save_zarr(tmp_path / "m.zarr", labels), "-o", tmp_path / "run") as process:
        wait_for_frame(tmp_path / "run", 3, process)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == 130
    assert 3 <= open_run(tmp_path / "run").table().frame.max() < 39


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "ascii"])
def test_a_log_in_a_legacy_code_page_gets_plain_lines(encoding, movie, tmp_path):
    folder = save_tiffs(tmp_path / "细胞 [red]", movie)
    done = streamtrack("track", folder, "-o", tmp_path / "结果", env=os.environ | {"PYTHONIOENCODING": encoding})
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.isascii()
    assert "\x1b" not in done.stdout
    assert re.search(r"device: C.*division 1 provisional.*24 frames committed", done.stdout, re.DOTALL)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("track nowhere -o run", "nowhere does not exist"),
        ("track -o run", "Give a SOURCE"),
        ("track notes.txt -o run", "notes.txt"),
        ("track broken -o run", "Cannot read frame 0"),
        ("track flat.zarr -o run", "needs the axes t, y and x"),
        ("track frames -o run --model notes.txt", "is not a streamtrack model"),
        ("track frames -o run --diameter -4", "diameter_px cannot be -4"),
        ("track frames -o run --settings notes.txt", "Cannot read the settings"),
        ("track frames -o run --device tpu", "There is no device"),
        ("track frames -o run --frames 0", "1 or more"),
        ("track frames -o notes.txt/run", "notes.txt"),
        ("track --labels frames -o run", "look like a picture"),
        ("export frames --format csv -o t.csv", "There is no run at frames"),
        pytest.param(
            "track frames -o run --device cuda",
            "CUDA was asked for",
            marks=pytest.mark.skipif(gpu_count() > 0, reason="this machine has a GPU"),
        ),
    ],
)
def test_bad_input_gets_one_line_and_a_failing_exit(arguments, words, movie, tmp_path):
    save_tiffs(tmp_path / "frames", movie[:2])
    save_zarr(tmp_path / "flat.zarr", movie[0])
    (tmp_path / "broken").mkdir()
    for name in ("notes.txt", "broken/t0.tif"):
        (tmp_path / name).write_text("some notes")
    done = streamtrack(*arguments.split(), cwd=tmp_path)
    assert done.returncode == 1
    assert words in done.stderr
    assert len(done.stderr.splitlines()) == 1


def test_a_url_in_place_of_a_path_is_quoted_without_its_password(tmp_path):
    done = streamtrack(
        "track", "--detections", "http://me:hunter2@127.0.0.1/t.csv?key=hunter3", "-o", "run", cwd=tmp_path
    )
    assert "127.0.0.1/t.csv does not exist" in done.stderr and "hunter" not in done.stderr
