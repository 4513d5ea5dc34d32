"""Turns a step into an ONNX graph, by calling it on stand-ins for its arrays. Any frame size fits the graph."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from streamtrack.detection.engine import Step
from streamtrack.detection.pixel_operations import LARGEST_TO_SQUARE, Plane, Planes, Pointwise, Size, unchanged

OPSET = 18
IR_VERSION = 9
END = 2**31 - 1
"""Stands for the open end of a slice."""
Signature = tuple[str, int] | list["Signature"]
"""An array's type and number of axes, or those of each in a size."""


def _operator(kind: str, dtype: type | None = None) -> Callable[["Value", Any], "Value"]:
    """The method for an arithmetic operator or a comparison, which adds an ONNX node of this kind."""

    def apply(self: "Value", other: Any) -> "Value":
        pair = self.tracer.alike(self, other)
        return self.tracer.node(kind, *pair, dtype=dtype, ndim=max(value.ndim for value in pair))

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """Stands for an array while a step is traced, and behaves as the array would, as far as steps need."""

    tracer: "Tracer"
    name: str
    dtype: np.dtype[Any]
    ndim: int

    __add__ = _operator("Add")
    __sub__ = _operator("Sub")
    __mul__ = _operator("Mul")
    __truediv__ = _operator("Div")
    __floordiv__ = _operator("Div")  # of sizes, which are whole and never negative
    __gt__ = _operator("Greater", bool)
    __ge__ = _operator("GreaterOrEqual", bool)
    __lt__ = _operator("Less", bool)
    __and__ = _operator("And", bool)

    def __abs__(self) -> "Value":
        return self.tracer.node("Abs", self)

    def __neg__(self) -> "Value":
        return self.tracer.node("Neg", self)

    def __getitem__(self, key: Any) -> "Value":
        """Slices, with new axes or whole numbers before them."""
        node = self.tracer.node
        parts = list(key) if isinstance(key, tuple) else [key]
        if parts[0] is None:
            return node("Unsqueeze", self, np.arange(len(parts)), ndim=self.ndim + len(parts))
        value = self
        while parts and not isinstance(parts[0], slice):
            value = node("Gather", value, np.array(parts.pop(0)), ndim=value.ndim - 1)
        if not parts:
            return value
        spans = [(part.start or 0, END if part.stop is None else part.stop, part.step or 1) for part in parts]
        starts, stops, steps = map(self.tracer.vector, zip(*spans, strict=True))
        return node("Slice", value, starts, stops, np.arange(len(parts)), steps)

    @property
    def shape(self) -> tuple["Value", ...]:
        """The length of each axis, which is known only when the graph runs."""
        sides = self.tracer.node("Shape", self, dtype=np.int64, ndim=1)
        return tuple(sides[axis] for axis in range(self.ndim))

    @property
    def size(self) -> "Value":
        """The number of elements."""
        return self.tracer.node("Size", self, dtype=np.int64, ndim=0)

    def astype(self, dtype: Any) -> "Value":
        """The array in another type."""
        kind = np.dtype(dtype)
        return self if kind == self.dtype else self.tracer.node("Cast", self, dtype=kind, to=_element(kind))

    def reshape(self, *shape: Any) -> "Value":
        """The array in another shape."""
        return self.tracer.node("Reshape", self, self.tracer.vector(shape), ndim=len(shape))

    def max(self) -> "Value":
        """The largest element."""
        return self.tracer.node("ReduceMax", self, ndim=0, keepdims=0)

    def mean(self) -> "Value":
        """The mean of all elements."""
        return self.tracer.node("ReduceMean", self.astype(np.float32), ndim=0, keepdims=0)


