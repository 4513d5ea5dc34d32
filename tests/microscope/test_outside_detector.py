from pymmcore_plus import find_micromanager

from streamtrack import open_run
from tests.scenes import streamtrack

DETECTOR = """
import numpy as np

def segment(volume):
    assert volume.shape[0] == 3 and volume.dtype == np.float32
    labels = np.zeros(volume.shape, int)
    labels[:, 100:120, 100:120] = 2
    return labels
"""


def test_acquire_hands_merged_volumes_to_a_function_in_a_file(tmp_path, refusal):
    plan = "time_plan: {interval: 0.05, loops: 2}\nchannels: [DAPI, FITC]\nz_plan: {range: 2, step: 1}\n"
    (tmp_path / "plan.yaml").write_text(plan)
    (tmp_path / "mine.py").write_text(DETECTOR)
    command = ["acquire", "plan.yaml", "--config", f"{find_micromanager()}/MMConfig_demo.cfg", "-o", "run"]
    command += ["--z", "3d", "--detector", "mine.py:segment", "--channel", "1"]
    assert "has no channel 'Cy5'" in refusal(*command, "--channel", "Cy5")
    assert not (tmp_path / "run.ome.zarr").exists()
    done = streamtrack(*command, "--channel", "DAPI", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    run = open_run(tmp_path / "run")
    assert run.table().z_px.tolist() == [1, 1]
    assert run.position().metadata().layout.description.startswith("channel FITC merged with channel DAPI")
