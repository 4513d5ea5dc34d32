"""What the pipeline asks of a source of frames."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from streamtrack.frames import Frame

ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")


@dataclass(frozen=True)
class Following:
    """How to wait for frames that do not exist yet."""

    idle_timeout_s: float | None = None
    """Take the acquisition as ended once nothing has been written for this long."""
    poll_s: float = 0.05
    grace_s: float = 1.0
    """How long a frame with missing files is given once a later frame has begun."""


@dataclass(frozen=True)
class Layout:
    """What was understood of a source."""

    shape: tuple[int, ...]
    """Of one frame as it is handed over."""
    dtype: str
    axes: str
    """Of the stored data, such as "tcyx"."""
    channel: int | None = None
    pixel_size_um: float | None = None
    interval_s: float | None = None


@dataclass
class Watch:
    """Shared between a source, which writes it, and any thread that wants to know how reading goes."""

    stop: threading.Event = field(default_factory=threading.Event)
    """Set from outside. The source then returns promptly, without taking the acquisition as ended."""
    layout: Layout | None = None
    """Known before the first frame is handed over."""
    available: int = 0
    """One more than the highest frame index that has data so far."""
    planned: int | None = None
    """How many frames there will be in the end, if known."""
    waiting_for: str = ""
    """In words, while the source waits."""
    read_s: float = 0.0
    """Time spent reading the last frame, without waiting."""
    warnings: list[str] = field(default_factory=list)
    """Only ever appended to, once per kind of trouble."""


class Source(Protocol):
    def frames(self, start: int, watch: Watch) -> Iterator[Frame]:
        """Complete frames with index >= start, in order, until the acquisition ends or `watch.stop` is set."""
        ...


def is_zarr_store(path: Path) -> bool:
    """By its name or its metadata, which some writers put only in the array `0` until they close."""
    folders = (path, path / "0")
    return path.suffix.lower() == ".zarr" or any((f / name).is_file() for f in folders for name in ZARR_METADATA)
