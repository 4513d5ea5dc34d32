"""The graphs, sessions and fallbacks of the GPU path. Unless there is a GPU, onnxruntime's CPU provider stands in."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator
from typer.testing import CliRunner

from streamtrack import Frame, Settings, StreamtrackError, Tracker
from streamtrack.cli.app import app
from streamtrack.detection import device, sessions
from streamtrack.detection.agreement import agreement
from streamtrack.detection.backend import Backend
from streamtrack.detection.detector import Detector
from streamtrack.detection.engine import Engine
from streamtrack.detection.gpu import nvidia, opening, probe, webgpu
from streamtrack.detection.gpu.resident import engine as resident
from streamtrack.detection.gpu.resident.tracing import Tracer
from streamtrack.detection.loading import BUNDLED, load_model
from streamtrack.detection.normalise import network_input, normalise, rescale, resizings
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene
from tests.detection import test_boxes

# From onnxruntime's docs/OperatorKernels.md, for CUDAExecutionProvider at opset 18: the types, among those that
# these graphs use, which each operator's data may have.
FLOATS, NUMBERS = {"FLOAT", "FLOAT16"}, {"FLOAT", "FLOAT16", "INT64"}
CUDA_KERNELS = {
    **dict.fromkeys(["AveragePool", "Conv", "Log", "MaxPool", "Pad", "ReduceMean", "Relu", "Resize"], FLOATS),
    **dict.fromkeys(["Round", "Sqrt"], FLOATS),
    **dict.fromkeys(["Abs", "Add", "Div", "Greater", "GreaterOrEqual", "Less", "Max", "Min", "Mul", "Neg"], NUMBERS),
    **dict.fromkeys(["ReduceMax", "Sub", "TopK", "Where"], NUMBERS),
    **dict.fromkeys(["Cast", "Concat", "Gather", "Reshape", "Shape", "Size"], NUMBERS | {"BOOL", "UINT8", "UINT16"}),
    **dict.fromkeys(["NonZero", "Slice", "Squeeze", "Transpose", "Unsqueeze"], NUMBERS | {"BOOL"}),
    "And": {"BOOL"},
    "Range": {"FLOAT", "INT64"},
}


@pytest.fixture
def stand_in(monkeypatch):
    """One NVIDIA GPU, which is twice as fast as the CPU."""
    monkeypatch.setattr(nvidia, "ask_driver", lambda: nvidia.Driver(gpus=1))
    monkeypatch.setattr(nvidia, "load_cuda", lambda number: nvidia.Cuda([(sessions.CPU, {})], "cpu", 0))
    monkeypatch.setattr(webgpu, "why_absent", lambda needs_hardware: "WebGPU finds no GPU")
    pretend_times(monkeypatch, CPU=2, CUDA=1)


def pretend_times(monkeypatch, **seconds):
    monkeypatch.setattr(probe.Probe, "_seconds", lambda _, engine: seconds[engine.backend.name])


@pytest.fixture
def accelerated(request):
    if not device.gpu_count():
        request.getfixturevalue("stand_in")
    return load_model(device="cuda")


def picture(shape=(300, 420), diameter_px=22, cells=40):
    return next(pictures(Scene(seed=5, shape=shape, diameter_px=diameter_px, cells=cells))).image


def test_the_gpu_path_finds_the_cpus_cells(accelerated, model):
    assert (accelerated.file.device, accelerated.batch) == ("CUDA", device.GPU_BATCH)
    for diameter, shape in [(14, (201, 263)), (22, (300, 420)), (35, (431, 377)), (50, (601, 555)), (22, (90, 200))]:
        image, settings = picture(shape, diameter), Settings(diameter_px=diameter)
        ours, theirs = (Detector(one, settings).detect(image) for one in (model, accelerated))
        result = agreement([ours], [theirs])
        assert len(ours) > 10
        assert (result.cells, result.overlap > 0.995, result.shift_px < 0.05) == (1, True, True)


def test_only_peaks_and_runs_leave_the_device(accelerated, monkeypatch):
    image, fetched, fetch = picture((600, 600)), [], resident.ResidentEngine.fetch
    monkeypatch.setattr(resident.ResidentEngine, "fetch", lambda *given: fetched.append(fetch(*given)) or fetched[-1])
    assert len(Detector(accelerated, Settings(diameter_px=22)).detect(image)) > 30
    assert 0 < sum(array.nbytes for array in fetched) < image.nbytes / 10


@pytest.mark.parametrize("light", ["fluorescence", "transmitted"])
def test_the_graph_normalises_every_kind_of_frame_alike(accelerated, light):
    engine, image = accelerated.device.attempt(lambda engine: engine)[0], picture((401, 523))
    spoilt = np.pad(image + 30_000.0, ((0, 30), (0, 40)), constant_values=np.nan)
    spoilt[5, 5:7] = np.inf, -np.inf
    frames = [(image, 1.3), (image, 0.6), (image, 0.33), (spoilt, 0.9), (image.astype(">u2"), 0.9)]
    frames += [((image // 8).astype("u1"), 0.9), (np.minimum(image, 300), 0.9), (0 * image, 0.9), (0 * image + 9, 0.9)]
    for frame, scale in frames:
        sizes, shrinks = resizings(frame.shape, scale)
        blank = 30_100.0 if frame is spoilt else 0.0
        ours, theirs = (
            one.fetch(one.run(network_input, frame, blank, *sizes, shrinks=shrinks, light=light)[0])
            for one in (accelerated.device.cpu, engine)
        )
        assert np.isfinite(ours).all()
        assert np.abs(theirs - ours).max() < (0.01 if frame.std() != 0 else 0.2)


def test_activations_in_half_precision_stay_within_the_start_up_tolerance(model):
    """The CPU provider widens them, and onnx's reference runtime does not."""
    pixels = normalise(rescale(picture((96, 128), cells=10), 1))
    results = ReferenceEvaluator(opening.in_half_precision(onnx.load(BUNDLED))).run(
        None, {"image": pixels[None, None]}, intermediate=True
    )
    assert results["maps.half"].dtype == np.float16
    exact = model.maps(pixels)
    assert (np.abs(results["maps"][0] - exact) / np.maximum(np.abs(exact), 1)).max() < probe.OUTPUT_TOLERANCE / 2


