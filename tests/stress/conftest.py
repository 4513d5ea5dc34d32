import numpy as np
import pytest

from streamtrack import track
from tests.stress.lab import Witness, culture, empty_store


@pytest.fixture(scope="session")
def full(request):
    return request.config.getoption("--full")


@pytest.fixture(scope="session")
def seed(request):
    return request.config.getoption("--seed")


@pytest.fixture
def rng(seed):
    return np.random.default_rng(seed)


@pytest.fixture(scope="session")
def plate(seed, full):
    return np.stack([culture(2 * seed + k, 120 if full else 30) for k in range(2)])


@pytest.fixture(scope="session")
def store(plate, tmp_path_factory):
    empty_store(path := tmp_path_factory.mktemp("stress") / "plate.zarr", plate)[:] = plate
    return path


@pytest.fixture(scope="session")
def unbroken(store):
    run = track(store, store.with_name("unbroken"))
    assert (run.events().status == "confirmed").any()
    return run


@pytest.fixture
def witness(tmp_path):
    return Witness(tmp_path / "run")
