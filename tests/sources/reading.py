"""Reads sources as a caller would, and keeps what they say besides their frames."""

import contextlib
import time
from dataclasses import dataclass, field

from streamtrack.sources.axes import Choice
from streamtrack.sources.locations import locate
from streamtrack.sources.opening import StoredImages
from streamtrack.sources.protocol import Description, FoundPosition, Notice, Past, ReadFrame, Unreadable, Waiting


@dataclass
class Said:
    description: Description = field(default_factory=Description)
    waiting_for: str = ""
    warnings: list = field(default_factory=list)


def poll_frames(source, start=0, said=None):
    """A source's frames, and None each time that it waits."""
    said = said or Said()
    with contextlib.closing(source.read(start, Past())) as reading:
        for item in reading:
            match item:
                case ReadFrame(frame):
                    said.waiting_for = ""
                    yield frame
                case Waiting(reason):
                    said.waiting_for = reason
                    yield None
                case Description():
                    said.description = item
                case Unreadable():
                    said.warnings.append(item.warning)
                case Notice(message):
                    said.warnings.append(message)


def poll_positions(acquisition, said=None):
    """An acquisition's positions, and None each time that it waits."""
    said = said or Said()
    for item in acquisition.positions():
        if isinstance(item, Notice):
            said.warnings.append(item.message)
        else:
            yield item if isinstance(item, FoundPosition) else None


def waited(items):
    """What is polled, without its pauses."""
    deadline = time.monotonic() + 120
    for item in items:
        if item is None:
            assert time.monotonic() < deadline
            time.sleep(0.002)
        else:
            yield item


def read_all(path, said=None, following=None, **choice):
    """{position: {index: frame}}"""
    positions = list(waited(poll_positions(StoredImages(locate(path), Choice(**choice), following), said)))
    return {name: {f.index: f for f in waited(poll_frames(source, 0, said))} for name, source in positions}
