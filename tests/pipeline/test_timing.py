"""On random scenes, the result does not depend on when frames come, nor on how many threads work on them."""

import itertools
import time

import numpy as np
import pytest

from streamtrack import Live, Settings, track
from streamtrack.pipeline import cores
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene
from tests.scenes import assert_same_runs, save_zarr

POSITIONS, FRAMES = 3, 10


@pytest.mark.parametrize(("seed", "threads"), [(0, 1), (1, 2), (2, 5)])
def test_arrival_order_pauses_backlog_and_threads_change_nothing(seed, threads, tmp_path, monkeypatch):
    monkeypatch.setattr(cores, "usable_cores", lambda: 8)
    rng, settings = np.random.default_rng(seed), Settings(delay_frames=4, diameter_px=22)
    scenes = (Scene(10 * seed + k, shape=(96, 128), cells=5, cycle_min=100) for k in range(POSITIONS))
    plate = np.array([[shot.image for shot in itertools.islice(pictures(scene), FRAMES)] for scene in scenes])
    plate[1, rng.integers(1, FRAMES - 1)] = 0  # never taken
    store = save_zarr(tmp_path / "plate.zarr", plate, chunks=(1, 1, 96, 128), dimension_names=list("ptyx"))
    calm = track(store, tmp_path / "calm", settings=settings, threads=1)
    assert len(calm.table()) > 2 * POSITIONS * FRAMES and len(calm.events())

    due = [enumerate(movie) for movie in plate]
    with Live(tmp_path / "live", settings=settings, threads=threads, memory_mb=plate.nbytes / 3 / 2**20) as live:
        for position in rng.permutation(np.arange(POSITIONS).repeat(FRAMES)):
            t, image = next(due[position])
            if image.any():
                live.push(image, position, t)
            time.sleep(rng.choice([0, 0, 0, 0.05]))
    assert_same_runs(live.wait(), calm)
