import io
import itertools
import logging
import os
import warnings
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import Phase, settings

from streamtrack.detection.loading import load_model
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene

os.environ["PYMM_LOG_FILE"] = "none"  # pymmcore-plus would log into the home folder
pytest.register_assert_rewrite("tests.scenes", "tests.stress.lab")
# A failing example is not shrunk. Most are one seed, which five minutes of shrinking would make no clearer.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, phases=[Phase.explicit, Phase.generate]
)
settings.load_profile("seeded")


def pytest_configure():
    """Give the workers one thread each. With every core taken, idle threads of BLAS and torch would only spin."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="tests/stress at full length, for up to 20 minutes")
    parser.addoption("--seed", type=int, default=0, help="another number gives tests/stress other cells and moments")


@pytest.fixture(autouse=True)
def usual_log_level():
    """pymmcore-plus sets the root logger to DEBUG, and pytest would then format every library's debug messages."""
    logging.getLogger().setLevel(logging.WARNING)


@pytest.fixture
def quick_export(monkeypatch):
    """Training writes its ONNX file with torch's older exporter, which saves five seconds.

    This is for tests that are not about the export. Training still checks the file against torch.
    """
    if not find_spec("torch"):
        return

    def to_onnx(network):
        import onnx
        import torch

        file = io.BytesIO()
        names = {"input_names": ["image"], "output_names": ["maps"]}
        axes = {name: {0: "batch", 2: f"{name}_rows", 3: f"{name}_columns"} for name in ("image", "maps")}
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(network, (torch.zeros(2, 1, 64, 96),), file, dynamo=False, dynamic_axes=axes, **names)
        return onnx.load_from_string(file.getvalue())

    monkeypatch.setattr("streamtrack.training.onnx_file.to_onnx", to_onnx)


@pytest.fixture(scope="session")
def model():
    return load_model(device="cpu")


@pytest.fixture(scope="session")
def shots():
    scene = Scene(seed=3, shape=(192, 256), cells=14, cycle_min=600, spacing_diameters=1.4)
    return list(itertools.islice(pictures(scene), 24))


@pytest.fixture(scope="session")
def movie(shots):
    return np.stack([shot.image for shot in shots])
