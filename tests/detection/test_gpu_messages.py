import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from streamtrack import StreamtrackError
from streamtrack.detection.gpu import nvidia, opening
from streamtrack.detection.loading import load_model

PLACE = "/onnxruntime_src/onnxruntime/core/providers/cuda/cuda_call.cc:129 void onnxruntime::CudaCall(ERRTYPE, int) "


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (
            f"CUDA failure 35: CUDA driver version is insufficient ; GPU=0 ; hostname=lab ; expr={'f(x) ' * 90}",
            r"failed: CUDA failure 35: CUDA driver version is insufficient \(CUDA 13 needs",
        ),
        ("CUDA error cudaErrorNoKernelImageForDevice:no kernel image is available", "no kernel image.*Turing"),
        ("CUDNN_FE failure 11: CUDNN_BACKEND_API_FAILED ; GPU=0", r"failed: CUDNN_FE failure 11: \w+\. Use"),
        ("libcudnn.so.9: cannot open shared object file", "libcudnn.so.9: cannot open shared object file"),
    ],
)
def test_the_cause_of_a_cuda_failure_is_shown_however_long_the_message(ending, words, monkeypatch):
    def fail(*_):
        raise RuntimeError(PLACE * 6 + ending)

    monkeypatch.setattr(nvidia, "ask_driver", lambda: nvidia.Driver(gpus=1))
    monkeypatch.setattr(opening, "open_engine", fail)
    with pytest.raises(StreamtrackError, match=words):
        load_model(device="cuda")


@pytest.mark.parametrize(
    "computer", ["linux x86_64", "linux aarch64", "win32 AMD64", "win32 ARM64", "darwin arm64", "darwin x86_64"]
)
def test_the_gpu_extra_never_installs_two_builds_of_onnxruntime(computer):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    requirements = map(Requirement, project["dependencies"] + project["optional-dependencies"]["gpu"])
    environment = dict(zip(("sys_platform", "platform_machine"), computer.split(), strict=True))
    builds = {
        r.name for r in requirements if r.name in ("onnxruntime", "onnxruntime-gpu") and r.marker.evaluate(environment)
    }
    assert len(builds) == 1
