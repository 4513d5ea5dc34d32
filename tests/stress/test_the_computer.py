"""What happens to the tracker's process, its disk and its terminal."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import pytest

from streamtrack import Settings, track
from streamtrack.pipeline import dispatch
from tests.scenes import streamtrack, until
from tests.stress.lab import Witness, ending, kill, tracker

posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX's signals, limits or terminals")


def test_kills_at_random_moments(store, unbroken, witness, rng, full):
    """Most come among the frames, and some while it starts, makes the run or finishes."""
    for _ in range(200 if full else 4):
        with tracker(store, "-o", witness.path) as process:
            if rng.random() < 0.15:
                time.sleep(rng.uniform(0, 1.5))
            else:
                before = sum(witness.frames())
                until(lambda: sum(witness.frames()) > before or process.poll() is not None)  # noqa: B023
                time.sleep(rng.exponential(0.03))
            kill(process)
        witness.look()
        if sum(witness.frames()) == len(unbroken.frames()):
            streamtrack("track", store, "-o", witness.path, check=True)
            witness.conclude(unbroken)
            shutil.rmtree(witness.path)
            witness = Witness(witness.path)
    track(store, witness.path)
    witness.conclude(unbroken)


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_signal_stops_it_in_good_order(name, plate, store, unbroken, witness, rng):
    with tracker(store, "-o", witness.path, "--follow") as process:
        witness.wait_for(rng.integers(1, plate.shape[1]))
        process.send_signal(getattr(signal, name))
        assert ending(process) == (130, "")
    witness.look()
    track(store, witness.path)
    witness.conclude(unbroken)


@posix
def test_a_full_disk(store, unbroken, witness, rng, full):
    """No file may grow past a limit, which is raised each time."""
    import resource

    for room in sorted(rng.uniform(0, 1, 12) ** 2 * 1e6) if full else (100, 300_000):
        with tracker(store, "-o", witness.path) as process:
            process.rlimit(resource.RLIMIT_FSIZE, (int(room), int(room)))
            code, complaint = ending(process)
        assert code == 1 and "disk" in complaint
        witness.look()
    assert sum(witness.frames())
    track(store, witness.path)
    witness.conclude(unbroken)


def test_two_trackers_on_one_run(store, unbroken, witness):
    arguments = store, "-o", witness.path, "--follow"
    with tracker(*arguments) as one, tracker(*arguments) as other:
        until(lambda: one.poll() is not None or other.poll() is not None)
        code, complaint = ending(one if one.poll() is not None else other)
        assert code == 1 and "Another tracker" in complaint
        witness.wait_for(len(unbroken.frames()))
    track(store, witness.path)
    witness.conclude(unbroken)


def test_a_closed_pipe(store, unbroken, witness):
    with tracker(store, "-o", witness.path, stdout=subprocess.PIPE) as process:
        process.stdout.close()
        assert ending(process) == (0, "")
    witness.conclude(unbroken)


@posix
def test_a_frozen_terminal(store, unbroken, witness):
    import termios

    screen, terminal = os.openpty()
    termios.tcflow(terminal, termios.TCOOFF)
    with tracker(store, "-o", witness.path, stdout=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        witness.wait_for(len(unbroken.frames()))
        until(witness.run.finished)
        termios.tcflow(terminal, termios.TCOON)
        os.close(terminal)
        with contextlib.suppress(OSError):
            while os.read(screen, 4096):
                pass
        assert ending(process) == (0, "")
    os.close(screen)
    witness.conclude(unbroken)


def test_a_handler_that_hangs(store, unbroken, witness, monkeypatch):
    monkeypatch.setattr(dispatch, "HANDLER_PATIENCE_S", 0.3)
    released, heard = threading.Event(), []

    def handler(event):
        released.wait()
        heard.append(event.id)

    assert "hangs" in track(store, witness.path, on_event=handler).warnings()[-1] + witness.run.warnings()[0]
    witness.conclude(unbroken)
    released.set()
    track(store, witness.path, on_event=handler)
    assert set(heard) == set(witness.run.events(None).id)


def test_a_solver_that_finds_nothing(witness, rng, tmp_path):
    """With no work allowed and a crowd that cannot be told apart, it has to fall back."""
    lines = [f"{t},{y:.1f},{x:.1f}" for t in range(14) for y, x in rng.uniform(0, 150, (60, 2))]
    (table := tmp_path / "crowd.csv").write_text("\n".join(["frame,y,x", *lines]))
    options = {"detections": table, "settings": Settings(diameter_px=20, solver_work=1e-12)}
    track(None, witness.path, lambda _: witness.look(), **options)
    witness.conclude(track(None, tmp_path / "again", **options))
    assert witness.run.frames().fallback.str.contains("greedily").any()
    assert "solver" in witness.run.events("warning").reason.tolist()
