"""Converts a network to float16, in which NVIDIA's GPUs compute faster."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

KNOWN_OPERATORS = {"Conv", "Relu", "Add", "Resize"}
"""The operators of the networks that streamtrack trains. Any other network runs as it is stored."""


def in_half_precision(model: onnx.ModelProto) -> onnx.ModelProto:
    """Change the model in place, and return it. Its input and output stay float32."""
    graph = model.graph
    if not {node.op_type for node in graph.node} <= KNOWN_OPERATORS:
        return model
    weights: set[str] = set()
    for node in graph.node:
        if node.op_type != "Resize":  # its scales must stay float32
            weights.update(node.input)
        for names in (node.input, node.output):
            names[:] = [f"{name}.half" if name in ("image", "maps") else name for name in names]
    for tensor in graph.initializer:
        if tensor.name in weights and not tensor.external_data:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), tensor.name))
    graph.node.insert(0, helper.make_node("Cast", ["image"], ["image.half"], to=TensorProto.FLOAT16))
    graph.node.append(helper.make_node("Cast", ["maps.half"], ["maps"], to=TensorProto.FLOAT))
    graph.ClearField("value_info")
    return model
