"""Adds to the frames of the tracked channel those of the channels that are only measured."""

import contextlib
from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any

from streamtrack.columns import Array
from streamtrack.sources.axes import Layout
from streamtrack.sources.companion import Companion
from streamtrack.sources.protocol import Description, Item, Notice, Past, ReadFrame, Reading, Unreadable, Waiting


@dataclass(frozen=True)
class WithChannels:
    """A source with all its channels. Each is read as a source of its own, so it is complete by the same rule."""

    source: Any
    """A source that is a dataclass with the field `choice`."""

    def read(self, start: int, past: Past) -> Reading:
        """Yield what the tracked channel's source does, with `Frame.channels` filled in."""
        companions: dict[str, Companion] = {}
        layout = None
        try:
            with contextlib.closing(self.source.read(start, past)) as reading:
                for item in reading:
                    if isinstance(item, Description):
                        layout = item.layout
                    elif isinstance(item, ReadFrame) and layout and layout.channels:
                        item = yield from self._with_channels(item, layout, companions)
                    yield item
        finally:
            for companion in companions.values():
                companion.close()

    def _with_channels(
        self, tracked: ReadFrame, layout: Layout, companions: dict[str, Companion]
    ) -> Generator[Item, None, ReadFrame]:
        index = tracked.frame.index
        images: dict[str, Array | None] = {}
        read_s = tracked.read_s
        for number, name in layout.channels.items():
            if number == layout.tracked:
                images[name] = tracked.frame.image
                continue
            if name not in companions:
                source = replace(self.source, choice=replace(self.source.choice, beside=(number, name)))
                companions[name] = Companion(_as_further_channel(source.read(index, Past()), name), name)
            measured = yield from companions[name].frame_at(index)
            images[name] = None
            if measured:
                images[name] = measured.frame.image
                read_s += measured.read_s
        return replace(tracked, frame=replace(tracked.frame, channels=images), read_s=read_s)


def _as_further_channel(reading: Reading, name: str) -> Reading:
    """Turn a channel's unreadable frames into warnings, and leave out what the tracked channel says too."""
    with contextlib.closing(reading):
        for item in reading:
            if isinstance(item, Unreadable):
                yield Notice(f"In channel {name}: {item.warning}")
            elif isinstance(item, ReadFrame | Waiting):
                yield item
