"""Reads files that the microscope may be writing, so that its writer never fails because of it.

On Windows a file cannot be replaced while anyone has it open, and zarr's writers do not try again. So there a
file is opened only when its writer has left it alone for a while, and metadata only once for each change.
"""

import functools
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from streamtrack.sources.locations import Stamp, stamp

if sys.platform == "win32":
    from streamtrack.sources import windows

READERS_BLOCK_WRITERS = sys.platform == "win32"
QUIET_S = 0.3
"""A file that was written less than this long ago is busy."""
PATIENCE_S = 1.0
"""For how long a busy file is waited for."""


def open_shared(file: Path) -> BinaryIO:
    """Open a file for reading. Others remain free to write, rename or delete it."""
    if sys.platform == "win32":
        return open(file, "rb", opener=lambda *_: windows.open_descriptor(file))
    return file.open("rb")


def read_shared(file: Path) -> bytes:
    """Return all that a file holds, opening it as `open_shared` does."""
    with open_shared(file) as opened:
        return opened.read()


def is_busy(current: Stamp) -> bool:
    """Whether opening the file that has this stamp could well get in its writer's way."""
    if not READERS_BLOCK_WRITERS or current is None:
        return False
    return abs(time.time() - current.modified_ns / 1e9) < QUIET_S


def wait_for_turn(file: Path) -> Stamp:
    """Wait until a file is not busy. If its writer never rests, the safest moment is just after a change."""
    began_s = time.monotonic()
    current = stamp(file)
    while is_busy(current):
        time.sleep(0.001)
        before = current
        current = stamp(file)
        if current != before and time.monotonic() - began_s > PATIENCE_S:
            break
    return current


def read_metadata(file: Path) -> bytes:
    """Read a small file that is asked for often. While it `is_busy`, this may return what it held earlier."""
    if not READERS_BLOCK_WRITERS:
        return read_shared(file)
    copy = _copy_of(file.absolute())
    current = stamp(file)
    if current is None:
        raise FileNotFoundError(file)
    if current != copy.stamp and not (copy.was_busy and is_busy(current)):
        current = wait_for_turn(file)
        copy.content = read_shared(file)
        copy.stamp = current
        copy.was_busy = is_busy(current) and copy.content.rstrip().endswith(b"}")  # a torn one is not worth keeping
    return copy.content


@dataclass
class _Copy:
    """What a file held when it was last read."""

    stamp: Stamp = None
    content: bytes = b""
    was_busy: bool = False


@functools.lru_cache(maxsize=4096)
def _copy_of(file: Path) -> _Copy:
    return _Copy()
