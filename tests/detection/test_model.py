import base64
import json

import numpy as np
import onnx
import onnxruntime
import pytest

from streamtrack import StreamtrackError, Tracker
from streamtrack.detection import sessions
from streamtrack.detection.gpu import nvidia, webgpu
from streamtrack.detection.loading import BUNDLED, load_model
from streamtrack.detection.model_format import LINK_WEIGHTS_KEY

without_gpu = pytest.mark.skipif(
    not (nvidia.why_absent() and webgpu.why_absent(needs_hardware=True)), reason="this machine has a GPU"
)


def test_the_bundled_models_are_small():
    assert sum(file.stat().st_size for file in BUNDLED.parent.glob("*.onnx")) <= 15e6


@without_gpu
@pytest.mark.parametrize("driver_found", [False, True])
def test_without_cuda_auto_names_the_cpu_quietly_and_cuda_is_an_error(driver_found, monkeypatch, capfd):
    if driver_found:  # the real runtime then finds no libraries, and falls back to the CPU unasked
        if sessions.CUDA not in onnxruntime.get_available_providers():
            pytest.skip("this build of onnxruntime has no CUDA support")
        monkeypatch.setattr(nvidia, "ask_driver", lambda: nvidia.Driver(gpus=1))
    assert load_model(device="auto").file.device.startswith("CPU (")
    with pytest.raises(StreamtrackError, match=r"CUDA was asked for.*device.*cpu"):
        load_model(device="cuda")
    with pytest.raises(StreamtrackError, match=r"TensorRT was asked for.*device.*cpu"):
        load_model(device="tensorrt")
    with pytest.raises(StreamtrackError, match=r"WebGPU was asked for, but .*device.*cpu"):
        load_model(device="webgpu")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("card", "words"), [(None, "not a streamtrack model"), ({"format_version": 99}, "Upgrade")])
def test_a_foreign_or_newer_model_is_refused(card, words, tmp_path):
    network = onnx.load(BUNDLED)
    onnx.helper.set_model_props(network, {"streamtrack": json.dumps(card)} if card else {})
    onnx.save(network, tmp_path / "other.onnx")
    with pytest.raises(StreamtrackError, match=words):
        load_model(tmp_path / "other.onnx")


@pytest.mark.parametrize("location", ["weights.bin", "models/weights.bin", "../weights.bin", "{folder}/weights.bin"])
def test_a_model_reads_no_other_file(location, tmp_path, monkeypatch):
    network, folder = onnx.load(BUNDLED), tmp_path / "models"
    folder.mkdir()
    tensor = max(network.graph.initializer, key=lambda one: len(one.raw_data))
    for place in (tmp_path, folder):
        (place / "weights.bin").write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, location.format(folder=tmp_path))
    tensor.ClearField("raw_data")
    (folder / "model.onnx").write_bytes(network.SerializeToString())
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StreamtrackError, match="not a streamtrack model"):
        load_model(folder / "model.onnx")


def test_a_models_metadata_sets_no_option_of_the_runtime(tmp_path, monkeypatch):
    network, options = onnx.load(BUNDLED), {"session_options": {"enable_profiling": 1}}
    network.metadata_props.add(key="ort_config", value=json.dumps(options))
    onnx.save(network, tmp_path / "model.onnx")
    monkeypatch.chdir(tmp_path)
    load_model("model.onnx", "cpu")
    monkeypatch.setenv("ORT_LOAD_CONFIG_FROM_MODEL", "1")
    with pytest.raises(StreamtrackError, match="Unset it"):
        load_model("model.onnx", "cpu")
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]


def test_a_model_brings_no_code_as_an_operator_or_as_link_weights(tmp_path):
    custom, pickled = onnx.load(BUNDLED), onnx.load(BUNDLED)
    custom.graph.node[1].domain = "ai.onnx.contrib"
    custom.opset_import.append(onnx.helper.make_opsetid("ai.onnx.contrib", 1))
    mark = tmp_path / "ran"
    content = f"cos\nmkdir\n(V{mark.as_posix()}\ntR.".encode()
    pickled.metadata_props.add(key=LINK_WEIGHTS_KEY, value=base64.b64encode(content).decode())
    for network in (custom, pickled):
        onnx.save(network, tmp_path / "model.onnx")
        with pytest.raises(StreamtrackError):
            Tracker(model=tmp_path / "model.onnx")
    assert not mark.exists()


def test_a_network_that_gives_nan_finds_nothing(tmp_path, movie):
    network = onnx.load(BUNDLED)
    bias = next(tensor for tensor in network.graph.initializer if tensor.name == network.graph.node[-1].input[2])
    bias.CopyFrom(onnx.numpy_helper.from_array(np.array([0, 0, np.nan, 0, 0, 0, 0], "f4"), bias.name))
    onnx.save(network, tmp_path / "model.onnx")
    assert not len(Tracker(model=tmp_path / "model.onnx", device="cpu").step(movie[0]).provisional)