def test_every_operator_has_a_cuda_kernel_for_its_types(stand_in, monkeypatch):
    graphs = []

    def open_recorded(content, providers, threads):
        graphs.append(content)
        return sessions.open_session(content, providers, threads)

    monkeypatch.setattr(opening, "open_session", open_recorded)
    monkeypatch.setattr(resident, "open_session", open_recorded)
    engine = load_model(device="cuda", threads=1).device.attempt(lambda engine: engine)[0]
    engine.run(network_input, probe.sample().astype("u1"), 0.0, shrinks=(), light="transmitted")
    assert len(graphs) > 6
    for content in graphs:
        graph = onnx.shape_inference.infer_shapes(content, check_type=True, strict_mode=True).graph
        types = {one.name: one.type.tensor_type.elem_type for one in (*graph.input, *graph.value_info, *graph.output)}
        types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
        for node in graph.node:
            data = node.input[node.op_type == "Where"]
            assert onnx.TensorProto.DataType.Name(types[data]) in CUDA_KERNELS[node.op_type], node.name


def test_frames_given_together_equal_frames_given_one_by_one(accelerated):
    small, large = (picture(diameter_px=diameter, cells=12) for diameter in (16, 40))
    debris = np.where(np.hypot(*(np.indices(small.shape) - 99)) < 5, 600, 100).astype("u2")
    movies = {"A": [small, small[::-1], np.zeros(3), small], "B": [debris, debris, large, large[::-1]]}
    frames = [Frame(t, movie[t], position=name) for name, movie in movies.items() for t in range(4)]
    frames = [frames[k] for k in (0, 4, 5, 6, 7, 1, 2, 3)]
    together, alone = ({name: Tracker(model=accelerated) for name in movies} for _ in range(2))
    under_way = {}
    with ThreadPoolExecutor(4) as threads:
        for frame in frames:
            if frame.image.ndim == 1:
                with pytest.raises(StreamtrackError, match="Frame 2: The detector needs one grey plane"):
                    together[frame.position].begin_detection(frame)()
            else:
                under_way[frame] = threads.submit(together[frame.position].begin_detection(frame))
    for frame, future in under_way.items():
        result = future.result()
        expected = alone[frame.position].detect(frame)
        np.testing.assert_equal(result.detections.arrays(), expected.detections.arrays())
        np.testing.assert_equal(result.detector_state, expected.detector_state)
    assert together["B"].detect(frames[4]).detector_state["diameter_px"] > 30


