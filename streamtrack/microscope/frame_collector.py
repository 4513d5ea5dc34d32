"""Groups images into frames when no sequence says how many planes and channels a frame has."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import Enum, auto

from streamtrack.microscope.observer import Exposure

SHORT_PAUSE_S = 0.1
LONG_PAUSE_S = 1.0


class Readiness(Enum):
    """When a frame may be handed on before the next one has begun. A pause is a time with no image at its site."""

    COMPLETE = auto()
    """At once, since nothing more can belong to it."""
    AFTER_SHORT_PAUSE = auto()
    """The frame has every channel that has come so far, though a new one may follow."""
    AFTER_LONG_PAUSE = auto()
    """The frame is the position's first, or lacks a channel that is perhaps taken only now and then."""
    IF_AS_LARGE_AS_LAST = auto()
    """After a long pause, if it has as many images as the position's last frame."""
    INCOMPLETE = auto()
    """Not before the next frame has begun."""


@dataclass
class OpenFrame:
    """The images of one position and time point that have come so far."""

    position: str
    time_index: int | None
    """The index t of its events, if they have one."""
    is_stack: bool = False
    """Whether its events name planes, so that more of them may follow."""
    exposures: dict[str, dict[float, Exposure]] = field(default_factory=dict)
    """By channel and plane, in the order in which they came."""

    def image_count(self) -> int:
        """How many images it has, in all channels and planes."""
        return sum(len(planes) for planes in self.exposures.values())

    def continues_with(self, time_index: int | None, channel: str, plane: float) -> bool:
        """Whether an image belongs to this frame. With no time index, a stack ends where the focus turns back."""
        planes = list(self.exposures.get(channel, ()))
        if time_index != self.time_index or plane in planes:
            return False
        if time_index is not None or len(planes) < 2:
            return True
        was_rising = planes[-1] > planes[-2]
        is_rising = plane > planes[-1]
        return is_rising == was_rising


class FrameCollector:
    """Hands a frame to `on_frame` once the next has begun, or sooner if `readiness_of` allows it.

    It holds the frames of one site at a time, which are several only if there are several cameras.
    """

    def __init__(self, readiness_of: Callable[[OpenFrame], Readiness], on_frame: Callable[[OpenFrame], None]) -> None:
        self._readiness_of = readiness_of
        self._on_frame = on_frame
        self._site: Hashable = None
        self._open: dict[str, OpenFrame] = {}
        self._last_image_counts: dict[str, int] = {}
        self._leading_channels: dict[str, str] = {}
        """By position: the channel that came first in its first frame with several channels."""
        self._pause_began_s = 0.0

    def add(self, exposure: Exposure, site: Hashable, position: str, channel: str, plane: float | None) -> None:
        """Take an image. `site` stands for the place of the stage. `plane` is the z index or height, if it has one."""
        if site != self._site:
            self.close_all()
            self._site = site
        time_index = exposure.event.index.get("t")
        if position in self._open and self._begins_new_frame(self._open[position], time_index, channel, plane or 0):
            self._close(position)
        frame = self._open.setdefault(position, OpenFrame(position, time_index))
        frame.exposures.setdefault(channel, {})[plane or 0] = exposure
        if plane is not None:
            frame.is_stack = True
        self._pause_began_s = time.monotonic()
        if self._readiness_of(frame) is Readiness.COMPLETE:
            self._close(position)

    def expect_image_at(self, site: Hashable) -> None:
        """Note that an image is being taken, which may take long. The frames of its site wait for it."""
        if site == self._site:
            self._pause_began_s = time.monotonic()
        else:
            self.close_settled()

    def close_settled(self) -> None:
        """Hand on the frames that look complete, so that they need not wait for the next time point."""
        pause_s = time.monotonic() - self._pause_began_s
        for position, frame in list(self._open.items()):
            if self._is_settled(frame, pause_s):
                self._close(position)

    def close_all(self) -> None:
        """Hand on every frame, whatever it has."""
        for position in list(self._open):
            self._close(position)

    def _begins_new_frame(self, frame: OpenFrame, time_index: int | None, channel: str, plane: float) -> bool:
        if not frame.continues_with(time_index, channel, plane):
            return True
        # With no time index, only the order of the channels shows that the open images are left over from before.
        is_leading = channel == self._leading_channels.get(frame.position)
        return time_index is None and is_leading and channel not in frame.exposures

    def _is_settled(self, frame: OpenFrame, pause_s: float) -> bool:
        match self._readiness_of(frame):
            case Readiness.AFTER_SHORT_PAUSE:
                return pause_s > SHORT_PAUSE_S
            case Readiness.AFTER_LONG_PAUSE:
                return pause_s > LONG_PAUSE_S
            case Readiness.IF_AS_LARGE_AS_LAST:
                return pause_s > LONG_PAUSE_S and frame.image_count() == self._last_image_counts.get(frame.position)
        return False

    def _close(self, position: str) -> None:
        frame = self._open.pop(position)
        self._last_image_counts[position] = frame.image_count()
        if len(frame.exposures) > 1:
            self._leading_channels.setdefault(position, next(iter(frame.exposures)))
        self._on_frame(frame)
