"""Opens an engine on a GPU."""

import onnx

from streamtrack.detection.backend import Backend
from streamtrack.detection.engine import TILE_PX, Engine
from streamtrack.detection.gpu import nvidia
from streamtrack.detection.gpu.configuration import Configuration
from streamtrack.detection.gpu.half_precision import in_half_precision
from streamtrack.detection.gpu.resident.engine import ResidentEngine
from streamtrack.detection.gpu.webgpu import WebGpuEngine
from streamtrack.detection.model_format import ModelCard
from streamtrack.detection.sessions import COREML, TENSORRT, UnusableDeviceError, open_session


def open_engine(content: bytes, card: ModelCard | None, configuration: Configuration) -> Engine:
    """An engine for the model file with this content. One without a card is someone else's, and runs as stored."""
    model = onnx.load_from_string(content)
    _require_standard_operators(model)
    if configuration.backend.is_nvidia:
        return _open_on_nvidia(model, card, configuration)
    tile_px = min(configuration.tile_px, TILE_PX)  # these GPUs often share the computer's memory
    if configuration.backend is Backend.WEBGPU:
        return WebGpuEngine(content, configuration.number, configuration.threads, tile_px)
    options = {"ModelFormat": "MLProgram", "MLComputeUnits": "CPUAndGPU" if configuration.is_plain else "ALL"}
    return Engine(open_session(content, [(COREML, options)], configuration.threads), Backend.COREML, tile_px)


def _open_on_nvidia(model: onnx.ModelProto, card: ModelCard | None, configuration: Configuration) -> Engine:
    cuda = nvidia.load_cuda(configuration.number or 0)
    providers = cuda.providers
    is_resident = card is not None and not configuration.is_plain
    if configuration.backend is Backend.TENSORRT:
        profile = nvidia.tensorrt_profile(card, configuration.tile_px) if card else {}
        options = {"device_id": cuda.number, "trt_fp16_enable": not configuration.is_plain, **profile}
        providers = [(TENSORRT, options), *providers]
    elif is_resident:
        model = in_half_precision(model)
    session = open_session(model.SerializeToString(), providers, configuration.threads)
    if is_resident:
        return ResidentEngine(session, configuration.backend, configuration.tile_px, cuda)
    return Engine(session, configuration.backend, configuration.tile_px)


def _require_standard_operators(model: onnx.ModelProto) -> None:
    """Beyond the standard are operators that hold compiled engines, or that load a provider's plug-ins."""
    nodes = model.graph.node
    if model.functions or any(node.domain not in ("", "ai.onnx") or _has_subgraph(node) for node in nodes):
        raise UnusableDeviceError("the model is not a plain graph of standard ONNX operators")


def _has_subgraph(node: onnx.NodeProto) -> bool:
    return any(attribute.HasField("g") or attribute.graphs for attribute in node.attribute)
