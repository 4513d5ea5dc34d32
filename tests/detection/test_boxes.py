import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from streamtrack import Settings, StreamtrackError, Tracker
from streamtrack.detection.decode import Peaks
from streamtrack.detection.detector import Detector
from streamtrack.detection.loading import load_model
from streamtrack.detection.outlines import paint_ellipses, watershed
from streamtrack.ellipses import axes_from_covariance, covariance_from_axes
from tests.scenes import discs

# In the 160 x 160 input, into which a 200 x 320 frame is letterboxed at half size, 30 px from the top:
# x, y, width, height, score, angle. A cell, its duplicate, a second cell, and a weak box.
BOXES = [(50, 70, 20, 10, 0.9, 0.5), (51, 70, 20, 11, 0.7, 0.45), (120, 100, 12, 12, 0.8, 0), (20, 60, 9, 9, 0.3, 0)]


def box_model(path, suppressing=False, task="obb"):
    x, y, width, height, score, angle = np.array(BOXES + [(1, 1, 1, 1, 0, 0)] * 30, "f4").T
    rows = (
        [x, y, width, height, score, 0 * score, angle]
        if suppressing
        else [x, y, width, height, score / 9, score, angle]
    )
    output = np.array(rows).T[None] if suppressing else np.array(rows)[None]
    graph = helper.make_graph(
        [helper.make_node("Constant", [], ["output0"], value=numpy_helper.from_array(output))],
        "boxes",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, 160, 160])],
        [helper.make_tensor_value_info("output0", TensorProto.FLOAT, output.shape)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    helper.set_model_props(model, {"task": task, "imgsz": "[160, 160]"})
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("suppressing", [False, True])
def test_oriented_boxes_are_filtered_suppressed_and_placed_in_the_frame(suppressing, tmp_path):
    image = 100 * discs([(139.5, 239.5, 28)], (200, 320))
    tracker = Tracker(model=box_model(tmp_path / "obb.onnx", suppressing))
    rows = tracker.step(image).provisional
    np.testing.assert_allclose(rows.centre_px, [(79.5, 99.5), (139.5, 239.5)])
    np.testing.assert_allclose(np.array(axes_from_covariance(rows.covariance_px2))[:, 0], (40, 20, 0.5), atol=0.05)
    found = Detector(tracker.model, Settings()).detect(image)
    assert found.area_px[1] == pytest.approx((image > 0).sum(), rel=0.15)  # the disc, and not the smaller box


def test_an_ultralytics_model_for_another_task_is_refused(tmp_path):
    with pytest.raises(StreamtrackError, match="OBB"):
        load_model(box_model(tmp_path / "pose.onnx", task="pose"))


def test_the_watershed_recovers_outlines_from_rough_ellipses():
    true = discs([(100, 100, 30), (100, 130, 30), (4, 300, 30)])
    image = np.random.default_rng(0).normal(100 + 200 * (true > 0) + 150 * (true == 2), 5)
    rough = covariance_from_axes(np.full(3, 30.0), np.full(3, 22.0), np.ones(3))
    peaks = Peaks(np.array([(101, 99), (99, 131), (4, 300.0)]), rough, np.ones(3))
    errors = [(labels != true).sum() for labels in (watershed(peaks, image), paint_ellipses(peaks, true.shape))]
    assert errors[0] < 0.6 * errors[1]


@pytest.mark.parametrize("masks", ["ellipse", "watershed"])
def test_the_networks_own_gaussians_lie_on_its_masks(masks, model, movie):
    by_model, other = (Detector(model, Settings(masks=kind)).detect(movie[0]) for kind in ("model", masks))
    assert len(by_model) == len(other)
    assert np.median(np.abs(by_model.centre_px - other.centre_px)) < 0.5
    assert np.median(other.area_px / by_model.area_px) == pytest.approx(1, abs=0.2)
