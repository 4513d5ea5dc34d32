"""What runs a model's network, and the steps before and after it."""

from collections.abc import Callable
from typing import Any

import onnxruntime

from streamtrack.columns import Array
from streamtrack.detection.planes import HOST, Plane

Step = Callable[..., tuple[Plane, ...]]
TILE_PX = 1280
"""Bounds the network's memory, whatever the frame's size."""


class Engine:
    """The steps run on the CPU, and arrays are handed to the session wherever that runs."""

    def __init__(self, session: onnxruntime.InferenceSession, name: str = "CPU", tile_px: int = TILE_PX) -> None:
        self.session, self.name, self.tile_px = session, name, tile_px

    def for_frame(self, shape: tuple[int, ...]) -> "Engine":
        """The engine for a frame that is rescaled to this shape."""
        return self

    def run(self, step: Step, *values: Any, **choices: Any) -> tuple[Plane, ...]:
        return step(HOST, *values, **choices)

    def network(self, image: Plane) -> Plane:
        return self.session.run(["maps"], {"image": image})[0]

    def fetch(self, value: Any) -> Array:
        """One of the results of `run`, as an array."""
        array: Array = value
        return array
