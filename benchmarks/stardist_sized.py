"""A network of StarDist 2D's size with random weights, to time against: grid 2, depth 3, 32 filters and 32 rays."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def stardist_sized(side: int) -> bytes:
    """Build the ONNX model, for a square input of this side."""
    rng = np.random.default_rng(0)
    nodes = []
    tensors = [numpy_helper.from_array(np.array([1, 1, 2, 2], "f4"), "twice")]
    widths = {"image": 1}

    def add(kind, inputs, width=None, **attributes):
        name = f"node{len(nodes)}"
        nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        widths[name] = width or widths[inputs[0]]
        return name

    def convolve(x, width, size):
        weight = rng.normal(0, (2 / widths[x] / size**2) ** 0.5, (width, widths[x], size, size))
        for values in (weight, rng.normal(0, 0.1, width)):
            tensors.append(numpy_helper.from_array(values.astype("f4"), f"tensor{len(tensors)}"))
        return add("Conv", [x, tensors[-2].name, tensors[-1].name], width, pads=[size // 2] * 4)

    def block(x, *outputs):
        for width in outputs:
            x = add("Relu", [convolve(x, width, 3)])
        return x

    x = "image"
    skips = []
    for width in (32, 32, 64, 128):
        skips.append(block(x, width, width))
        x = add("MaxPool", [skips[-1]], kernel_shape=[2, 2], strides=[2, 2])
    x = block(x, 256, 128)
    for outputs in ((128, 64), (64, 32), (32, 32)):
        x = add("Resize", [x, "", "twice"], coordinate_transformation_mode="asymmetric", nearest_mode="floor")
        x = block(add("Concat", [x, skips.pop()], 2 * widths[x], axis=1), *outputs)
    x = convolve(block(x, 128), 33, 1)
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 1, side, side])
    output = helper.make_tensor_value_info(x, TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "stardist_sized", [image], [output], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9).SerializeToString()
