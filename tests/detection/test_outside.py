"""Users' own segmenters. The tests of Cellpose and StarDist run only where those are installed."""

import functools

import numpy as np
import pytest
from typer.testing import CliRunner

from streamtrack import CellDetector, Detections, Frame, Live, Settings, StreamtrackError, Tracker, open_run, track
from streamtrack.cli.app import app
from streamtrack.detection.outside.opening import open_detector
from tests.scenes import discs, division_at, save_tiffs, save_zarr

MOVIE = [discs(cells) for cells in division_at(3, length=8)]


def command(*arguments):
    return CliRunner().invoke(app, ["track", *map(str, arguments)], catch_exceptions=False).stdout


def test_a_function_in_a_file_tracks_resumes_and_may_not_change(tmp_path):
    (tmp_path / "thresholds_of_mine.py").write_text("LEAST = 0\n")
    file = tmp_path / "my: code.py"
    code = "from thresholds_of_mine import LEAST\n\ndef segment(image):\n    return image * (image > LEAST)\n"
    file.write_text(code + "\nif __name__ == '__main__':\n    raise SystemExit\n")
    arguments = [save_zarr(tmp_path / "m.zarr", MOVIE), "-o", tmp_path / "run", "--detector", f"{file}:segment"]
    assert "Model: my: code.py:segment." in command(*arguments, "--frames", 5)
    file.write_text(code.replace("> LEAST", "> LEAST + 1"))
    with pytest.raises(StreamtrackError, match="made differently"):
        command(*arguments)
    file.write_text("# A comment changes nothing.\n" + code)
    command(*arguments, "--follow", "--frames", 8)
    assert len(open_run(tmp_path / "run").tracks()) == 4


