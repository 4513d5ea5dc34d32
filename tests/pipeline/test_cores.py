"""Threads, GPUs' batches and processes change no result, and keep to their limits."""

import collections
import pickle
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import Future
from contextlib import nullcontext
from types import SimpleNamespace

import cv2
import numpy as np
import psutil
import pytest

from streamtrack import Frame, StreamtrackError, Tracker, open_run, track
from streamtrack.detection.model import Model
from streamtrack.pipeline import cores, executors, prefetch, scheduler
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.session import Session
from streamtrack.pipeline.tasks import advance_elsewhere
from streamtrack.pipeline.worker import open_worker
from tests.scenes import assert_same_runs, discs, division_at, save_tiffs, until


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch):
    monkeypatch.setattr(cores, "usable_cores", lambda: 8)


@pytest.fixture
def plate(movie, tmp_path):
    for k in range(3):
        save_tiffs(tmp_path / f"Pos{k}", np.roll(movie[:6], 40 * k, 2))
    return tmp_path / "Pos*"


@pytest.fixture
def masks(tmp_path):
    for k in range(3):
        save_tiffs(tmp_path / f"Pos{k}", map(discs, division_at(k + 3, 14)))
    return tmp_path / "Pos*"


class Amnesiac:
    """A worker that keeps nothing from one task to the next, and gets and gives only what pickles."""

    name, capacity, is_remote = "amnesiac", 1, True

    def __init__(self, setup, is_lethal=lambda task: False):
        self.setup, self.is_lethal, self.loss = setup, is_lethal, None

    def submit(self, task, on_result):
        future = Future()
        results = advance_elsewhere(pickle.loads(pickle.dumps(task)), open_worker(self.setup, self.name))
        if self.is_lethal(task):
            self.loss = "it ran out of memory"
        future.set_result(pickle.loads(pickle.dumps(results)))
        return future

    def close(self):
        pass


def amnesiacs(**options):
    """A cluster of one such worker, which is replaced when it is lost."""

    def open_cluster(setup):
        workers = [Amnesiac(setup, **options)]

        def present(backlog):
            workers[0] = Amnesiac(setup, **options) if workers[0].loss else workers[0]
            return workers

        return nullcontext(SimpleNamespace(executors=present))

    return open_cluster


def test_threads_and_batches_change_nothing(plate, tmp_path, monkeypatch):
    alone = track(plate, tmp_path / "alone", threads=1)
    for threads, batch in ((3, 5), (8, 1)):
        monkeypatch.setattr(Model, "batch", batch, raising=False)
        assert_same_runs(track(plate, tmp_path / f"run{threads}", threads=threads), alone)


def test_the_next_frame_is_read_and_detected_while_one_is_linked(plate, tmp_path, monkeypatch):
    read, detected, link, checksums = [], [], Tracker.link, Frame.checksums
    monkeypatch.setattr(Frame, "checksums", lambda frame: read.append(frame.index) or checksums(frame))

    def slow_link(tracker, frame):
        if frame.index == 2:
            until(lambda: len(read) >= 5 and len(detected) >= 4)
        return link(tracker, frame)

    def detector(image):
        detected.append(until(lambda: len(read) >= min(len(detected) + 2, 6)))
        return np.zeros(image.shape, int)

    monkeypatch.setattr(Tracker, "link", slow_link)
    assert track(plate, tmp_path / "run", positions="Pos0", detector=detector, threads=4).finished()


@pytest.mark.parametrize("follow", [False, True])
@pytest.mark.parametrize("task_frames", [1, 4])
def test_a_task_needs_nothing_but_its_checkpoint(follow, task_frames, masks, tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "MOST_TASK_FRAMES", task_frames)
    job = Job.of(None, tmp_path / "run", labels=masks, positions=["Pos0", "Pos1"], follow=follow, frames=12)
    with Session(job, open_cluster=amnesiacs()) as session:
        session.run()
    alone = track(None, tmp_path / "alone", labels=masks, positions=["Pos0", "Pos1"], frames=12)
    assert_same_runs(open_run(job.run), alone)
    assert open_run(job.run).quality().equals(alone.quality())


@pytest.mark.parametrize("follow", [False, True])
def test_a_lost_task_is_submitted_again_and_a_position_that_kills_its_workers_fails_alone(follow, masks, tmp_path):
    tries = collections.Counter()

    def is_lethal(task):
        tries[task.position] += 1
        return task.position == "Pos1" or tries[task.position] == 2

    job = Job.of(None, tmp_path / "run", labels=masks, follow=follow, frames=14)
    with (
        Session(job, open_cluster=amnesiacs(is_lethal=is_lethal)) as session,
        pytest.raises(StreamtrackError, match="Pos1: 3 workers in a row"),
    ):
        session.run()
    assert [position.finished for position in session.progress.positions] == [True, False, True]
    alone = track(None, tmp_path / "alone", labels=masks, positions="Pos2")
    assert open_run(job.run, "Pos2").table().equals(alone.table())


