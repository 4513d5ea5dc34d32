"""Adds to the frames of the tracked channel those of the channels that are only measured."""

import contextlib
from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any

from streamtrack.frames import Frame
from streamtrack.sources.protocol import RECORDED, Frames, Watch


@dataclass(frozen=True)
class WithChannels:
    """Each further channel is read as a source of its own, so it is whole by the same rule as the first."""

    source: Any
    """A dataclass with the field `choice`."""

    def frames(self, start: int, watch: Watch) -> Frames:
        with contextlib.ExitStack() as cleanup:
            others: dict[str, Companion] = {}
            for frame in cleanup.enter_context(contextlib.closing(self.source.frames(start, watch))):
                if frame is None or not watch.layout or not watch.layout.channels:
                    yield frame
                    continue
                layout, images = watch.layout, {}
                for k, name in layout.channels.items():
                    if k == layout.tracked:
                        images[name] = frame.image
                        continue
                    if name not in others:
                        source, own = (
                            replace(self.source, choice=replace(self.source.choice, beside=(k, name))),
                            Watch(),
                        )
                        others[name] = Companion(
                            cleanup.enter_context(contextlib.closing(source.frames(frame.index, own))), own
                        )
                    other, own = (yield from others[name].at(frame.index, watch, name)), others[name].watch
                    images[name], watch.read_s = other.image if other else None, watch.read_s + own.read_s
                    watch.warnings += [f"In channel {name}: {text} {RECORDED}" for text in own.take_warnings()[1]]
                yield replace(frame, channels=images)


@dataclass
class Companion:
    """A source that is read in step with another."""

    frames: Frames
    watch: Watch
    ahead: Frame | None = None

    def at(self, index: int, told: Watch, what: str) -> Generator[None, None, Frame | None]:
        """Its frame of this index, or None once it is clear that there is none."""
        if not self.ahead or self.ahead.index < index:
            for frame in self.frames:
                self.ahead = frame or self.ahead
                if (frame and frame.index >= index) or self.watch.due > index:
                    break
                if frame is None:
                    told.waiting_for = f"{what} of frame {index}"
                    yield None
            told.waiting_for = ""
        return self.ahead if self.ahead and self.ahead.index == index else None
