"""The kinds of device that a detector can run on, and what a user's `--device` asks for."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from streamtrack.errors import StreamtrackError


class Backend(StrEnum):
    """What computes a frame's detections. A run stores the value with each frame."""

    CPU = "CPU"
    CUDA = "CUDA"
    TENSORRT = "TensorRT"
    WEBGPU = "WebGPU"
    COREML = "CoreML"
    OTHER_GPU = "GPU"
    """A GPU that another library, such as StarDist, chose by itself."""

    @property
    def is_gpu(self) -> bool:
        """Whether it leaves the CPU free for other work."""
        return self is not Backend.CPU

    @property
    def is_nvidia(self) -> bool:
        """Whether it runs on NVIDIA's own libraries."""
        return self in (Backend.CUDA, Backend.TENSORRT)


@dataclass(frozen=True)
class DeviceRequest:
    """The device that a user asked for."""

    backend: Backend | None
    """None stands for `auto`."""
    number: int | None = None
    """Which GPU, counting from 0, if one was named."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a value of `--device`, such as "auto", "webgpu" or "cuda:1"."""
        if not re.fullmatch(r"cpu|coreml|(auto|cuda|tensorrt|webgpu)(:[0-9]{1,3})?", text):
            raise StreamtrackError(
                f"There is no device {text!r}. "
                "Choose auto, cpu, cuda, webgpu, tensorrt or coreml, or a GPU as in cuda:1."
            )
        name, _, number = text.partition(":")
        backend = None if name == "auto" else Backend[name.upper()]
        return cls(backend, int(number) if number else None)
