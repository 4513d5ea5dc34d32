"""A simulated experiment, the tracker as a process beside it, and a witness to all that the tracker commits."""

import contextlib
import itertools
import json
import subprocess

import numpy as np
import pandas as pd
import psutil
import zarr
from pandas.testing import assert_frame_equal

from streamtrack import StreamtrackError, open_run
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene
from tests.scenes import COMMAND, assert_same_runs, spans, until


def culture(seed, frames, shape=(128, 160), cells=7):
    scene = Scene(seed, shape, cells, capacity=2 * cells, cycle_min=300, spacing_diameters=1.3)
    return np.stack([shot.image for shot in itertools.islice(pictures(scene), frames)])


def empty_store(path, plate):
    """Allocated in advance, with the axes position, time, y and x."""
    chunks = (1, 1, *plate.shape[2:])
    return zarr.create_array(path, shape=plate.shape, chunks=chunks, dtype=plate.dtype, dimension_names=list("ptyx"))


def chunk(store, position, t):
    return store / "c" / str(position) / str(t) / "0" / "0"


@contextlib.contextmanager
def tracker(*arguments, **options):
    """Nothing that it started may outlive it."""
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True} | options
    with psutil.Popen([*COMMAND, "track", *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            kill(process)


def kill(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        children = process.children(recursive=True)
        process.kill()
        process.wait()
        until(lambda: not any(map(_is_alive, children)))


def _is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def ending(process):
    """Its exit code and its complaint, which is never a traceback."""
    complaint = process.stderr.read()
    assert "Traceback" not in complaint, complaint
    return process.wait(), complaint


class Witness:
    def __init__(self, path):
        self.path, self._rows, self._events = path, None, None

    @property
    def run(self):
        return open_run(self.path)

    def frames(self):
        """How many each position has, or nothing before there is a run."""
        with contextlib.suppress(StreamtrackError):
            return [position.metadata().frame_count for position in self.run.positions().values()]
        return []

    def wait_for(self, frames):
        until(lambda: sum(self.frames()) >= frames)

    def look(self):
        """All that was committed or logged at the last look is still there as it was, and each event is there once."""
        if not sum(self.frames()):
            return
        rows, events = self.run.table().query("committed"), self.run.events(None)
        assert events.id.is_unique
        for now, before, keys in (
            (rows, self._rows, ["position", "frame", "track_id"]),
            (events, self._events, ["id"]),
        ):
            if before is not None and len(before):
                assert_frame_equal(
                    before[keys].merge(now),
                    before.reset_index(drop=True)[_first(keys, before)],
                    check_dtype=False,
                    check_exact=True,
                )
        self._rows, self._events = rows, events

    def conclude(self, unbroken=None):
        """The run is finished and a valid lineage, its stream holds its log, and it equals the unbroken one."""
        self.look()
        assert self.run.finished()
        for _, rows in self._rows.groupby("position"):
            spans(rows.frame, rows.track_id, rows.parent_id)
        told = pd.DataFrame(map(json.loads, (self.path / "events.jsonl").read_text("utf-8").splitlines()))
        assert set(told.id) == set(self._events.id)
        divisions = self.run.events().groupby(["position", "event_id"]).status.agg(tuple)
        assert set(divisions) <= {("provisional", "confirmed"), ("provisional", "retracted")}
        if unbroken:
            assert_same_runs(self.run, unbroken)

    def missing(self):
        """(position, frame) of each frame that is on record as missing."""
        return list(self.run.frames().query("missing")[["position", "frame"]].itertuples(index=False, name=None))


def _first(keys, table):
    return [*keys, *table.columns.drop(keys)]