class Tracer(Planes):
    """Writes the operations of `Planes` into a graph, in place of computing them.

    Every operator that it writes has a CUDA kernel. Planes are float32 throughout, labels included.
    """

    def __init__(self) -> None:
        self.graph = helper.make_graph([], "step", [], [])

    def node(self, kind: str, *inputs: Any, dtype: Any = None, ndim: int | None = None, **attributes: Any) -> Value:
        """Add an operator to the graph. Its result is like its first input by default. None leaves an input out."""
        values = [self._constant(given) if isinstance(given, np.ndarray) else given for given in inputs]
        name = f"{kind}_{len(self.graph.node)}"
        names = [value.name if value else "" for value in values]
        outputs = [name, f"{name}_indices"] if kind == "TopK" else [name]
        self.graph.node.append(helper.make_node(kind, names, outputs, name, **attributes))
        return Value(self, name, np.dtype(dtype or values[0].dtype), values[0].ndim if ndim is None else ndim)

    def alike(self, *values: Any) -> list[Value]:
        """The values in one type: the first of float32, int64 and bool that any array among them has."""
        kinds = {value.dtype.kind for value in values if isinstance(value, Value)}
        dtype: type = bool
        if "f" in kinds:
            dtype = np.float32
        elif "i" in kinds:
            dtype = np.int64
        return [
            value.astype(dtype) if isinstance(value, Value) else self._constant(np.array(value, dtype))
            for value in values
        ]

    def vector(self, numbers: Sequence[Any]) -> Value:
        """A vector of whole numbers, some of which may be known only when the graph runs."""
        if not any(isinstance(number, Value) for number in numbers):
            return self._constant(np.array(numbers, np.int64))
        return self.node("Concat", *(number[None] for number in self.alike(*numbers)), axis=0)

    def floats(self, image: Plane, blank: Plane = 0) -> Plane:
        pixels = image.astype(np.float32)
        return self._where((abs(pixels) > 0) & (abs(pixels) < np.inf), pixels, blank)

    def resize(self, plane: Plane, size: Size, before: Pointwise = unchanged, after: Pointwise = unchanged) -> Plane:
        return after(self._resize(before(plane), size, mode="linear"))

    def subtract_resized(self, plane: Plane, coarse: Plane) -> Plane:
        return plane - self.resize(coarse, plane.shape)

    def resize_labels(self, plane: Plane, size: Size) -> Plane:
        return self._resize(plane, size, mode="nearest", nearest_mode="round_prefer_ceil")

    def shrink(self, plane: Plane, size: Size, factor: int) -> Plane:
        for new in size:
            # In units of 1 / new of a pixel, every edge is a whole number.
            old = plane.shape[0]
            low = self._range(new) * old
            total = None
            for step in range(factor + 2):
                row = low // new + step
                covered = self.node("Min", low + old, row * new + new) - self.maximum(low, row * new)
                weight = (self.maximum(covered, 0).astype(np.float32) / old).reshape(-1, 1)
                part = self.node("Gather", plane, self.node("Min", row, old - 1)) * weight
                total = part if total is None else total + part
            plane = self.node("Transpose", total)
        return plane

    def pad(self, plane: Plane, size: Size) -> Plane:
        return self.node(
            "Pad", plane, self.vector([0, 0, *(new - old for new, old in zip(size, plane.shape, strict=True))])
        )

    def blur(self, plane: Plane, side: int) -> Plane:
        return self._pool("AveragePool", plane, side, "reflect")

    def halve(self, plane: Plane) -> Plane:
        return self.blur(plane, 2)[::2, ::2]

    def dilate(self, plane: Plane, side: int) -> Plane:
        return self._pool("MaxPool", plane, side, "edge")

    def erode(self, plane: Plane, side: int) -> Plane:
        return -self.dilate(-plane, side)

    def maximum(self, first: Plane, second: Plane) -> Plane:
        return self.node("Max", *self.alike(first, second))

    def clip(self, plane: Plane, low: float, high: float) -> Plane:
        return self.node("Min", *self.alike(self.maximum(plane, low), high))

    def arcsinh(self, plane: Plane) -> Plane:
        """By its formula, since CUDA has no kernel for it."""
        size = self.clip(abs(plane), 0, LARGEST_TO_SQUARE)
        magnitude = self.node("Log", size + self.node("Sqrt", size * size + 1))
        return self._where(plane > 0, magnitude, -magnitude)

    def lower_quartile(self, plane: Plane) -> Plane:
        return self.node("TopK", plane.reshape(-1), (plane.size // 4 + 1)[None], largest=0).max()

    def pick(self, stack: Plane, chosen: Plane) -> tuple[Plane, Plane]:
        indices = self._nonzero(chosen)
        return indices, self.node("Gather", stack.reshape(stack.shape[0], -1), indices, axis=1)

    def follow(self, plane: Plane, down: Plane, right: Plane) -> Plane:
        height, width = plane.shape
        row = self._nearest_index(down + self._range(height).reshape(-1, 1), height)
        column = self._nearest_index(right + self._range(width).reshape(1, -1), width)
        return self.node("Gather", plane.astype(np.float32).reshape(-1), row * width + column, ndim=2)

    def runs(self, labels: Plane) -> tuple[Plane, Plane]:
        before = self.node("Pad", labels[:, :-1], np.array([0, 1, 0, 0]), np.array(-1, np.float32))
        start = self._nonzero(abs(labels - before) > 0)
        return start, self.node("Gather", labels.reshape(-1), start)

    def _constant(self, array: Any) -> Value:
        name = f"constant_{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return Value(self, name, array.dtype, array.ndim)

    def _where(self, condition: Value, if_true: Value, if_false: Any) -> Value:
        return self.node("Where", condition, *self.alike(if_true, if_false), dtype=if_true.dtype)

    def _range(self, stop: Value) -> Value:
        return self.node("Range", *self.alike(0, stop, 1), ndim=1)

    def _nearest_index(self, place: Value, length: Plane) -> Value:
        index: Value = self.clip(self.node("Round", place), 0, length - 1)
        return index.astype(np.int64)

    def _nonzero(self, chosen: Value) -> Value:
        return self.node("NonZero", chosen.reshape(-1), dtype=np.int64).reshape(-1)

    def _resize(self, plane: Value, size: Size, **how: Any) -> Value:
        resized = self.node("Resize", plane[None, None], None, None, self.vector([1, 1, *size]), **how)
        return self.node("Squeeze", resized, np.arange(2), ndim=2)

    def _pool(self, kind: str, plane: Value, side: int, border: str) -> Value:
        """A filter over a square, with OpenCV's anchor. cuDNN pads both ends alike, so the padding is done first."""
        padded = self.node("Pad", plane, np.repeat([side // 2, (side - 1) // 2], 2), mode=border)
        return self.node("Squeeze", self.node(kind, padded[None, None], kernel_shape=[side] * 2), np.arange(2), ndim=2)


def trace(step: Step, signatures: Sequence[Signature], choices: dict[str, Any]) -> onnx.ModelProto:
    """The graph of a step. Its inputs are the step's arrays, in the order of `flattened`."""
    tracer = Tracer()

    def stand_in(signature: Signature) -> Any:
        if isinstance(signature, list):
            return tuple(map(stand_in, signature))
        dtype, ndim = signature
        value = Value(tracer, f"input_{len(tracer.graph.input)}", np.dtype(dtype), ndim)
        tracer.graph.input.append(_declared(value))
        return value

    tracer.graph.output.extend(map(_declared, step(tracer, *map(stand_in, signatures), **choices)))
    return helper.make_model(tracer.graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)


def flattened(values: Sequence[Any]) -> Iterator[Any]:
    """The values, with each size replaced by its numbers."""
    for value in values:
        yield from value if isinstance(value, tuple) else [value]


def _declared(value: Value) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(value.name, _element(value.dtype), [None] * value.ndim)


def _element(dtype: np.dtype[Any]) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)