@pytest.fixture
def little_memory(stand_in, monkeypatch):
    """The network draws on an arena of 32 MB, and onnxruntime raises its own error when that is full."""
    kind, memory = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    arena = onnxruntime.OrtArenaCfg({"max_mem": 32 * 2**20, "initial_chunk_size_bytes": 30 * 2**20})
    onnxruntime.create_and_register_allocator(onnxruntime.OrtMemoryInfo("Cpu", kind, 0, memory), arena)

    def open_bounded(content, providers, threads):
        options = sessions.session_options(threads)
        options.add_session_config_entry("session.use_env_allocators", str(int(b"Conv" in content)))
        return onnxruntime.InferenceSession(content, options, providers=providers)

    monkeypatch.setattr(opening, "open_session", open_bounded)


def test_out_of_memory_it_takes_smaller_tiles_says_so_and_loses_no_cell(little_memory, model):
    image, settings = np.tile(picture((300, 300), cells=20), (4, 4)), Settings(diameter_px=22)
    tracker = Tracker(settings, load_model(device="cuda"))
    with ThreadPoolExecutor(2) as threads:
        under_way = [threads.submit(tracker.begin_detection(Frame(t, image))) for t in range(2)]
    first, second = (future.result() for future in under_way)
    said = first.warnings + second.warnings
    assert all("ran out of memory, so tiles are now at most" in warning for warning in said)
    assert len(set(said)) == len(said) >= 2  # 2,048 is no smaller than the frame
    assert (first.device, second.device) == ("CUDA", "CUDA")
    assert agreement([Detector(model, settings).detect(image)] * 2, [first.detections, second.detections]).cells == 1


def test_a_gpu_that_fails_mid_run_gives_way_to_the_cpu_unless_it_was_demanded(stand_in, monkeypatch, model, movie):
    def fail(*given):
        raise RuntimeError("CUDA failure 719: unspecified launch failure ; GPU=0")

    chosen, demanded = (Tracker(model=load_model(device=name, threads=1)) for name in ("auto", "cuda"))
    monkeypatch.setattr(resident.ResidentEngine, "network", fail)
    first, second = (chosen.detect(Frame(t, movie[t])) for t in range(2))
    assert first.device == chosen.device == "CPU (the GPU failed: CUDA failure 719: unspecified launch failure)"
    assert (len(first.warnings), second.warnings) == (1, ())
    np.testing.assert_equal(first.detections.arrays(), Detector(model, Settings()).detect(movie[0]).arrays())
    with pytest.raises(StreamtrackError, match=r"Frame 0: CUDA was asked for, but the GPU failed.*device.*cpu"):
        demanded.step(movie[0])


@pytest.mark.parametrize(
    ("owner", "name", "wrong", "words"),
    [
        (Tracer, "erode", Tracer.dilate, "the network's input"),
        (opening, "in_half_precision", lambda model: overflowed(model), "the network's output"),
        (Tracer, "resize_labels", Tracer.resize, "the masks"),
    ],
)
def test_what_a_gpu_gets_wrong_is_left_to_the_cpu(stand_in, monkeypatch, owner, name, wrong, words):
    monkeypatch.setattr(owner, name, wrong)
    chosen = load_model(threads=1)
    assert chosen.file.device.startswith("CUDA (the network alone")
    assert f"disagree on {words}" in chosen.file.device
    assert len(Detector(chosen, Settings(diameter_px=22)).detect(picture())) > 30


def test_a_gpu_whose_network_answers_wrongly_is_not_used(stand_in, monkeypatch):
    wrong = overflowed(onnx.load(BUNDLED)).SerializeToString()
    monkeypatch.setattr(opening, "open_session", lambda _, *rest: sessions.open_session(wrong, *rest))
    monkeypatch.setattr(opening, "ResidentEngine", lambda session, backend, *_: Engine(session, backend))
    assert load_model().file.device == "CPU (the GPU and the CPU disagree on the network's output for a test image)"
    with pytest.raises(StreamtrackError, match=r"CUDA was asked for, but .* disagree"):
        load_model(device="cuda:0")


