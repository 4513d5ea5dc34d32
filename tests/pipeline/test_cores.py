import threading
import weakref
from types import SimpleNamespace

import cv2
import numpy as np
import psutil
import pytest

from streamtrack import StreamtrackError, open_run, track
from streamtrack.detection.model import Model
from streamtrack.pipeline import cores, crew, outpost, rounds, staffing
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.session import Session
from streamtrack.sources.polling import Following
from tests.scenes import assert_same_runs, discs, division_at, save_tiffs


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch):
    monkeypatch.setattr(cores, "usable_cores", lambda: 8)


@pytest.fixture
def plate(movie, tmp_path):
    for k in range(3):
        save_tiffs(tmp_path / f"Pos{k}", np.roll(movie[:8], 40 * k, 2))
    return tmp_path / "Pos*"


def test_threads_and_batches_change_nothing(plate, tmp_path, monkeypatch):
    alone, batches, detect_all = track(plate, tmp_path / "alone", threads=1), [], crew.detect_all
    monkeypatch.setattr(
        crew, "detect_all", lambda work: batches.append([f.position for _, f in work]) or detect_all(work)
    )
    for threads, batch in ((3, 5), (8, 2)):
        monkeypatch.setattr(Model, "batch", batch, raising=False)
        assert_same_runs(track(plate, tmp_path / f"run{threads}", threads=threads), alone)
    assert max(map(len, batches)) == 5
    assert ["Pos0", "Pos0", "Pos0", "Pos1"] in batches


def test_a_backlog_is_spread_over_processes_and_one_that_is_killed_loses_nothing(tmp_path, monkeypatch):
    for k in range(4):
        save_tiffs(tmp_path / f"Pos{k}", map(discs, division_at(k + 3, 40)))
    alone, killed = track(None, tmp_path / "alone", labels=tmp_path / "Pos*", threads=1), []
    monkeypatch.setattr(staffing, "WORTH_S", 0)
    monkeypatch.setattr(staffing, "LEAST_THREADS", 2)
    monkeypatch.setattr(staffing, "REVIEW_S", 0)

    def kill(update):
        if session.progress.workers and not killed:
            busy = next(envoy for envoy, tickets in session._roster.crews.items() if tickets)
            killed.append(psutil.Process(int(busy.worker.name.split()[-1])))
            killed[0].kill()

    with Session(Job(None, tmp_path / "run", tmp_path / "Pos*", threads=2)) as session:
        session.run(kill)
    assert killed
    assert not [child for child in psutil.Process().children() if "streamtrack.pipeline.process" in child.cmdline()]
    assert_same_runs(open_run(tmp_path / "run"), alone)
    assert any("Its positions resume elsewhere" in warning for warning in open_run(tmp_path / "run").warnings())


@pytest.mark.parametrize("on_cpu", [True, False])
def test_no_share_has_more_threads_than_allowed(on_cpu):
    for threads in range(1, 8):
        share = cores.Share.of(threads, on_cpu)
        assert share.stage_threads + share.network_threads - 1 == (threads if on_cpu else min(threads, 4))
    assert [cores.allowed_threads(*case) for case in ((None, False), (None, True), (6, True), (99, False))] == [
        8,
        4,
        6,
        8,
    ]


def test_one_thread_is_one_thread_and_the_libraries_get_theirs_back(plate, tmp_path):
    seen, before = set(), cv2.getNumThreads()

    def detector(image):
        seen.add((threading.current_thread().name, cv2.getNumThreads()))
        assert not {"read", "detect", "link"} & {thread.name for thread in threading.enumerate()}
        return np.zeros(image.shape, int)

    track(plate, tmp_path / "run", detector=detector, threads=1)
    assert (seen, cv2.getNumThreads()) == ({("crew", 1)}, before)
    with pytest.raises(StreamtrackError, match="--threads cannot be 0"):
        track(plate, tmp_path / "none", threads=0)


def test_large_frames_do_not_queue(plate, tmp_path, monkeypatch):
    monkeypatch.setattr(rounds, "MOST_BYTES", 1000)
    images, alive, size = [], [], rounds._bytes

    def weigh(frame):
        images.append(weakref.ref(frame.image))
        alive.append(sum(image() is not None for image in images))
        return size(frame)

    monkeypatch.setattr(rounds, "_bytes", weigh)
    assert track(plate, tmp_path / "run", threads=8).finished()
    assert (len(alive), max(alive) <= 2) == (24, True)


def test_a_sign_of_the_writer_reaches_every_worker_and_is_not_echoed():
    session, one, other = Following(heard_s=0), Following(heard_s=0), Following(heard_s=0)
    ends = [(outpost.Relay(session), outpost.Relay(own)) for own in (one, other)]

    def exchange():
        for near, far in ends:
            far.incoming(near.outgoing())
            near.incoming(far.outgoing())
        return session.heard_s, one.heard_s, other.heard_s

    one.hear()
    one.signed_off.add("plate")
    assert all(heard := exchange())
    assert (exchange(), exchange(), other.signed_off) == (heard, heard, {"plate"})


def test_a_position_that_kills_its_workers_fails_alone(tmp_path):
    class Doomed:
        """A worker within this process, which dies once it has tracked a frame of Pos1."""

        name, threads, dead = "doomed", 1, False

        def call(self, function, *arguments):
            if self.dead and function is outpost.exchange:
                raise ConnectionError("it ran out of memory")
            if news := function(*arguments):
                kept = [own for own in news.reports if not own.update or own.update.position != "Pos1"]
                self.dead = len(kept) < len(news.reports)
                news.reports[:] = kept
            return news

        def release(self):
            spare.append(Doomed())

    for k in range(3):
        save_tiffs(tmp_path / f"Pos{k}", map(discs, division_at(3, 5)))
    spare, job = [Doomed()], Job(None, tmp_path / "run", tmp_path / "Pos*")
    cluster = SimpleNamespace(new_workers=lambda: [spare.pop()] if spare else [])
    with Session(job, cluster=cluster) as session, pytest.raises(StreamtrackError, match="Pos1: 3 workers in a row"):
        session.run()
    assert [own.finished for own in session.progress.positions] == [True, False, True]
