import pytest
from pymmcore_plus import CMMCorePlus


@pytest.fixture
def demo():
    """A core with Micro-Manager's demo devices, and a small, quick camera."""
    core = CMMCorePlus()
    core.loadSystemConfiguration()
    for side in "XY":
        core.setProperty("Camera", f"OnCameraCCD{side}Size", 64)
    core.setExposure(1)
    return core