def test_a_backlog_is_spread_over_processes_and_one_that_is_killed_loses_nothing(tmp_path, monkeypatch):
    for k in range(3):
        save_tiffs(tmp_path / f"Pos{k}", map(discs, division_at(k + 3, 30)))
    alone, killed = track(None, tmp_path / "alone", labels=tmp_path / "Pos*", threads=1), []
    monkeypatch.setattr(executors, "WORTH_S", 0)
    monkeypatch.setattr(executors, "LEAST_THREADS", 2)
    monkeypatch.setattr(executors, "REVIEW_S", 0)
    monkeypatch.setattr(scheduler, "MOST_TASK_FRAMES", 4)

    def kill(update):
        if session.progress.workers and not killed:
            killed.append(worker_processes(psutil.Process())[0])
            killed[0].kill()

    with Session(Job(None, tmp_path / "run", tmp_path / "Pos*", threads=2)) as session:
        session.run(kill)
    assert killed
    assert not worker_processes(psutil.Process())
    assert_same_runs(open_run(tmp_path / "run"), alone)
    assert any("Its positions resume elsewhere" in warning for warning in open_run(tmp_path / "run").warnings())


def worker_processes(parent):
    return [child for child in parent.children() if "streamtrack.pipeline.processes" in child.cmdline()]


def test_a_worker_process_ends_when_the_command_is_killed(tmp_path):
    program = """
import sys, pathlib
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.processes import ProcessExecutor
from streamtrack.pipeline.worker import WorkerSetup
worker = ProcessExecutor(WorkerSetup(Job(None, pathlib.Path("run")), 1, None, None, False))
print(worker.name.split()[-1], flush=True)
sys.stdin.read()
"""
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as command:
        worker = psutil.Process(int(command.stdout.readline()))
        command.kill()

    def has_ended():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(has_ended)


@pytest.mark.parametrize("on_cpu", [True, False])
def test_no_budget_has_more_threads_than_allowed(on_cpu):
    for threads in range(1, 8):
        budget = cores.ThreadBudget.of(threads, on_cpu)
        assert budget.stage_threads + budget.network_threads - 1 == (threads if on_cpu else min(threads, 4))
    cases = ((None, False), (None, True), (6, True), (99, False))
    assert [cores.allowed_threads(*case) for case in cases] == [8, 4, 6, 8]


def test_one_thread_is_one_thread_and_the_libraries_get_theirs_back(plate, tmp_path, monkeypatch):
    at_work, seen, before = [], set(), cv2.getNumThreads()

    def watched(function):
        def stage(*arguments):
            at_work.append(function)
            time.sleep(0.002)
            seen.add((len(at_work), cv2.getNumThreads()))
            at_work.remove(function)
            return function(*arguments)

        return stage

    monkeypatch.setattr(Frame, "checksums", watched(Frame.checksums))
    monkeypatch.setattr(Tracker, "link", watched(Tracker.link))
    track(plate, tmp_path / "run", detector=watched(lambda image: np.zeros(image.shape, int)), threads=1)
    assert (seen, cv2.getNumThreads()) == ({(1, 1)}, before)
    with pytest.raises(StreamtrackError, match="threads= cannot be 0"):
        track(plate, tmp_path / "none", threads=0)


def test_a_users_detector_is_always_called_from_the_same_thread(plate, tmp_path):
    threads = set()

    def detector(image):
        threads.add(threading.current_thread())
        return np.zeros(image.shape, int)

    track(plate, tmp_path / "run", detector=detector, threads=8)
    assert len(threads) == 1


def test_large_frames_do_not_queue(masks, tmp_path, monkeypatch):
    monkeypatch.setattr(prefetch, "MOST_BYTES", 1000)
    images, alive, size = [], [], prefetch._size_in_bytes

    def weigh(item):
        if hasattr(item, "frame"):
            images.append(weakref.ref(item.frame.labels))
            alive.append(sum(image() is not None for image in images))
        return size(item)

    monkeypatch.setattr(prefetch, "_size_in_bytes", weigh)
    assert track(None, tmp_path / "run", labels=masks, threads=8).finished()
    assert (len(alive), max(alive) <= 2) == (42, True)
