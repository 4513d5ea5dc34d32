"""Engines for GPUs. On NVIDIA's, a frame goes up as raw integers, and only peaks and runs of pixels come back."""

import contextlib
import functools
import io
import threading
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from streamtrack.columns import Array
from streamtrack.detection.contract import ModelCard
from streamtrack.detection.engine import TILE_PX, Engine, Step
from streamtrack.detection.planes import Plane
from streamtrack.detection.sessions import COREML, CUDA, TENSORRT, Providers, Unusable, open_session
from streamtrack.detection.tracing import Form, leaves, trace

LEAST_SIDE_PX = 128
"""A smaller frame is quickly done on the CPU, and too narrow for the graphs to mirror at its edges."""
HALVED = {"Conv", "Relu", "Add", "Resize"}
"""The operators of the networks that streamtrack trains. Any other network runs as it is stored."""
UPLOADED = tuple(map(np.dtype, (np.uint8, np.uint16, np.int16, np.float32)))


class Choice(NamedTuple):
    kind: str
    number: int
    plain: bool
    """Only the network runs there, in the precision that it is stored in."""
    tile_px: int
    threads: int | None


class Resident(Engine):
    """Runs the steps as graphs, whose results stay in the device's memory until they are fetched."""

    def __init__(
        self, session: onnxruntime.InferenceSession, name: str, tile_px: int, providers: Providers, memory: str
    ) -> None:
        super().__init__(session, name, tile_px)
        self._providers, self._memory = providers, (memory, providers[0][1].get("device_id", 0))
        self._tiled, self._lock = Engine(session, name, tile_px), threading.Lock()
        self._graphs: dict[str, onnxruntime.InferenceSession] = {}
        """One for each step, pixel type and number of halvings, so a handful."""

    def for_frame(self, shape: tuple[int, ...]) -> Engine:
        """A frame of several tiles stays on the CPU, and its tiles visit the network."""
        return self if min(shape) >= LEAST_SIDE_PX and max(shape) <= self.tile_px else self._tiled

    def run(self, step: Step, *values: Any, **choices: Any) -> tuple[Plane, ...]:
        values = tuple(map(_typed, values))
        forms = list(map(_form, values))
        key = repr((step.__name__, forms, choices))
        with self._lock:
            if key not in self._graphs:
                self._graphs[key] = open_session(trace(step, forms, choices).SerializeToString(), self._providers, 1)
        session = self._graphs[key]
        inputs = {f"input_{k}": value for k, value in enumerate(leaves(values))}
        return self._run(session, inputs, [output.name for output in session.get_outputs()])

    def network(self, image: Plane) -> Plane:
        return self._run(self.session, {"image": image}, ["maps"])[0]

    def fetch(self, value: Any) -> Array:
        return np.array(value.numpy())

    def _run(
        self, session: onnxruntime.InferenceSession, inputs: dict[str, Any], outputs: list[str]
    ) -> tuple[Any, ...]:
        binding = session.io_binding()
        for name, value in inputs.items():
            (binding.bind_cpu_input if isinstance(value, np.ndarray) else binding.bind_ortvalue_input)(name, value)
        for name in outputs:
            binding.bind_output(name, *self._memory)
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()  # the next session has a stream of its own
        return tuple(binding.get_outputs())


def open_engine(content: bytes, card: ModelCard | None, choice: Choice, remark: str) -> Engine:
    """Without a card it is someone else's detector, which is given whole inputs, as they are."""
    kind, number, plain, tile_px, threads = choice
    model, name = onnx.load_from_string(content), kind + f" (GPU {number})" * bool(number) + remark
    # Beyond the standard are operators that hold compiled engines, or that load a provider's plug-ins.
    if model.functions or any(node.domain not in ("", "ai.onnx") or _has_graph(node) for node in model.graph.node):
        raise Unusable("the model is not a plain graph of standard ONNX operators")
    if kind == "CoreML":
        options = {"ModelFormat": "MLProgram", "MLComputeUnits": "CPUAndGPU" if plain else "ALL"}
        return Engine(open_session(content, [(COREML, options)], threads), name, min(tile_px, TILE_PX))
    providers, memory = nvidia_providers(number)
    if kind == "TensorRT":
        wishes = {"device_id": number, "trt_fp16_enable": not plain} | (_profile(card, tile_px) if card else {})
        session = open_session(content, [(TENSORRT, wishes), *providers], threads)
    else:
        halved = in_half_precision(model).SerializeToString() if card and not plain else content
        session = open_session(halved, providers, threads)
    if card and not plain:
        return Resident(session, name, tile_px, providers, memory)
    return Engine(session, name, tile_px)


@functools.cache
def nvidia_providers(number: int) -> tuple[Providers, str]:
    """And the name of their memory."""
    with contextlib.redirect_stdout(io.StringIO()):  # it prints what it could not load
        onnxruntime.preload_dlls()
    # A timed search for the fastest convolution could pick differently in a replay, and takes much memory.
    choices = {"device_id": number, "cudnn_conv_algo_search": "HEURISTIC", "cudnn_conv_use_max_workspace": "0"}
    return [(CUDA, choices)], "cuda"


def in_half_precision(model: onnx.ModelProto) -> onnx.ModelProto:
    """The same model, changed in place. Its input and output stay float32."""
    graph = model.graph
    if not {node.op_type for node in graph.node} <= HALVED:
        return model
    weights = {name for node in graph.node if node.op_type != "Resize" for name in node.input}
    for tensor in graph.initializer:
        if tensor.name in weights and not tensor.external_data:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), tensor.name))
    for names in (part for node in graph.node for part in (node.input, node.output)):
        names[:] = [f"{name}.half" if name in ("image", "maps") else name for name in names]
    graph.node.insert(0, helper.make_node("Cast", ["image"], ["image.half"], to=TensorProto.FLOAT16))
    graph.node.append(helper.make_node("Cast", ["maps.half"], ["maps"], to=TensorProto.FLOAT))
    graph.ClearField("value_info")
    return model


def _has_graph(node: onnx.NodeProto) -> bool:
    return any(attribute.HasField("g") or attribute.graphs for attribute in node.attribute)


def _profile(card: ModelCard, tile_px: int) -> dict[str, Any]:
    """One engine for every tile, or TensorRT would stop the run to build another at each new size."""
    multiple = card.multiple_px
    largest = (tile_px // multiple + 2 * (card.context_px // multiple) + 3) * multiple
    sides = {"min": multiple, "opt": max(1, tile_px // 2 // multiple) * multiple, "max": largest}
    return {f"trt_profile_{name}_shapes": f"image:1x1x{side}x{side}" for name, side in sides.items()}


def _typed(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_typed, value))
    if isinstance(value, np.ndarray):
        return np.ascontiguousarray(value, value.dtype if value.dtype in UPLOADED else np.float32)
    return np.array(value, np.int64 if isinstance(value, int) else np.float32) if np.isscalar(value) else value


def _form(value: Any) -> Form:
    if isinstance(value, tuple):
        return list(map(_form, value))
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.ndim
    return "float32", len(value.shape())  # as is every plane that one step hands to another
