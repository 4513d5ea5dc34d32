import itertools
import re
import types
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from onnxruntime import InferenceSession

from streamtrack import Settings, StreamtrackError, Tracker
from streamtrack.detection import scout
from streamtrack.detection.detector import Detector
from streamtrack.detection.loading import BUNDLED_BY_NAME, load_model
from streamtrack.linking.weights import shipped_weights
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene
from tests.scenes import save_challenge, save_tiffs

torch = pytest.importorskip("torch", reason="training needs the train extra")
from streamtrack.training import onnx_file, open_data, rebuild, train  # noqa: E402
from streamtrack.training.network import Network, widened  # noqa: E402


def dark_cells(shot):
    """What the model for nuclei cannot see at all."""
    return replace(shot, image=(3000 - 1200 * np.tanh((shot.image - 140.0) / 300)).astype(np.uint16))


@pytest.fixture
def ticking(monkeypatch):
    """Training's clock ticks once for each look at it, so that the work done does not depend on the machine."""
    ticks = itertools.count()
    monkeypatch.setattr(train, "time", types.SimpleNamespace(monotonic=lambda: next(ticks) / 4))


def test_a_model_read_back_from_onnx_computes_the_same(model):
    sample = np.random.default_rng(0).normal(0.5, 0.5, (4, 64, 64)).astype("f4")
    assert (
        onnx_file.check(onnx_file.from_onnx(BUNDLED_BY_NAME["nuclei"], sample), BUNDLED_BY_NAME["nuclei"], sample[0])
        < 1e-3
    )


@pytest.mark.usefixtures("ticking")
def test_training_learns_new_cells_through_an_interruption(shots, tmp_path):
    data = save_challenge(tmp_path, list(map(dark_cells, shots)))
    plan = train.Plan((data,), tmp_path / "dark.onnx", minutes=1.2, model=Path("nuclei"))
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
    said_when_writing = []
    train.train(plan, said_when_writing.append)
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
    assert len(tracker.step(unseen.image).provisional) == pytest.approx(len(unseen.truth), rel=0.2)
    # Fitting the link weights follows the real clock, so the interrupted training may have judged them otherwise.
    link_errors = re.search(r"(\d+) before, and (\d+) after", "\n".join(said_when_writing))
    link_errors_before, link_errors_after = map(int, link_errors.groups())
    has_new_link_weights = tracker.weights.sha256 != shipped_weights().sha256
    assert has_new_link_weights == (link_errors_after < link_errors_before)
    with pytest.raises(StreamtrackError, match="already exists"):
        train.train(plan)


@pytest.fixture
def open_sets(shots, tmp_path, monkeypatch):
    """Simulated pictures in the place of each open data set."""
    monkeypatch.setattr(open_data, "SIMULATED_FIELDS", 1)
    names = "nuclei-bbbc038/fluorescence nuclei-bbbc039 nuclei3d-bbbc050/train phase-usiigaci phase-yeast"
    for name in f"{names} dic-bbbc009 dic-bbbc030 bacteria-fluorescent".split():
        (tmp_path / name).mkdir(parents=True)
        save_tiffs(tmp_path / name / "images", [shots[0].image])
        save_tiffs(tmp_path / name / "masks", [shots[0].labels])
    return tmp_path


@pytest.mark.parametrize("name", BUNDLED_BY_NAME)
def test_a_rebuild_goes_on_from_the_shipped_weights(name, open_sets, shots):
    output = open_sets / "new.onnx"
    rebuild.detector(name, open_sets, output, steps=3, rate=1e-4)
    shipped = load_model(name)
    rebuilt = load_model(output)
    assert rebuilt.card == shipped.card.model_copy(update={"training": {"steps": shipped.card.training["steps"] + 3}})
    found = Detector(rebuilt, Settings(diameter_px=22)).detect(shots[0].image)
    assert len(found) == pytest.approx(len(shots[0].truth), abs=3)
    assert str(open_sets.parents[1]).encode() not in output.read_bytes()


def test_a_rebuilt_scout_goes_on_from_the_shipped_one(open_sets):
    rebuild.scout(open_sets, open_sets / "scout.onnx", steps=1, rate=1e-4)
    image = {"image": np.random.default_rng(0).normal(0, 0.3, (1, 1, 64, 64)).astype("f4")}
    shipped, rebuilt = (InferenceSession(file).run(None, image)[0] for file in (scout.FILE, open_sets / "scout.onnx"))
    assert np.corrcoef(shipped.ravel(), rebuilt.ravel())[0, 1] > 0.95


@pytest.mark.usefixtures("ticking", "quick_export")
def test_a_checkpoint_of_version_0_2_is_the_start_even_through_another_interruption(shots, tmp_path):
    save_tiffs(tmp_path / "images", [shot.image for shot in shots[:2]])
    save_tiffs(tmp_path / "masks", [shot.labels for shot in shots[:2]])
    plan = train.Plan((tmp_path,), tmp_path / "m.onnx", minutes=0.25, model=Path("cells"))
    network = Network()
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, 2000)
    state = {"network": network.state_dict(), "optimiser": optimiser.state_dict(), "schedule": schedule.state_dict()}
    torch.save({"trainer": state, "steps": 700, "done": 0.4, "fingerprint": "0" * 64}, plan.checkpoint)
    said = []

    def interrupting(line):
        said.append(line)
        if " step " in line:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train.train(plan, interrupting)
    saved = torch.load(plan.checkpoint)["trainer"]["network"]
    torch.testing.assert_close(saved["head.weight"], network.head.weight.data, atol=0.01, rtol=0)
    train.train(plan, said.append)
    assert re.search(r"checkpoint of streamtrack 0\.2.*resumed at [1-9]", "\n".join(said), re.DOTALL)
    assert load_model(plan.output).card.training["steps"] > 700


def test_a_widened_network_computes_the_same():
    narrow = Network().eval()
    image = torch.randn(1, 1, 32, 48)
    torch.testing.assert_close(widened(narrow, (24, 48, 64, 96)).eval()(image), narrow(image))


@pytest.mark.usefixtures("ticking")
def test_a_model_for_familiar_cells_is_blended_with_its_start_and_no_worse(shots, tmp_path):
    said = []
    save_tiffs(tmp_path / "images", [shot.image for shot in shots])
    save_tiffs(tmp_path / "masks", [shot.labels for shot in shots])
    train.train(train.Plan((tmp_path,), tmp_path / "m.onnx", minutes=0.5), said.append)
    assert any(re.match(r"Kept \d+% of the way", line) for line in said)
    before, after = map(float, re.findall(r"detection F1 ([\d.]+)", "\n".join(said)))
    assert after >= before > 0.9


@pytest.mark.usefixtures("ticking", "quick_export")
def test_a_training_that_does_harm_keeps_the_starting_detector(shots, tmp_path, monkeypatch):
    read_network = onnx_file.from_onnx

    def blinded(path, sample):
        network = read_network(path, sample)
        network.head.bias.data -= 50
        return network

    monkeypatch.setattr(onnx_file, "from_onnx", blinded)
    said = []
    save_tiffs(tmp_path / "images", [shot.image for shot in shots])
    save_tiffs(tmp_path / "masks", [shot.labels for shot in shots])
    train.train(train.Plan((tmp_path,), tmp_path / "m.onnx", minutes=0.1), said.append)
    assert any("the starting one is kept" in line for line in said)
    pixels = np.random.default_rng(0).normal(0, 0.5, (64, 64)).astype("f4")
    np.testing.assert_equal(load_model(tmp_path / "m.onnx").maps(pixels), load_model("nuclei").maps(pixels))
