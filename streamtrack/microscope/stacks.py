"""Groups images into frames when no sequence says how many planes and channels a frame has."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from streamtrack.microscope.observer import Exposure

SETTLE_S = 1.0


@dataclass
class OpenFrame:
    """The images of one position and time point that have come so far."""

    position: str
    t: int | None
    """The events' time index, if they have one."""
    exposures: dict[str, dict[float, Exposure]] = field(default_factory=dict)
    """By channel and plane, in the order in which they came."""

    def size(self) -> int:
        """How many images it has."""
        return sum(len(planes) for planes in self.exposures.values())

    def goes_on_with(self, t: int | None, channel: str, plane: float) -> bool:
        """Whether an image belongs to this frame. With no time index, a stack ends where the focus turns back."""
        planes = list(self.exposures.get(channel, ()))
        if t != self.t or plane in planes:
            return False
        if t is not None or len(planes) < 2:
            return True
        return (plane > planes[-1]) == (planes[-1] > planes[-2])


class FrameCollector:
    """Hands on a frame once the next has begun, or once it is as large as the last one and nothing more comes.

    It holds the frames of one site at a time, which are several only if there are several cameras.
    """

    def __init__(self, on_frame: Callable[[OpenFrame], None]) -> None:
        self._on_frame = on_frame
        self._site: Hashable = None
        self._open: dict[str, OpenFrame] = {}
        self._last_sizes: dict[str, int] = {}
        self._last_image_s = 0.0

    def add(self, exposure: Exposure, site: Hashable, position: str, channel: str, plane: float) -> None:
        """Take an image. `site` stands for the place of the stage, and `plane` is its z index or its height."""
        if site != self._site:
            self.close_all()
            self._site = site
        t = exposure.event.index.get("t")
        if position in self._open and not self._open[position].goes_on_with(t, channel, plane):
            self._close(position)
        frame = self._open.setdefault(position, OpenFrame(position, t))
        frame.exposures.setdefault(channel, {})[plane] = exposure
        self._last_image_s = time.monotonic()

    def close_settled(self) -> None:
        """Hand on the frames that look complete, so that they need not wait for the next time point."""
        if time.monotonic() - self._last_image_s > SETTLE_S:
            for position, frame in list(self._open.items()):
                if frame.size() == self._last_sizes.get(position):
                    self._close(position)

    def close_all(self) -> None:
        """Hand on every frame, whatever it has."""
        for position in list(self._open):
            self._close(position)

    def _close(self, position: str) -> None:
        frame = self._open.pop(position)
        self._last_sizes[position] = frame.size()
        self._on_frame(frame)
