"""Keeps a backlog of pushed frames within a budget of memory, by moving the newest to disk."""

import contextlib
import json
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from streamtrack.columns import Array

LABELS = "\0labels"
"""The channel under which a frame's pushed labels travel. No camera has such a name."""
MOST_BUDGETS_IN_MEMORY = 4
"""While the disk catches up, memory may hold this many times the budget. Beyond that, frames are given up."""
LONGEST_WAIT_S = 5.0
"""A backlog this old goes to disk however small it is, so that a kill does not lose it."""
MOST_STORED_SHOTS = 256
"""So many of the images that the run holds already are kept in memory too, within what the backlog leaves of half
the budget. A run that is moved to another disk loses what it has stored since the copy was made."""
DESCRIPTION_KEY = "shot"
"""Under this key, an image's file says where the image belongs. Files that earlier releases left have it too."""
RESERVE_BYTES = 2**30
"""Left free, since the acquisition may be saving to the same disk."""


@dataclass(eq=False)
class PushedImage:
    """One pushed image: a plane of a channel of a frame, or a whole frame. Its pixels are in memory or in `file`."""

    position: str
    index: int
    time_s: float | None
    stage_um: tuple[float, ...] | None
    channel: str
    plane: int
    plane_counts: dict[str, int]
    """How many planes of each channel its frame has."""
    tracked: str
    """The channel to track."""
    arrived_s: float
    pixels: Array | None
    file: Path | None = None


