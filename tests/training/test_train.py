import itertools
import re
import types
from dataclasses import replace

import numpy as np
import pytest

from streamtrack import Frame, StreamtrackError, Tracker
from streamtrack.detection.loading import BUNDLED, load_model
from streamtrack.linking.weights import shipped_weights
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene
from tests.scenes import save_challenge, save_tiffs

torch = pytest.importorskip("torch", reason="training needs the train extra")
from streamtrack.training import onnx_file, rebuild, train  # noqa: E402


def dark_cells(shot):
    """What the bundled model cannot see at all."""
    return replace(shot, image=(3000 - 1200 * np.tanh((shot.image - 140.0) / 300)).astype(np.uint16))


@pytest.fixture
def ticking(monkeypatch):
    """Training's clock ticks once for each look at it, so that the work done does not depend on the machine."""
    ticks = itertools.count()
    monkeypatch.setattr(train, "time", types.SimpleNamespace(monotonic=lambda: next(ticks) / 4))


def test_a_model_read_back_from_onnx_computes_the_same(model):
    sample = np.random.default_rng(0).normal(0.5, 0.5, (4, 64, 64)).astype("f4")
    assert onnx_file.check(onnx_file.from_onnx(BUNDLED, sample), BUNDLED, sample[0]) < 1e-3


@pytest.mark.usefixtures("ticking")
def test_training_learns_new_cells_through_an_interruption(shots, tmp_path):
    plan = train.Plan((save_challenge(tmp_path, list(map(dark_cells, shots))),), tmp_path / "dark.onnx", minutes=1.2)
    said = []

    def interrupting(line):
        if " step " in line and plan.checkpoint.exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train.train(plan, interrupting)
    assert not plan.output.exists()
    with pytest.raises(StreamtrackError, match="other data or options"):
        train.train(replace(plan, fresh=True), said.append)

    def interrupting_after_the_picture(line):
        said.append(line)
        if plan.picture.exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train.train(plan, interrupting_after_the_picture)
    last_checkpoint = plan.checkpoint.read_bytes()
    train.train(plan)
    written = plan.output.read_bytes()
    plan.checkpoint.write_bytes(last_checkpoint)  # as a kill just after the model was written leaves it
    train.train(plan)
    assert plan.output.read_bytes() == written

    report = "\n".join(said)
    before, after = map(float, re.findall(r"detection F1 ([\d.]+)", report)[-2:])
    assert (before < 0.5, after > 0.85) == (True, True), report
    assert re.search(r"transmitted light.*resumed at [1-9].*agrees with torch", report, re.DOTALL)
    assert sorted(file.name for file in tmp_path.glob("*dark*")) == ["dark.onnx", "dark.onnx.png"]

    tracker, unseen = Tracker(model=plan.output), dark_cells(next(pictures(Scene(seed=77, spacing_diameters=1.4))))
    # So short a training has not met specks of debris, so only finds of a cell's size are counted.
    areas = tracker.detect(Frame(0, unseen.image)).detections.area_px
    assert (areas > 100).sum() == pytest.approx(len(unseen.truth), rel=0.15)
    assert tracker.weights.sha256 != shipped_weights().sha256
    with pytest.raises(StreamtrackError, match="already exists"):
        train.train(plan)


def test_the_bundled_detector_can_be_rebuilt_from_a_folder(shots, tmp_path, capsys):
    save_tiffs(tmp_path / "images", [shot.image for shot in shots])
    save_tiffs(tmp_path / "masks", [shot.labels for shot in shots])
    rebuild.detector(tmp_path, tmp_path / "new.onnx", steps=3)
    assert load_model(tmp_path / "new.onnx").card.training == {"stills": 22, "steps": 3, "seed": 0}
    assert "On 2 held-out stills" in capsys.readouterr().out
    assert str(tmp_path.parents[1]).encode() not in (tmp_path / "new.onnx").read_bytes()


@pytest.mark.usefixtures("ticking")
def test_a_model_for_familiar_cells_stays_halfway_to_its_start(shots, tmp_path):
    said = []
    save_tiffs(tmp_path / "images", [shot.image for shot in shots])
    save_tiffs(tmp_path / "masks", [shot.labels for shot in shots])
    train.train(train.Plan((tmp_path,), tmp_path / "m.onnx", minutes=0.5), said.append)
    assert any(line.startswith("Kept halfway") for line in said)
    assert float(re.findall(r"detection F1 ([\d.]+)", "\n".join(said))[-1]) > 0.9
