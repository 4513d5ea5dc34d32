"""The engine for NVIDIA's GPUs. A frame goes up as raw integers, and only peaks and runs of pixels come back."""

import threading
from typing import Any

import numpy as np
import onnxruntime

from streamtrack.columns import Array
from streamtrack.detection.backend import Backend
from streamtrack.detection.engine import Engine, Step
from streamtrack.detection.gpu.nvidia import Cuda
from streamtrack.detection.gpu.resident.tracing import Signature, flattened, trace
from streamtrack.detection.pixel_operations import Plane
from streamtrack.detection.sessions import open_session

SMALLEST_SIDE_PX = 128
"""A smaller frame is quickly done on the CPU, and too narrow for the graphs to mirror at its edges."""
UPLOADED_TYPES = tuple(map(np.dtype, (np.uint8, np.uint16, np.int16, np.float32)))


class ResidentEngine(Engine):
    """Runs the steps as graphs, whose results stay in the GPU's memory until they are fetched."""

    def __init__(self, session: onnxruntime.InferenceSession, backend: Backend, tile_px: int, cuda: Cuda) -> None:
        super().__init__(session, backend, tile_px)
        self._cuda = cuda
        self._network_only = Engine(session, backend, tile_px)
        self._graphs: dict[str, onnxruntime.InferenceSession] = {}
        """The graph of each step, for each pixel type and number of halvings. There are only a few."""
        self._graphs_lock = threading.Lock()

    def for_frame(self, shape: tuple[int, ...]) -> Engine:
        """A frame that is tiny, or that needs several tiles, stays on the CPU, and only its tiles visit the GPU."""
        fits = min(shape) >= SMALLEST_SIDE_PX and max(shape) <= self.tile_px
        return self if fits else self._network_only

    def run(self, step: Step, *values: Any, **choices: Any) -> tuple[Plane, ...]:
        values = tuple(map(_as_uploaded, values))
        signatures = list(map(_signature, values))
        key = repr((step.__name__, signatures, choices))
        with self._graphs_lock:
            if key not in self._graphs:
                graph = trace(step, signatures, choices).SerializeToString()
                self._graphs[key] = open_session(graph, self._cuda.providers, threads=1)
        session = self._graphs[key]
        inputs = {f"input_{number}": value for number, value in enumerate(flattened(values))}
        return self._run_on_gpu(session, inputs, [output.name for output in session.get_outputs()])

    def network(self, image: Plane) -> Plane:
        return self._run_on_gpu(self.session, {"image": image}, ["maps"])[0]

    def fetch(self, value: Any) -> Array:
        return np.array(value.numpy())

    def _run_on_gpu(
        self, session: onnxruntime.InferenceSession, inputs: dict[str, Any], outputs: list[str]
    ) -> tuple[Any, ...]:
        binding = session.io_binding()
        for name, value in inputs.items():
            if isinstance(value, np.ndarray):
                binding.bind_cpu_input(name, value)
            else:
                binding.bind_ortvalue_input(name, value)
        for name in outputs:
            binding.bind_output(name, self._cuda.memory, self._cuda.number)
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()  # the next session has a stream of its own
        return tuple(binding.get_outputs())


def _as_uploaded(value: Any) -> Any:
    """Numbers and arrays as arrays of a type that the graphs take. What lies on the GPU already is left alone."""
    if isinstance(value, tuple):
        return tuple(map(_as_uploaded, value))
    if isinstance(value, np.ndarray):
        return np.ascontiguousarray(value, value.dtype if value.dtype in UPLOADED_TYPES else np.float32)
    if np.isscalar(value):
        return np.array(value, np.int64 if isinstance(value, int) else np.float32)
    return value


def _signature(value: Any) -> Signature:
    if isinstance(value, tuple):
        return list(map(_signature, value))
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.ndim
    return "float32", len(value.shape())  # as is every plane that one step hands to another
