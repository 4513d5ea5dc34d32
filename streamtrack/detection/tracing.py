"""Turns a step into an ONNX graph, by calling it on stand-ins for its arrays. Any frame size fits the graph."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from streamtrack.detection.engine import Step
from streamtrack.detection.planes import Plane, Planes, Pointwise, Size, unchanged

OPSET, IR_VERSION = 18, 9
END = 2**31 - 1
Form = tuple[str, int] | list["Form"]
"""An array's type and number of axes, or those of each in a size."""


def _operator(kind: str, dtype: type | None = None) -> Callable[["Value", Any], "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        pair = self.tracer.alike(self, other)
        return self.tracer.node(kind, *pair, dtype=dtype, ndim=max(one.ndim for one in pair))

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """Behaves as the array would, as far as steps need."""

    tracer: "Tracer"
    name: str
    dtype: np.dtype[Any]
    ndim: int

    __add__, __sub__, __mul__, __truediv__ = map(_operator, ("Add", "Sub", "Mul", "Div"))
    __floordiv__ = _operator("Div")  # of sizes, which are whole and never negative
    __gt__, __ge__, __lt__, __and__ = (_operator(kind, bool) for kind in ("Greater", "GreaterOrEqual", "Less", "And"))

    def __abs__(self) -> "Value":
        return self.tracer.node("Abs", self)

    def __neg__(self) -> "Value":
        return self.tracer.node("Neg", self)

    def __getitem__(self, key: Any) -> "Value":
        """Slices, with new axes or whole numbers before them."""
        node, value, parts = self.tracer.node, self, list(key) if isinstance(key, tuple) else [key]
        if parts[0] is None:
            return node("Unsqueeze", self, np.arange(len(parts)), ndim=self.ndim + len(parts))
        while parts and not isinstance(parts[0], slice):
            value = node("Gather", value, np.array(parts.pop(0)), ndim=value.ndim - 1)
        if not parts:
            return value
        spans = [(one.start or 0, END if one.stop is None else one.stop, one.step or 1) for one in parts]
        starts, stops, steps = map(self.tracer.vector, zip(*spans, strict=True))
        return node("Slice", value, starts, stops, np.arange(len(parts)), steps)

    @property
    def shape(self) -> tuple["Value", ...]:
        sides = self.tracer.node("Shape", self, dtype=np.int64, ndim=1)
        return tuple(sides[axis] for axis in range(self.ndim))

    @property
    def size(self) -> "Value":
        return self.tracer.node("Size", self, dtype=np.int64, ndim=0)

    def astype(self, dtype: Any) -> "Value":
        kind = np.dtype(dtype)
        return self if kind == self.dtype else self.tracer.node("Cast", self, dtype=kind, to=_element(kind))

    def reshape(self, *shape: Any) -> "Value":
        return self.tracer.node("Reshape", self, self.tracer.vector(shape), ndim=len(shape))

    def max(self) -> "Value":
        return self.tracer.node("ReduceMax", self, ndim=0, keepdims=0)

    def mean(self) -> "Value":
        return self.tracer.node("ReduceMean", self.astype(np.float32), ndim=0, keepdims=0)


class Tracer(Planes):
    """Every operator that it writes has a CUDA kernel. Planes are float32 throughout, labels included."""

    def __init__(self) -> None:
        self.graph = helper.make_graph([], "step", [], [])

    def node(self, kind: str, *inputs: Any, dtype: Any = None, ndim: int | None = None, **attributes: Any) -> Value:
        """The result is like the first input, unless told otherwise. None leaves an input out."""
        values = [self._constant(one) if isinstance(one, np.ndarray) else one for one in inputs]
        name = f"{kind}_{len(self.graph.node)}"
        names, outputs = [one.name if one else "" for one in values], [name, *[f"{name}_at"] * (kind == "TopK")]
        self.graph.node.append(helper.make_node(kind, names, outputs, name, **attributes))
        return Value(self, name, np.dtype(dtype or values[0].dtype), values[0].ndim if ndim is None else ndim)

    def alike(self, *values: Any) -> list[Value]:
        """In one type: the first of float32, int64 and bool that any array among them has."""
        kinds = {one.dtype.kind for one in values if isinstance(one, Value)}
        dtype = np.float32 if "f" in kinds else np.int64 if "i" in kinds else bool
        return [one.astype(dtype) if isinstance(one, Value) else self._constant(np.array(one, dtype)) for one in values]

    def vector(self, numbers: Sequence[Any]) -> Value:
        if not any(isinstance(one, Value) for one in numbers):
            return self._constant(np.array(numbers, np.int64))
        return self.node("Concat", *(one[None] for one in self.alike(*numbers)), axis=0)

    def floats(self, image: Plane, blank: Plane = 0) -> Plane:
        pixels = image.astype(np.float32)
        return self._where((abs(pixels) > 0) & (abs(pixels) < np.inf), pixels, blank)

    def resize(self, x: Plane, size: Size, before: Pointwise = unchanged, after: Pointwise = unchanged) -> Plane:
        return after(self._resize(before(x), size, mode="linear"))

    def subtract_resized(self, x: Plane, coarse: Plane) -> Plane:
        return x - self.resize(coarse, x.shape)

    def resize_labels(self, x: Plane, size: Size) -> Plane:
        return self._resize(x, size, mode="nearest", nearest_mode="round_prefer_ceil")

    def shrink(self, x: Plane, size: Size, factor: int) -> Plane:
        for new in size:
            # In units of 1 / new of a pixel, every edge is a whole number.
            old = x.shape[0]
            low = self._range(new) * old
            total = None
            for k in range(factor + 2):
                row = low // new + k
                covered = self.node("Min", low + old, row * new + new) - self.maximum(low, row * new)
                weight = (self.maximum(covered, 0).astype(np.float32) / old).reshape(-1, 1)
                part = self.node("Gather", x, self.node("Min", row, old - 1)) * weight
                total = part if total is None else total + part
            x = self.node("Transpose", total)
        return x

    def pad(self, x: Plane, size: Size) -> Plane:
        return self.node("Pad", x, self.vector([0, 0, *(new - old for new, old in zip(size, x.shape, strict=True))]))

    def blur(self, x: Plane, side: int) -> Plane:
        return self._pool("AveragePool", x, side, "reflect")

    def halve(self, x: Plane) -> Plane:
        return self.blur(x, 2)[::2, ::2]

    def dilate(self, x: Plane, side: int) -> Plane:
        return self._pool("MaxPool", x, side, "edge")

    def erode(self, x: Plane, side: int) -> Plane:
        return -self.dilate(-x, side)

    def maximum(self, a: Plane, b: Plane) -> Plane:
        return self.node("Max", *self.alike(a, b))

    def clip(self, x: Plane, low: float, high: float) -> Plane:
        return self.node("Min", *self.alike(self.maximum(x, low), high))

    def arcsinh(self, x: Plane) -> Plane:
        """CUDA has no kernel for it."""
        size = self.clip(abs(x), 0, 1e18)  # whose square is finite
        magnitude = self.node("Log", size + self.node("Sqrt", size * size + 1))
        return self._where(x > 0, magnitude, -magnitude)

    def lower_quartile(self, x: Plane) -> Plane:
        return self.node("TopK", x.reshape(-1), (x.size // 4 + 1)[None], largest=0).max()

    def pick(self, stack: Plane, chosen: Plane) -> tuple[Plane, Plane]:
        at = self._nonzero(chosen)
        return at, self.node("Gather", stack.reshape(stack.shape[0], -1), at, axis=1)

    def follow(self, x: Plane, down: Plane, right: Plane) -> Plane:
        height, width = x.shape
        row, column = (
            self.clip(self.node("Round", offset + self._range(side).reshape(*along)), 0, side - 1).astype(np.int64)
            for offset, side, along in ((down, height, (-1, 1)), (right, width, (1, -1)))
        )
        return self.node("Gather", x.astype(np.float32).reshape(-1), row * width + column, ndim=2)

    def runs(self, labels: Plane) -> tuple[Plane, Plane]:
        before = self.node("Pad", labels[:, :-1], np.array([0, 1, 0, 0]), np.array(-1, np.float32))
        start = self._nonzero(abs(labels - before) > 0)
        return start, self.node("Gather", labels.reshape(-1), start)

    def _constant(self, array: Any) -> Value:
        name = f"constant_{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return Value(self, name, array.dtype, array.ndim)

    def _where(self, condition: Value, a: Value, b: Any) -> Value:
        return self.node("Where", condition, *self.alike(a, b), dtype=a.dtype)

    def _range(self, stop: Value) -> Value:
        return self.node("Range", *self.alike(0, stop, 1), ndim=1)

    def _nonzero(self, chosen: Value) -> Value:
        return self.node("NonZero", chosen.reshape(-1), dtype=np.int64).reshape(-1)

    def _resize(self, x: Value, size: Size, **how: Any) -> Value:
        resized = self.node("Resize", x[None, None], None, None, self.vector([1, 1, *size]), **how)
        return self.node("Squeeze", resized, np.arange(2), ndim=2)

    def _pool(self, kind: str, x: Value, side: int, border: str) -> Value:
        """With OpenCV's anchor. cuDNN pads both ends alike, so the padding is done first."""
        padded = self.node("Pad", x, np.repeat([side // 2, (side - 1) // 2], 2), mode=border)
        return self.node("Squeeze", self.node(kind, padded[None, None], kernel_shape=[side] * 2), np.arange(2), ndim=2)


def trace(step: Step, forms: Sequence[Form], choices: dict[str, Any]) -> onnx.ModelProto:
    """The graph's inputs are the step's arrays, in the order of `leaves`."""
    tracer = Tracer()

    def stand_in(form: Form) -> Any:
        if isinstance(form, list):
            return tuple(map(stand_in, form))
        value = Value(tracer, f"input_{len(tracer.graph.input)}", np.dtype(form[0]), form[1])
        tracer.graph.input.append(_declared(value))
        return value

    tracer.graph.output.extend(map(_declared, step(tracer, *map(stand_in, forms), **choices)))
    return helper.make_model(tracer.graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)


def leaves(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        yield from value if isinstance(value, tuple) else [value]


def _declared(value: Value) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(value.name, _element(value.dtype), [None] * value.ndim)


def _element(dtype: np.dtype[Any]) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)
