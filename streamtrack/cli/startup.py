"""Keeps the start and the end of a command quick."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Import a command's libraries inside this block, so that the garbage collector never searches them.

    They make many objects that live until the end. Searching those, as they are made and again when Python exits,
    would take a fifth of the time of a short command. Whatever is made after the block is collected as usual.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
