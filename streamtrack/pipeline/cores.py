"""How many cores tracking may keep busy, and how a crew spends its part of them."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import cv2
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

STAGES = 4
"""Reading, detecting, linking and measuring."""
NETWORK_THREADS = 16
"""The most for one network."""


def usable_cores() -> int:
    """A batch system gives a job its cores by affinity."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def allowed_threads(asked: int | None, beside_camera: bool) -> int:
    cores = usable_cores()
    return min(cores, asked or (max(1, cores // 2) if beside_camera else cores))


@dataclass(frozen=True)
class Share:
    stage_threads: int
    """Over how many threads the stages are spread. With one, each frame passes through them in turn."""
    network_threads: int
    """The thread of the detecting stage is one of them."""

    @classmethod
    def of(cls, threads: int, network_on_cpu: bool) -> Self:
        """At most `threads` are ever busy. A network on the CPU is most of the work, so it is served first."""
        if not network_on_cpu:
            return cls(min(STAGES, threads), 1)
        if 1 < threads >= usable_cores():  # the machine itself is the limit
            return cls(STAGES, min(NETWORK_THREADS, threads))
        stages = min(STAGES, 1 + threads // 3)
        return cls(stages, min(NETWORK_THREADS, threads - stages + 1))


@contextlib.contextmanager
def libraries_limited(threads: int) -> Iterator[None]:
    """OpenCV and BLAS each keep a pool as large as the machine, for the whole process. None is made larger.

    BLAS serves only the linker, whose matrices are too small to gain from a second thread.
    """
    before, blas = cv2.getNumThreads(), ThreadpoolController().select(user_api="blas")
    cv2.setNumThreads(min(before, threads))
    try:
        with blas.limit(limits=1):
            yield
    finally:
        cv2.setNumThreads(before)
