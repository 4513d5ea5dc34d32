"""What runs a model's network, and the steps before and after it."""

from collections.abc import Callable
from typing import Any

import onnxruntime

from streamtrack.columns import Array
from streamtrack.detection.backend import Backend
from streamtrack.detection.pixel_operations import HOST, Plane

Step = Callable[..., tuple[Plane, ...]]
"""A function of a `Planes` and some arrays, as `pixel_operations` describes."""
TILE_PX = 1280
"""A larger frame goes through the network in tiles of about this side, which bounds the memory that it takes."""


class Engine:
    """Runs the steps on the CPU, and hands arrays to the network wherever its session runs."""

    def __init__(
        self, session: onnxruntime.InferenceSession, backend: Backend = Backend.CPU, tile_px: int = TILE_PX
    ) -> None:
        self.session = session
        self.backend = backend
        self.tile_px = tile_px

    def for_frame(self, shape: tuple[int, ...]) -> "Engine":
        """The engine for a frame that is rescaled to this shape."""
        return self

    def run(self, step: Step, *values: Any, **choices: Any) -> tuple[Plane, ...]:
        """Run a step on arrays and numbers. It may branch only on its `choices`."""
        return step(HOST, *values, **choices)

    def network(self, image: Plane) -> Plane:
        """The maps that a streamtrack network gives for an input of shape (1, 1, height, width)."""
        return self.infer({"image": image}, ["maps"])

    def infer(self, inputs: dict[str, Array], outputs: list[str] | None = None) -> Array:
        """The first output of a network of any kind."""
        first: Array = self.session.run(outputs, inputs)[0]
        return first

    def fetch(self, value: Any) -> Array:
        """One of the results of `run` or `network`, as an array in the computer's memory."""
        array: Array = value
        return array
