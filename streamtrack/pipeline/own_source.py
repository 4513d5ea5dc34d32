"""Checks what a user's own acquisition yields, and fills in what a simple one leaves out."""

import contextlib
from dataclasses import dataclass, replace

import numpy as np

from streamtrack.errors import StreamtrackError
from streamtrack.sources.axes import Layout
from streamtrack.sources.protocol import (
    Acquisition,
    Archived,
    Description,
    FoundPosition,
    Notice,
    Past,
    ReadFrame,
    Reading,
    Search,
    Searching,
    Source,
    Unreadable,
    Waiting,
)

SOLE_CHANNEL = "c0"


@dataclass(frozen=True)
class CheckedAcquisition:
    """A user's own acquisition, which may not pass on anything that the pipeline would overlook."""

    acquisition: Acquisition

    def positions(self) -> Search:
        """Yield what the user's `positions` yields."""
        for item in self.acquisition.positions():
            if isinstance(item, FoundPosition):
                yield FoundPosition(str(item.name), _CheckedSource(item.source))
            elif isinstance(item, Searching | Notice):
                yield item
            else:
                raise _refusal("positions", item, "FoundPosition(name, source)")


@dataclass(frozen=True)
class _CheckedSource:
    source: Source

    def read(self, start: int, past: Past) -> Reading:
        description = Description()
        with contextlib.closing(self.source.read(start, past)) as reading:
            for item in reading:
                if isinstance(item, Description):
                    description = item
                elif isinstance(item, ReadFrame) and item.frame.image is not None:
                    description = _with_a_channel(description, item)
                    yield description
                    item = _with_its_image_measured(item, description)
                elif not isinstance(item, ReadFrame | Waiting | Unreadable | Archived | Notice):
                    raise _refusal("read", item, "ReadFrame(frame)")
                yield item


def _with_a_channel(description: Description, read: ReadFrame) -> Description:
    """The description, with a layout and a tracked channel made from the frame if it lacks them."""
    image = np.asarray(read.frame.image)
    layout = description.layout or Layout(image.shape, str(image.dtype), "t" + "zyx"[-image.ndim :])
    if not layout.channels:
        layout = replace(layout, channels=dict(enumerate(read.frame.channels or [SOLE_CHANNEL])))
    return replace(description, layout=layout)


def _with_its_image_measured(read: ReadFrame, description: Description) -> ReadFrame:
    layout = description.layout
    if read.frame.channels or not layout:
        return read
    return replace(read, frame=replace(read.frame, channels={layout.channels[layout.tracked]: read.frame.image}))


def _refusal(method: str, item: object, remedy: str) -> StreamtrackError:
    return StreamtrackError(
        f"Your source's {method}() yielded a {type(item).__name__}. "
        f"Yield {remedy}, or another value from streamtrack.sources.protocol."
    )
