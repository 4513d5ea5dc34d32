import json

import onnx
import onnxruntime
import pytest

from streamtrack import StreamtrackError
from streamtrack.detection import device
from streamtrack.detection.loading import BUNDLED, load_model

without_gpu = pytest.mark.skipif(not device.cuda_obstacle(), reason="this machine has a GPU")


def test_the_bundled_model_is_small():
    assert BUNDLED.stat().st_size <= 5e6


@without_gpu
@pytest.mark.parametrize("driver_found", [False, True])
def test_without_cuda_auto_names_the_cpu_quietly_and_cuda_is_an_error(driver_found, monkeypatch, capfd):
    if driver_found:  # the real runtime then finds no libraries, and falls back to the CPU unasked
        if device.CUDA not in onnxruntime.get_available_providers():
            pytest.skip("this build of onnxruntime has no CUDA support")
        monkeypatch.setattr(device, "cuda_obstacle", lambda: "")
    assert load_model(device="auto").file.device.startswith("CPU (")
    with pytest.raises(StreamtrackError, match=r"CUDA was asked for.*--device cpu"):
        load_model(device="cuda")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("card", "words"), [(None, "not a streamtrack model"), ({"format_version": 99}, "Upgrade")])
def test_a_foreign_or_newer_model_is_refused(card, words, tmp_path):
    network = onnx.load(BUNDLED)
    onnx.helper.set_model_props(network, {"streamtrack": json.dumps(card)} if card else {})
    onnx.save(network, tmp_path / "other.onnx")
    with pytest.raises(StreamtrackError, match=words):
        load_model(tmp_path / "other.onnx")