class Spill:
    """Holds the pixels of the images that wait, and has a thread that writes them into `folder` when it must."""

    def __init__(self, folder: Path, budget_bytes: int) -> None:
        self._folder = folder
        self._budget_bytes = budget_bytes
        self._held: dict[PushedImage, int] = {}
        """The images in memory, oldest first, and their sizes."""
        self._taken: list[PushedImage] = []
        """The images that the tracker is working on. They are kept until the run holds their frames."""
        self._stored: deque[tuple[PushedImage, int]] = deque()
        """The latest images that the run holds, oldest first, and their sizes."""
        self._stored_bytes = 0
        self._is_tracker_gone = False
        self._bytes = 0
        self._is_closing = False
        self._changed = threading.Condition()
        self._files = sorted(folder.glob("[0-9]" * 12 + ".frame"))
        self._next_file_number = int(self._files[-1].stem) + 1 if self._files else 0
        self._thread = threading.Thread(target=self._work, name="spill", daemon=True)
        self._thread.start()

    def left_behind(self) -> list[PushedImage]:
        """Return the images that an earlier process left on disk, in order."""
        images = []
        for file in self._files:
            with contextlib.suppress(safetensors.SafetensorError), safetensors.safe_open(file, "numpy") as opened:
                description = json.loads(opened.metadata()[DESCRIPTION_KEY])
                position, index, time_s, stage, channel, plane, plane_counts, tracked = description
                stage_um = tuple(stage) if stage else None
                now_s = time.monotonic()
                images.append(
                    PushedImage(
                        position, index, time_s, stage_um, channel, plane, plane_counts, tracked, now_s, None, file
                    )
                )
        return sorted(images, key=lambda pushed: (pushed.index, pushed.plane))

    def admit(self, pushed: PushedImage) -> bool:
        """Take an image into memory. Returns False if there is no room for it."""
        size = 0 if pushed.pixels is None else pushed.pixels.nbytes
        with self._changed:
            if self._held and self._bytes + size > MOST_BUDGETS_IN_MEMORY * self._budget_bytes:
                return False
            self._held[pushed] = size
            self._bytes += size
            if self._must_write():
                self._changed.notify()
        return True

    def take(self, pushed: PushedImage) -> Array:
        """Return an image's pixels for tracking. They stay in memory until they are released."""
        with self._changed:
            self._bytes -= self._held.pop(pushed, 0)
            pixels = pushed.pixels
            file = pushed.file
        if pixels is None and file:
            try:
                pixels = safetensors.numpy.load(file.read_bytes())["pixels"]
            except safetensors.SafetensorError as error:
                raise OSError("its copy on disk is damaged") from error
            _discard(file)
        with self._changed:
            pushed.pixels = pixels
            self._taken.append(pushed)
        return np.asarray(pixels)

    def release(self, is_stored: Callable[[PushedImage], bool]) -> None:
        """Note which of the taken images the run now holds, and let go of all but the latest of such images."""
        with self._changed:
            for pushed in filter(is_stored, self._taken):
                size = np.asarray(pushed.pixels).nbytes
                self._stored.append((pushed, size))
                self._stored_bytes += size
            self._taken = [pushed for pushed in self._taken if not is_stored(pushed)]
            room = self._budget_bytes // 2 - self._bytes
            while self._stored and (self._stored_bytes > room or len(self._stored) > MOST_STORED_SHOTS):
                pushed, size = self._stored.popleft()
                pushed.pixels = None
                self._stored_bytes -= size

    def keep_on_disk(self, also_stored: bool = False) -> None:
        """Move all images to disk from now on, also those that were taken in vain, since the tracker has gone."""
        with self._changed:
            self._is_tracker_gone = True
            if also_stored:
                self._taken += [pushed for pushed, _ in self._stored]
            self._stored.clear()
            self._stored_bytes = 0
            while self._taken:
                pushed = self._taken.pop()
                self._held[pushed] = np.asarray(pushed.pixels).nbytes
                self._bytes += self._held[pushed]
            self._changed.notify()

    def close(self) -> int:
        """Move all that is left to disk. Returns how many images the disk could not take."""
        self.keep_on_disk()
        with self._changed:
            self._is_closing = True
            self._changed.notify()
        self._thread.join()
        with contextlib.suppress(OSError):
            self._folder.rmdir()
        return len(self._held)

    def _must_write(self) -> bool:
        if self._is_tracker_gone:
            return bool(self._held)
        oldest = next(iter(self._held), None)
        if oldest and time.monotonic() - oldest.arrived_s > LONGEST_WAIT_S:
            return True
        return self._bytes > self._budget_bytes and len(self._held) > 1

    def _work(self) -> None:
        while True:
            with self._changed:
                while not (self._is_closing or self._must_write()):
                    self._changed.wait(LONGEST_WAIT_S / 5)
                if not self._held:
                    return
                pushed = next(reversed(self._held))
                pixels = np.asarray(pushed.pixels)
            file = self._write(pushed, pixels)
            with self._changed:
                if file and pushed in self._held:
                    pushed.file = file
                    pushed.pixels = None
                    self._bytes -= self._held.pop(pushed)
                    continue
                if not file and self._is_closing:
                    return
            if file:
                _discard(file)  # it was taken meanwhile
            else:
                time.sleep(0.2)

    def _write(self, pushed: PushedImage, pixels: Array) -> Path | None:
        """Return the file that now holds an image, or None if the disk cannot take it."""
        file = self._folder / f"{self._next_file_number:012d}.frame"
        self._next_file_number += 1
        description = json.dumps(
            [
                pushed.position,
                pushed.index,
                pushed.time_s,
                pushed.stage_um,
                pushed.channel,
                pushed.plane,
                pushed.plane_counts,
                pushed.tracked,
            ]
        )
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(self._folder).free < RESERVE_BYTES + pixels.nbytes:
                return None
            file.write_bytes(
                safetensors.numpy.save({"pixels": np.ascontiguousarray(pixels)}, {DESCRIPTION_KEY: description})
            )
        except (OSError, safetensors.SafetensorError):
            _discard(file)
            return None
        return file


def _discard(file: Path) -> None:
    """Windows refuses while a virus scanner has it open. A resume passes over frames that the run has already."""
    with contextlib.suppress(OSError):
        file.unlink()
