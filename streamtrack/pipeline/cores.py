"""How many cores tracking may keep busy, and how one process spends its part of them."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import cv2
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

MOST_STAGE_THREADS = 4
"""For reading, detecting, linking and measuring."""
MOST_NETWORK_THREADS = 16
ZARR_THREADS = "ZARR_THREADING__MAX_WORKERS"
"""zarr reads this variable as it is imported, and keeps its pool for good. So it is set only in our own processes."""


def usable_cores() -> int:
    """How many cores this process may use. A batch system may give it fewer than the computer has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def allowed_threads(asked: int | None, beside_camera: bool) -> int:
    """How many cores to keep busy: as many as were asked for, or else all, or half of them beside a camera."""
    cores = usable_cores()
    if asked:
        return min(asked, cores)
    return max(1, cores // 2) if beside_camera else cores


@dataclass(frozen=True)
class ThreadBudget:
    """How a process divides its threads between the stages of tracking and the network."""

    stage_threads: int
    """How many stages may be at work at the same time."""
    network_threads: int
    """The thread of the detecting stage is one of them."""

    @classmethod
    def of(cls, threads: int, network_on_cpu: bool) -> Self:
        """Keep at most `threads` busy. A network on the CPU is most of the work, so it is served first."""
        if not network_on_cpu:
            return cls(min(MOST_STAGE_THREADS, threads), 1)
        if threads > 1 and threads >= usable_cores():  # the computer itself is the limit
            return cls(MOST_STAGE_THREADS, min(MOST_NETWORK_THREADS, threads))
        stage_threads = min(MOST_STAGE_THREADS, 1 + threads // 3)
        return cls(stage_threads, min(MOST_NETWORK_THREADS, threads - stage_threads + 1))


@contextlib.contextmanager
def libraries_limited(threads: int) -> Iterator[None]:
    """Limit the thread pools of OpenCV and BLAS, which are otherwise as large as the computer.

    BLAS gets one thread. It serves only the linker, whose matrices are too small to gain from a second.
    """
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(min(opencv_threads, threads))
    try:
        with ThreadpoolController().select(user_api="blas").limit(limits=1):
            yield
    finally:
        cv2.setNumThreads(opencv_threads)
