import numpy as np
import pytest

from streamtrack import Live, Settings, track
from tests.scenes import discs, division_at, save_zarr

NAMES = ["<b>=A1/ñ細", "=cmd()"]
CHANNELS = ["H2B", '<i>"$x^$/緑,']


def lopsided(t, shift):
    """A division, a gap, an empty frame, and a slanted cell that dips into the margin and returns."""
    cells = [(y, x + shift, d) for y, x, d in division_at(8)[t]][t == 4 :]
    labels, (y, x) = discs(cells), np.indices((300, 400))
    y, x = y - (16 + abs(t - 10) * 2), x - 300
    labels[(x + y) ** 2 / 450 + (x - y) ** 2 / 100 < 1] = 9
    return labels * (t != 15)


@pytest.fixture(scope="session")
def plate(tmp_path_factory):
    run, settings = tmp_path_factory.mktemp("plate") / "run", Settings(pixel_size_um=0.5, interval_min=5)
    with Live(run, channel=CHANNELS[0], detector=lambda image: image // 100, settings=settings) as live:
        for t in range(20):
            for k, name in enumerate(NAMES):
                labels = lopsided(t, 30 * k)
                live.push(dict(zip(CHANNELS, (100 * labels + 5, 7 * labels + 3), strict=True)), name)
    return live.wait()


@pytest.fixture(scope="session")
def volume(tmp_path_factory):
    folder, (z, y, x) = tmp_path_factory.mktemp("volume"), np.indices((12, 48, 64))
    balls = [[(24, 20, 30, 9)] if t < 4 else [(24, 20, 22 - t, 7), (24, 20, 38 + t, 7)] for t in range(8)]
    labels = [
        sum(
            k * ((4 * z - a) ** 2 + (y - b) ** 2 + (x - c) ** 2 < r**2) for k, (a, b, c, r) in enumerate(frame_balls, 2)
        )
        for frame_balls in balls
    ]
    store = save_zarr(folder / "v.zarr", np.uint16(labels), dimension_names=list("tzyx"))
    return track(store, folder / "run", labels=store, settings=Settings(pixel_size_um=0.5, z_step_um=2))


@pytest.fixture(scope="session")
def blank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blank")
    return track(save_zarr(folder / "m.zarr", np.full((3, 40, 50), 9, np.uint8)), folder / "run")
