"""The bundled models in WebGPU's real kernels, on the software adapter that comes with Debian's chromium.

The adapter is chosen through the environment, once for a process. So the test runs this file as a program.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from streamtrack import Settings
from streamtrack.detection import scout, sessions
from streamtrack.detection.agreement import agreement
from streamtrack.detection.detector import Detector
from streamtrack.detection.gpu import probe, webgpu
from streamtrack.detection.loading import load_model

CHROMIUM = Path("/usr/lib/chromium")
ADAPTER = CHROMIUM / "vk_swiftshader_icd.json"


@pytest.mark.skipif(not ADAPTER.exists(), reason="the software adapter comes with Debian's chromium")
def test_every_bundled_model_gives_the_cpus_answers_in_webgpus_kernels():
    pytest.importorskip("onnxruntime_ep_webgpu")
    environment = os.environ | {
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
        "VK_ICD_FILENAMES": str(ADAPTER),
        "LD_LIBRARY_PATH": os.pathsep.join([str(CHROMIUM), *os.environ.get("LD_LIBRARY_PATH", "").split()]),
    }
    program = [sys.executable, "-m", "tests.detection.test_webgpu"]
    done = subprocess.run(program, env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    for name in scout.KINDS:
        assert results[name] == {"backend": "WebGPU", "cells": 1, "matched": 1, "overlap": pytest.approx(1, abs=0.01)}
    assert results["scout error"] < 1e-3


def measure():
    def options_without_cpu_nodes(threads):
        options = sessions.session_options(threads)
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        return options

    webgpu.session_options = options_without_cpu_nodes
    probe.SHAPE = (64, 64)  # the adapter takes seconds for a frame of 256 x 256
    probe.TIMED_SCALE = 0.5
    image = probe.sample()
    settings = Settings(diameter_px=2 * probe.RADIUS_PX)
    results = {}
    for name in scout.KINDS:
        model = load_model(name, "webgpu", threads=1)
        finding = Detector(model, settings).begin(image)()
        expected = Detector(load_model(name, "cpu", threads=1), settings).detect(image)
        likeness = agreement([expected], [finding.detections])
        results[name] = {
            "backend": finding.backend,
            "cells": len(expected),
            "matched": likeness.cells,
            "overlap": likeness.overlap,
        }
    engine, *_ = model.device.attempt(lambda engine: engine)
    with pytest.raises(sessions.UnusableDeviceError, match="WebGPU is no faster here"):
        probe.Probe(model).require_speed(engine)

    pixels = np.random.default_rng(0).normal(size=(1, 1, 32, 48)).astype("f4")
    on_gpu = webgpu.WebGpuEngine(scout.FILE.read_bytes(), adapter=None, threads=1, tile_px=64).network(pixels)
    (on_cpu,) = sessions.open_session(scout.FILE.read_bytes(), [(sessions.CPU, {})], 1).run(None, {"image": pixels})
    results["scout error"] = float(np.abs(on_gpu - on_cpu).max())
    return results


if __name__ == "__main__":
    print(json.dumps(measure()))
