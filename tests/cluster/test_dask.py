import contextlib
import json
import socket
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import zarr

from streamtrack import StreamtrackError, open_run, track
from streamtrack.api import open_session
from streamtrack.pipeline.heartbeat import read_progress
from streamtrack.pipeline.job import Job
from tests.scenes import assert_same_runs, discs, division_at, save_zarr, until

distributed = pytest.importorskip("distributed")
workers = pytest.importorskip("streamtrack.cluster.workers")
FRAMES = 14


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        yield client


class Plate:
    """Label movies that grow when told to."""

    def __init__(self, path):
        self.path, self._arrays = path, {}

    def grow(self, sites, frames):
        for site in sites:
            if site not in self._arrays:
                shapes = {"shape": (0, 300, 400), "chunks": (1, 300, 400)}
                self._arrays[site] = zarr.create_array(self.path / f"site{site}", dtype="u2", **shapes)
            array = self._arrays[site]
            for cells in division_at(site + 2, FRAMES)[array.shape[0] : frames]:
                array.append(discs(cells)[None])
        return self.path


@contextlib.contextmanager
def in_background(session):
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(session.run)
        try:
            yield
            running.result(120)
        finally:
            session.stop()
            running.result(120)


def a_worker(client):
    return psutil.Process(min(client.run(lambda: psutil.Process().pid).values()))


def told_once(run):
    ids = Counter(json.loads(line)["id"] for line in (run.path / "events.jsonl").read_text().splitlines())
    return ids == Counter(run.events(None).id)


def test_a_plate_on_a_cluster_equals_one_process_across_a_stop(cluster, movie, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the workers have another working folder
    for k in range(3):
        save_zarr(tmp_path / "plate.zarr" / f"site{k}", np.roll(movie[:9], 40 * k, 2))
    with open_session(Job.of("plate.zarr", "run"), scheduler=cluster.scheduler_address) as session:
        session.run(lambda update: update.frame == 4 and session.stop())
    assert open_run("run").frames().frame.max() == 4
    got = []
    run = track("plate.zarr", "run", on_event=got.append, scheduler=cluster.scheduler_address)
    assert_same_runs(run, track("plate.zarr", "alone", threads=1))
    assert sorted(event.id for event in got) == sorted(run.events(None).id)
    assert told_once(run)


@pytest.mark.parametrize("fate", ["killed", "frozen"])
def test_growing_positions_outlive_their_worker(fate, client, tmp_path, monkeypatch):
    """The frozen one is given up for dead, and then finishes tasks that have been submitted again."""
    plate = Plate(tmp_path / "plate.zarr")
    job = Job.of(None, tmp_path / "run", labels=plate.grow(range(4), 5), follow=True, frames=FRAMES)
    with open_session(job, scheduler=client) as session, in_background(session):
        victim = a_worker(client)
        until(lambda: session.progress.total("frames_done") == 4 * 5 and read_progress(open_run(job.run)).workers == 2)
        monkeypatch.setattr(workers, "SILENCE_S", 2 if fate == "frozen" else 120)
        victim.kill() if fate == "killed" else victim.suspend()
        try:
            plate.grow(range(5), 9)  # the fifth comes late
            until(lambda: session.progress.total("frames_done") == 5 * 9)
        finally:
            if fate == "frozen":
                monkeypatch.undo()
                victim.resume()
        until(lambda: session.progress.workers == 2)
        plate.grow(range(5), FRAMES)
    run = open_run(job.run)
    assert_same_runs(run, track(None, tmp_path / "alone", labels=plate.path))
    assert any("Its positions resume elsewhere" in warning for warning in run.warnings())
    assert told_once(run)


def test_a_scheduler_that_does_not_answer_is_named_and_no_run_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_S", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(StreamtrackError, match=f"No Dask scheduler answers at {address}"):
            track(tmp_path, tmp_path / "run", scheduler=address)
    assert not (tmp_path / "run").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that means another folder in each process")
def test_workers_that_cannot_see_the_source_say_so(client, tmp_path, monkeypatch):
    Plate(tmp_path / "plate.zarr").grow([0], 2)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StreamtrackError, match=r"The worker tcp://\S+ cannot see .*plate.zarr. Every worker must"):
        track(None, "run", labels="/proc/self/cwd/plate.zarr", scheduler=client)


def test_workers_with_another_version_are_refused(client, tmp_path):
    (folder := tmp_path / "site" / "streamtrack-0.0.1.dist-info").mkdir(parents=True)
    (folder / "METADATA").write_text("Metadata-Version: 2.1\nName: streamtrack\nVersion: 0.0.1\n")
    client.run(lambda path: sys.path.insert(0, path), str(folder.parent))
    try:
        with pytest.raises(StreamtrackError, match=r"the worker tcp://\S+ has 0.0.1. Install the same version"):
            track(None, tmp_path / "run", labels=Plate(tmp_path / "plate.zarr").grow([0], 2), scheduler=client)
    finally:
        client.run(lambda path: sys.path.remove(path), str(folder.parent))
