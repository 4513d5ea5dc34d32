"""Converts between a torch network and the ONNX file that holds it, with its card and its link weights."""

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
from streamtrack.detection.loading import load_network
from streamtrack.detection.model_format import LINK_WEIGHTS_KEY, METADATA_KEY, ModelCard
from streamtrack.errors import StreamtrackError
from streamtrack.linking.weights import LinkWeights
from streamtrack.training.network import MULTIPLE_PX, WIDTHS, Network

TOLERANCE = 1e-2
"""By how much the file's output may differ from torch's."""


def to_onnx(network: nn.Module) -> onnx.ModelProto:
    """Export a network, for pictures of any size whose sides are multiples of MULTIPLE_PX."""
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


def blended(trained: onnx.ModelProto, start: onnx.ModelProto, share: float) -> onnx.ModelProto:
    """A model whose weights lie this share of the way from `start` to the model that was trained from it."""
    blend = onnx.ModelProto()
    blend.CopyFrom(trained)
    for new, old in zip(_convolution_weights(blend.graph), _convolution_weights(start.graph), strict=True):
        values = share * onnx.numpy_helper.to_array(new) + (1 - share) * onnx.numpy_helper.to_array(old)
        new.CopyFrom(onnx.numpy_helper.from_array(values, new.name))
    return blend


def _convolution_weights(graph: onnx.GraphProto) -> list[onnx.TensorProto]:
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    weights = []
    for node in _convolutions(graph):
        weights += [tensors[name] for name in node.input[1:]]
    return weights


def _convolutions(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    return [node for node in graph.node if node.op_type == "Conv"]


def _halves_picture(convolution: onnx.NodeProto) -> bool:
    return any(attribute.name == "strides" and 2 in attribute.ints for attribute in convolution.attribute)


def write(model: onnx.ModelProto, card: ModelCard, weights: LinkWeights | None, path: Path) -> None:
    """Write a model file with its card and its link weights. The file appears whole or not at all."""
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
    output_channels = {tensor.name: tensor.dims[0] for tensor in graph.initializer if tensor.dims}
    filters = [node.input[1] for node in _convolutions(graph) if _halves_picture(node)]
    widths = [output_channels[name] for name in filters if name in output_channels]
    network = Network(widths if len(widths) == len(WIDTHS) else WIDTHS)
    fill(network, path, sample)
    return network


def fill(network: nn.Module, path: Path, sample: Array) -> None:
    """Give a network the weights of the file that was exported from one like it.

    The export folded each batch norm into its convolution. Each is set to undo its own normalising of a
    `sample` of inputs (N, height, width), so that training starts from the same function.
    """
    graph = read(path).graph
    arrays = {tensor.name: tensor for tensor in graph.initializer if not tensor.external_data}
    stored = [[arrays.get(name) for name in node.input[1:]] for node in _convolutions(graph)]
    mismatch = StreamtrackError(f"{path} has another architecture than this streamtrack trains. Use --fresh.")
    biases = []
    network.eval()

    def fill_convolution(layer: nn.Module, _: object) -> None:
        assert isinstance(layer, nn.Conv2d)
        tensors = stored.pop(0) if stored else []
        values = [torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in tensors if tensor is not None]
        if len(values) != 2 or values[0].shape != layer.weight.shape:
            raise mismatch
        weight, bias = values
        layer.weight.copy_(weight)
        if layer.bias is not None:
            layer.bias.copy_(bias)
        biases.append(bias)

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