def overflowed(model):
    bias = next(tensor for tensor in model.graph.initializer if tensor.name == model.graph.node[-1].input[2])
    bias.CopyFrom(onnx.numpy_helper.from_array(np.full(bias.dims, np.nan, "f4"), bias.name))
    return model


def test_an_oriented_box_model_runs_on_the_gpu_and_is_checked_too(stand_in, tmp_path, monkeypatch):
    detected = Tracker(model=test_boxes.box_model(tmp_path / "obb.onnx"), device="cuda").detect(
        Frame(0, picture((200, 320)))
    )
    assert (detected.device, len(detected.detections)) == ("CUDA", 2)
    monkeypatch.setattr(test_boxes, "BOXES", test_boxes.BOXES[:2])
    wrong = test_boxes.box_model(tmp_path / "wrong.onnx").read_bytes()
    monkeypatch.setattr(opening, "open_session", lambda _, *rest: sessions.open_session(wrong, *rest))
    assert "disagree" in load_model(tmp_path / "obb.onnx").file.device


def test_a_gpu_is_given_standard_operators_only(stand_in, tmp_path):
    network = onnx.load(BUNDLED)
    network.graph.node.append(onnx.helper.make_node("Gelu", ["maps"], ["unused"], domain="com.microsoft"))
    network.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    onnx.save(network, tmp_path / "other.onnx")
    assert "standard ONNX operators" in load_model(tmp_path / "other.onnx").file.device


def test_a_device_that_is_not_there_is_refused(stand_in):
    assert load_model(device="auto:1").file.device == "CPU (there is no GPU 1, counting from 0)"
    for name, words in [("cuda:1", "no GPU 1"), ("gpu", "no device 'gpu'"), ("cpu:0", "no device")]:
        with pytest.raises(StreamtrackError, match=words):
            load_model(device=name)


@pytest.mark.parametrize(
    ("wanted", "seconds", "earlier", "expected"),
    [
        ("auto", {"CUDA": 1, "WEBGPU": 1}, None, "CUDA"),
        ("auto", {"CUDA": 3, "WEBGPU": 1}, None, "WebGPU"),
        ("auto", {"CUDA": 3, "WEBGPU": 3}, None, "CPU (CUDA is no faster here, and WebGPU is no faster here)"),
        ("auto", {"CUDA": 1, "WEBGPU": 3}, Backend.WEBGPU, "WebGPU"),
        ("auto", {"CUDA": 1, "WEBGPU": 1}, Backend.CPU, "CPU"),
        ("auto", {"CUDA": 1, "WEBGPU": 1}, Backend.TENSORRT, "CUDA"),
        ("webgpu", {"CUDA": 1, "WEBGPU": 3}, Backend.CPU, "WebGPU"),
    ],
)
def test_auto_takes_the_earlier_device_or_the_first_that_is_faster(
    stand_in, monkeypatch, wanted, seconds, earlier, expected
):
    def open_engine(content, card, configuration):
        if configuration.backend is Backend.TENSORRT:
            raise sessions.UnusableDeviceError("TensorRT did not load")
        return Engine(sessions.open_session(content, [(sessions.CPU, {})], 1), configuration.backend)

    monkeypatch.setattr(webgpu, "why_absent", lambda needs_hardware: None)
    monkeypatch.setattr(opening, "open_engine", open_engine)
    monkeypatch.setattr(probe, "SHAPE", (64, 64))
    pretend_times(monkeypatch, CPU=2, **seconds)
    models = load_model(device=wanted, threads=1, earlier=earlier)
    assert models.device.name == expected
    assert models.named("cells").device.backend is models.device.backend is Backend(expected.split()[0])


def test_tensorrts_profile_holds_every_tile(model):
    for tile_px, side in itertools.product((256, 4096), range(16, 13_000, 16)):
        largest = int(nvidia.tensorrt_profile(model.card, tile_px)["trt_profile_max_shapes"].rpartition("x")[2])
        assert max(last - first for first, *_, last in model.spans(side, tile_px)) <= largest


def test_the_benchmark_command_names_the_device_its_agreement_and_its_speed(stand_in):
    lines = CliRunner().invoke(app, ["benchmark", "--device", "cuda", "--size", "256", "--frames", "9"]).output
    assert "Device: CUDA\n" in lines
    assert "Agreement with the CPU: 100.00% of cells" in lines
    assert re.search(r"Detecting: [\d.]+ frames a second", lines)
