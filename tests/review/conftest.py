import shutil

import numpy as np
import pytest

from streamtrack import Settings, open_run, track
from tests.scenes import discs, division_at, save_zarr


@pytest.fixture(scope="session")
def tracked(tmp_path_factory):
    """Two positions and two channels. A division in frame 8, and a cell that vanishes for frames 6 to 10."""
    folder = tmp_path_factory.mktemp("tracked")
    labels = np.array([discs(cells + [(60, 300, 20)] * (not 5 < t < 11)) for t, cells in enumerate(division_at(8))])
    plate = np.stack([labels, labels[..., ::-1]])
    save_zarr(folder / "labels.zarr", plate, dimension_names=list("ptyx"), chunks=(1, 1, 300, 400))
    images = np.stack([100 + 900 * (plate > 0), 1000 - 900 * (plate > 0)], axis=2).astype(np.uint16)
    save_zarr(folder / "images.zarr", images, dimension_names=list("ptcyx"), chunks=(1, 1, 1, 300, 400))
    settings = Settings(max_gap_frames=3)
    track(folder / "images.zarr", folder / "run", labels=folder / "labels.zarr", channel=0, settings=settings)
    return folder


@pytest.fixture
def run(tracked, tmp_path):
    return open_run(shutil.copytree(tracked / "run", tmp_path / "run"))
