"""Between a torch network and the one ONNX file that holds it, its card and its link weights."""

import base64
import logging
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from streamtrack.atomic import replace_file
from streamtrack.columns import Array
from streamtrack.detection.contract import LINK_WEIGHTS_KEY, METADATA_KEY, ModelCard
from streamtrack.detection.loading import load_network
from streamtrack.errors import StreamtrackError
from streamtrack.linking.weights import LinkWeights
from streamtrack.training.network import MULTIPLE_PX, WIDTHS, Network

TOLERANCE = 1e-2


def to_onnx(network: nn.Module) -> onnx.ModelProto:
    sides = {axis: MULTIPLE_PX * torch.export.Dim(name) for axis, name in ((2, "rows"), (3, "columns"))}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it remarks on every optional package
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            network,
            (torch.zeros(2, 1, 64, 96),),
            input_names=["image"],
            output_names=["maps"],
            dynamic_shapes=[{0: torch.export.Dim("batch"), **sides}],
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    model.ir_version = 9
    graph = model.graph
    # The exporter's notes hold stack traces, with the paths of whoever trained.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    return model


def read(path: Path) -> onnx.ModelProto:
    """A model file, without any weights that it names in other files."""
    return onnx.load(path, load_external_data=False)


def halfway(model: onnx.ModelProto, start: Path) -> onnx.ModelProto:
    """The mean of a model's weights and those of the one that it was trained from."""
    mean = onnx.ModelProto()
    mean.CopyFrom(model)
    graphs = mean.graph, read(start).graph
    for ours, theirs in zip(*map(_convolution_weights, graphs), strict=True):
        values = (onnx.numpy_helper.to_array(ours) + onnx.numpy_helper.to_array(theirs)) / 2
        ours.CopyFrom(onnx.numpy_helper.from_array(values, ours.name))
    return mean


def _convolution_weights(graph: onnx.GraphProto) -> list[onnx.TensorProto]:
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    return [tensors[name] for node in graph.node if node.op_type == "Conv" for name in node.input[1:]]


def write(model: onnx.ModelProto, card: ModelCard, weights: LinkWeights | None, path: Path) -> None:
    """The file appears whole or not at all."""
    metadata = {METADATA_KEY: card.model_dump_json()}
    if weights:
        metadata[LINK_WEIGHTS_KEY] = base64.b64encode(weights.to_bytes()).decode()
    onnx.helper.set_model_props(model, metadata)
    replace_file(path, model.SerializeToString())


def check(network: Network, path: Path, probe: Array) -> float:
    """The largest difference between torch and onnxruntime on one input. Raises if it is too large."""
    with torch.no_grad():
        expected = network(torch.from_numpy(probe)[None, None])[0].numpy()
    difference = float(np.abs(load_network(path, "cpu").maps(probe) - expected).max())
    if not difference < TOLERANCE:
        raise StreamtrackError(f"The ONNX file differs from torch by {difference:.3g}. Upgrade torch and onnxruntime.")
    return difference


def from_onnx(path: Path, sample: Array) -> Network:
    """A network that computes what the model file does, and can be trained on. `sample` is as for `fill`."""
    # Each level begins with a convolution that halves the picture.
    graph = read(path).graph
    outputs = {tensor.name: tensor.dims[0] for tensor in graph.initializer if tensor.dims}
    halving = [node for node in graph.node if any(one.name == "strides" and 2 in one.ints for one in node.attribute)]
    widths = [outputs[node.input[1]] for node in halving if node.op_type == "Conv" and node.input[1] in outputs]
    network = Network(widths if len(widths) == len(WIDTHS) else WIDTHS)
    fill(network, path, sample)
    return network


def fill(network: nn.Module, path: Path, sample: Array) -> None:
    """Gives a network the weights of the file that was exported from one like it.

    The export folded each batch norm into its convolution. Each is set to undo its own normalising of a
    `sample` of inputs (N, height, width), so that training starts from the same function.
    """
    graph = read(path).graph
    arrays = {tensor.name: tensor for tensor in graph.initializer if not tensor.external_data}
    stored = [[arrays.get(name) for name in node.input[1:]] for node in graph.node if node.op_type == "Conv"]
    foreign = StreamtrackError(f"{path} has another architecture than this streamtrack trains. Use --fresh.")
    biases = []
    network.eval()

    def fill_convolution(layer: nn.Module, _: object) -> None:
        assert isinstance(layer, nn.Conv2d)
        tensors = stored.pop(0) if stored else []
        if (
            len(tensors) != 2
            or tensors[0] is None
            or tensors[1] is None
            or tuple(tensors[0].dims) != layer.weight.shape
        ):
            raise foreign
        weight, bias = (torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in (tensors[0], tensors[1]))
        layer.weight.copy_(weight)
        biases.append(bias if layer.bias is None else layer.bias.copy_(bias))

    def fill_norm(layer: nn.Module, inputs: tuple[torch.Tensor]) -> None:
        assert isinstance(layer, nn.BatchNorm2d)
        variance, mean = torch.var_mean(inputs[0], dim=(0, 2, 3))
        state = {"running_mean": mean, "running_var": variance, "weight": (variance + layer.eps).sqrt()}
        layer.load_state_dict(state | {"bias": mean + biases[-1]}, strict=False)

    # Filled as the sample passes through, which is the order that the file lists them in.
    hooks = [
        layer.register_forward_pre_hook(fill_convolution if isinstance(layer, nn.Conv2d) else fill_norm)
        for layer in network.modules()
        if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)
    ]
    with torch.no_grad():
        network(torch.from_numpy(sample)[:, None])
    for hook in hooks:
        hook.remove()
