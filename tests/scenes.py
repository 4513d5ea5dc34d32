"""Named cases, and ways to track and check them. A scene is a list of frames of (y, x, diameter) cells."""

import itertools
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from pandas.testing import assert_frame_equal

from streamtrack import Detections, Linker, Settings
from streamtrack.simulation.movie import Truth, observations
from streamtrack.simulation.scene import Scene
from streamtrack.updates import Boundaries, Rows

SHAPE = (300, 400)
COMMAND = [sys.executable, "-m", "streamtrack"]


def cells(frame, shape=SHAPE):
    y, x, diameter = np.array(frame, float).reshape(-1, 3).T
    return Detections.from_ellipses(np.c_[y, x], diameter[:, None, None] ** 2 / 16 * np.eye(2), shape=shape)


def discs(frame, shape=SHAPE):
    labels, (rows, columns) = np.zeros(shape, np.uint16), np.indices(shape)
    for label, (y, x, diameter) in enumerate(frame, 1):
        labels[np.hypot(rows - y, columns - x) <= diameter / 2] = label
    return labels


def division_at(frame, length=20):
    """A mother at (100, 100) divides, beside a cell that walks."""
    return [
        [(220, 60 + 2 * t, 20)]
        + ([(100, 100, 22)] if t < frame else [(100, 88 - (t - frame), 16), (100, 112 + (t - frame), 16)])
        for t in range(length)
    ]


def random_detections(seed, frames=25, count=25, flaws=None):
    scene = Scene(seed, shape=(260, 300), cells=count, cycle_min=400, step_diameters=0.12)
    return [seen.detections for seen in itertools.islice(observations(scene, flaws), frames)]


class Linked:
    """Everything that a linker said about some frames. None stands for a frame that was never taken."""

    def __init__(self, frames, **settings):
        linker = Linker(Settings(**settings))
        self.updates = [
            linker.step(frame if isinstance(frame, Detections) else cells(frame), t)
            for t, frame in enumerate(frames)
            if frame is not None
        ]
        self.updates.append(linker.finish())
        self.rows = Rows.concat([update.committed for update in self.updates])
        self.starts = Boundaries.concat([update.started for update in self.updates])
        self.ends = Boundaries.concat([update.ended for update in self.updates])
        self.events = [event for update in self.updates for event in update.events]

    def tracks(self):
        """{id: (first frame, last frame, parent id)}"""
        return spans(self.rows.frame, self.rows.track_id, self.rows.parent_id)

    def track_at(self, frame, y, x):
        rows = self.rows[self.rows.frame == frame]
        return rows.track_id[np.hypot(*(rows.centre_px - (y, x)).T).argmin()]


def spans(frames, tracks, parents):
    """Also asserts that the rows are a valid lineage: unbroken tracks, and two daughters to a mother."""
    seen, parent_of, daughters = defaultdict(list), {}, defaultdict(list)
    for frame, track, parent in zip(frames.tolist(), tracks.tolist(), parents.tolist(), strict=True):
        seen[track].append(frame)
        assert track > 0
        assert parent_of.setdefault(track, parent) == parent
    for track, track_frames in seen.items():
        assert track_frames == list(range(track_frames[0], track_frames[-1] + 1))
        if parent := parent_of[track]:
            assert seen[parent][-1] == track_frames[0] - 1
            daughters[parent].append(track)
    assert all(len(pair) == 2 for pair in daughters.values())
    return {track: (track_frames[0], track_frames[-1], parent_of[track]) for track, track_frames in seen.items()}


def assert_same_rows(a, b):
    for name, column in vars(a).items():
        np.testing.assert_array_equal(column, getattr(b, name), name)


def save_zarr(path, movie, **options):
    movie = np.asarray(movie)
    options.setdefault("chunks", (1, *movie.shape[1:]))
    zarr.create_array(path, shape=movie.shape, dtype=movie.dtype, **options)[:] = movie
    return path


def save_tiffs(folder, movie, names=None):
    folder.mkdir(exist_ok=True)
    for name, image in zip(names or (f"t{t:03d}.tif" for t in itertools.count()), movie, strict=False):
        tifffile.imwrite(folder / name, image)
    return folder


def until(condition):
    """Wait for a condition. Looking at a run is costly, so the looks take at most a fifth of a core."""
    deadline = time.monotonic() + 60
    while True:
        began_cpu_s = time.thread_time()
        if condition():
            return
        assert time.monotonic() < deadline
        time.sleep(max(0.005, 4 * (time.thread_time() - began_cpu_s)))


def streamtrack(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=180, **options)


def shared_data(name):
    path = Path(__file__).parents[2] / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the real data set {name} is not at ../shared/data")
    return path


def assert_same_runs(a, b):
    for view in ("table", "tracks", "events", "frames"):
        one, other = (getattr(run, view)().drop(columns="lag_s", errors="ignore") for run in (a, b))
        assert_frame_equal(one, other, check_exact=True)


def save_challenge(folder, shots, outlined=None):
    """The simulator's pictures and truth as sequence 01, with gold outlines for the frames in `outlined`."""
    folder.mkdir(exist_ok=True)
    save_tiffs(folder / "01", [shot.image for shot in shots])
    (folder / "01_GT").mkdir()
    labels = [shot.labels.astype(np.uint16) for shot in shots]
    outlined = range(len(shots)) if outlined is None else outlined
    save_tiffs(folder / "01_GT" / "TRA", labels, [f"man_track{t:03d}.tif" for t in range(len(shots))])
    save_tiffs(
        folder / "01_GT" / "SEG", [labels[t] for t in outlined], [f"man_seg{t:03d}.tif" for t in outlined] or ["-"]
    )
    truth = Truth.concat([shot.truth for shot in shots])
    lines = [(track, *span) for track, span in spans(truth.frame, truth.track_id, truth.parent_id).items()]
    np.savetxt(folder / "01_GT" / "TRA" / "man_track.txt", lines, "%d")
    return folder / "01"
