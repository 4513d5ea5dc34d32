"""Reads a source frame by frame, for callers that can afford to wait."""

import time
from collections.abc import Iterator
from typing import Self

from streamtrack.frames import Frame
from streamtrack.sources.protocol import Description, Notice, Past, ReadFrame, Source, Unreadable, Waiting

POLL_S = 0.01


class Reader:
    """An iterator over a position's frames, which blocks until each is there. Close it, or use it in a `with` block."""

    def __init__(self, source: Source, start: int = 0, past: Past | None = None) -> None:
        self.description = Description()
        """The source's latest."""
        self.warnings: list[str] = []
        self._reading = source.read(start, past or Past())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Frame]:
        return self

    def __next__(self) -> Frame:
        for item in self._reading:
            match item:
                case ReadFrame():
                    return item.frame
                case Description():
                    self.description = item
                case Notice():
                    self.warnings.append(item.message)
                case Unreadable():
                    self.warnings.append(item.warning)
                case Waiting():
                    time.sleep(POLL_S)
        raise StopIteration

    def close(self) -> None:
        """Close the files that the source has open."""
        self._reading.close()
