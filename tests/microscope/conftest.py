import pytest
from pymmcore_plus import CMMCorePlus
from typer.testing import CliRunner

from streamtrack import StreamtrackError
from streamtrack.cli.app import app


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    """Runs a command in this process, in tmp_path, and gives the error with which it must refuse."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(StreamtrackError) as raised:
            CliRunner().invoke(app, arguments, catch_exceptions=False)
        return str(raised.value)

    return run


@pytest.fixture
def demo():
    """A core with Micro-Manager's demo devices, and a small, quick camera."""
    core = CMMCorePlus()
    core.loadSystemConfiguration()
    for side in "XY":
        core.setProperty("Camera", f"OnCameraCCD{side}Size", 64)
    core.setExposure(1)
    return core


@pytest.fixture
def two_cameras(demo):
    """The demo core with a pair of cameras that snap together."""
    demo.loadSystemConfiguration()
    demo.loadDevice("Second", "DemoCamera", "DCam")
    demo.loadDevice("Pair", "Utilities", "Multi Camera")
    for device in ("Second", "Pair"):
        demo.initializeDevice(device)
    demo.setProperty("Second", "PixelType", "16bit")
    for number, camera in enumerate(("Camera", "Second"), 1):
        demo.setProperty("Pair", f"Physical Camera {number}", camera)
    demo.setCameraDevice("Pair")
    return demo