@pytest.mark.parametrize(
    ("code", "given", "words"),
    [
        ("", "cellposs", "cannot be 'cellposs'"),
        ("", "mine.py", "FILE.py:FUNCTION"),
        ("", "absent.py:f", "no file"),
        ("def segment(image): ...", "mine.py:f", "no function 'f'. It defines: segment"),
        ("import absent_module", "mine.py:f", "absent_module"),
        ("raise SystemExit(2)", "mine.py:f", "SystemExit"),
    ],
)
def test_a_mistake_is_named_before_a_run_is_made(tmp_path, monkeypatch, code, given, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(code)
    with pytest.raises(StreamtrackError, match=words):
        Live(tmp_path / "run", detector=given)
    assert not (tmp_path / "run").exists()


class Persistent(CellDetector):
    """Takes for cells what is bright in the second channel, in this frame or an earlier one."""

    def __init__(self):
        self.seen = np.zeros((300, 400), np.uint16)
        self.positions = set()

    def detect(self, frame):
        self.positions.add(frame.position)
        np.maximum(self.seen, frame.channels["marker"], out=self.seen)
        return self.seen

    def state(self):
        return {"seen": self.seen}

    def restore(self, state):
        self.seen = state["seen"].copy()


def test_a_detector_gets_channels_and_its_position_and_its_memory_is_resumed(tmp_path):
    blank = np.zeros((300, 400), np.uint16)
    markers = {"A": discs([(50, 50, 20)]), "B": discs([(150, 50, 20), (150, 150, 20)])}
    for is_first in (True, False):
        detector = Persistent()
        with Live(tmp_path / "run", detector=detector, channel="light", resume=True) as live:
            for position, marker in markers.items():
                live.push({"light": blank + 1, "marker": marker if is_first else blank}, position)
                live.push({"light": blank + 1, "marker": blank}, position)
        assert detector.positions == {"A", "B"}
    cells = live.wait().frames().groupby("position").cells.agg(list).to_dict()
    assert cells == {"A": [1] * 4, "B": [2] * 4}
    assert live.wait().facts()["origin"]["detector"] == "Persistent"


def found_by(given, image, **settings):
    return Tracker(Settings(**settings), device="cpu", detector=given).detect(Frame(0, image)).detections


@pytest.mark.parametrize("axes", [2, 3])
def test_stardist_gets_normalised_pixels(tmp_path, movie, axes):
    library = pytest.importorskip("stardist.models")
    import keras
    from csbdeep.utils import normalize

    keras.utils.set_random_seed(0)
    config = getattr(library, f"Config{axes}D")(unet_n_depth=1, unet_n_filter_base=4, net_conv_after_unet=8)
    network = getattr(library, f"StarDist{axes}D")(config, name="untrained", basedir=tmp_path)
    given = f"stardist:{tmp_path / 'untrained'}"
    with pytest.raises(StreamtrackError, match="no StarDist model"):
        open_detector(given)
    with pytest.raises(StreamtrackError, match="no model 'absent'"):
        open_detector("stardist:absent")
    # Untrained, it would draw polygons of no size.
    distances = network.keras_model.get_layer("dist")
    distances.set_weights([distances.get_weights()[0], np.full(config.n_rays, 4.0)])
    network.keras_model.save_weights(str(tmp_path / "untrained" / "weights_best.h5"))
    volume = movie[:8, :64, :64]
    image = volume if axes == 3 else volume[0]
    least = float(np.percentile(network.predict(normalize(image, 1, 99.8))[0], 99.5 if axes == 3 else 90))
    (tmp_path / "untrained" / "thresholds.json").write_text(f'{{"prob": {least}, "nms": 0.3}}')
    labels, _ = network.predict_instances(normalize(image, 1, 99.8), prob_thresh=least, nms_thresh=0.3)
    expected = Detections.from_labels(labels)
    assert len(expected) > 1
    for pixels in (image, 4.0 * image + 1024):
        np.testing.assert_allclose(found_by(given, pixels).centre_px, expected.centre_px)
    if axes == 3:
        with pytest.raises(StreamtrackError, match="needs volumes"):
            found_by(given, volume[0])
        return
    assert found_by(given, volume).shape == volume.shape
    command(save_tiffs(tmp_path / "images", volume[:3]), "-o", tmp_path / "run", "--detector", given)
    assert open_run(tmp_path / "run").frames().cells[0] == len(expected)


def untrained_cellpose(file):
    """Save a network with random weights."""
    import cellpose
    import torch

    torch.manual_seed(0)
    if cellpose.version.startswith("3"):
        from cellpose.resnet_torch import CPnet

        CPnet([2, 32, 64, 128, 256], 3, sz=3).save_model(file)
    else:
        from cellpose.vit import CPSAM

        CPSAM(dtype=torch.bfloat16).save_model(file)


def test_cellpose_runs_a_model_file_at_the_given_diameter(tmp_path, movie, monkeypatch):
    library = pytest.importorskip("cellpose.models")
    with pytest.raises(StreamtrackError, match="no model 'absent'"):
        open_detector("cellpose:absent")
    untrained_cellpose(tmp_path / "untrained")
    given = f"cellpose:{tmp_path / 'untrained'}"
    # An untrained network's flows fail Cellpose's own check, which would leave no mask to compare.
    lenient = functools.partialmethod(library.CellposeModel.eval, flow_threshold=0, cellprob_threshold=-9, min_size=1)
    monkeypatch.setattr(library.CellposeModel, "eval", lenient)
    images = movie[:2, :96, :96]
    labels = library.CellposeModel(pretrained_model=str(tmp_path / "untrained")).eval(images[0], diameter=20)[0]
    assert labels.any()
    store = save_zarr(tmp_path / "m.zarr", images)
    run = track(store, tmp_path / "run", detector=given, device="cpu", settings=Settings(diameter_px=20))
    first = next(run.position().slices()).detections
    np.testing.assert_allclose(first.centre_px, Detections.from_labels(labels).centre_px)
    assert run.position().metadata().model_name.startswith("cellpose:untrained (")
    assert found_by(given, images).shape == images.shape
