"""Tracks a pymmcore-plus acquisition while it runs."""

import contextlib
import math
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from streamtrack.errors import StreamtrackError
from streamtrack.microscope.layout import PositionNames, is_named, planned_images, site_of, tracked_channel
from streamtrack.microscope.observer import Exposure, Observer
from streamtrack.microscope.stacks import FrameCollector, OpenFrame
from streamtrack.pipeline.live import Live
from streamtrack.pipeline.session import Handlers
from streamtrack.runs.reader import Run
from streamtrack.sources.axes import COLOURS
from streamtrack.sources.push.feed import Part
from streamtrack.units import Calibration

SKIP_KEY = "streamtrack"
"""An event whose metadata sets this to False is not tracked."""


def attach(core: Any, run: Path | str, on_event: Handlers = (), **options: Any) -> Live:
    """Track the acquisition that `core` is running, or else its next one. The options are those of `Live`.

    The result's `wait` returns once that acquisition is over and all its frames are tracked.
    """
    return Attachment(core, run, on_event, **options)


class Attachment(Live):
    """A live run whose frames come from a pymmcore-plus core, and which ends with the acquisition."""

    def __init__(self, core: Any, run: Path | str, on_event: Handlers = (), **options: Any) -> None:
        super().__init__(run, on_event, **options)
        self._observer = Observer(core, _Pusher(core, self, self._resumed))
        self._observer.start()

    def close(self) -> Run:
        """Take no more images of the acquisition, and wait until those so far are tracked."""
        self._observer.end()
        return super().close()

    def wait(self) -> Run:
        """Wait until the acquisition is over and its frames are tracked. Raises if tracking failed."""
        if threading.current_thread() is self._observer.thread:  # so it is over, even if Ctrl-C cut it short
            self._observer.end()
        return super().wait()


@dataclass
class _Position:
    first_frame: int
    """The number of the acquisition's first frame. It is above 0 in a resumed run."""
    frames_counted: int = 0


class _Pusher:
    """Sorts images into frames and pushes them. It runs on the acquisition's thread, so it never raises or waits."""

    def __init__(self, core: Any, live: Live, resumed: bool) -> None:
        self._core = core
        self._live = live
        self._choice = live.job.choice
        self._resumed = resumed
        self._names = PositionNames()
        self._positions: dict[str, _Position] = {}
        self._collector = FrameCollector(self._push_collected)
        self._channels: list[str] = []
        """In the order in which they first came. An event without a channel has the channel ""."""
        self._tracked: str | None = None
        self._stride = 1
        self._zero_s: float | None = None

    def on_exposure(self, exposure: Exposure) -> None:
        with self._reporting_errors():
            if not exposure.event.metadata.get(SKIP_KEY, True):
                for fault in exposure.faults:
                    self._live.feed.complain(f"In an image that is not tracked: {fault}")
            elif not self._live.feed.closed:
                self._sort(exposure)

    def on_poll(self) -> None:
        with self._reporting_errors():
            self._collector.close_settled()

    def on_end(self) -> None:
        with self._reporting_errors():
            self._collector.close_all()
            if self._channels and self._tracked is None:
                seen = ", ".join(channel or "an unnamed one" for channel in self._channels)
                raise StreamtrackError(f"The acquisition had no channel {self._choice.channel!r}, only: {seen}.")
        if self._core.mda.status.finish_reason == "errored":
            self._live.feed.complain("The acquisition ended early, with an error.")
        self._live.feed.close()

    @contextlib.contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except StreamtrackError as error:
            self._live.feed.fail(error)
        except Exception as error:
            self._live.feed.complain(f"A frame of the acquisition cannot be tracked: {error!r}.")

    def _sort(self, exposure: Exposure) -> None:
        event = exposure.event
        channel = event.channel.config if event.channel else self._chosen_colour() or ""
        if channel not in self._channels:
            self._add_channel(channel, event.sequence)
        position = self._names.of(event, exposure.meta)
        exposure = replace(exposure, image=self._grey(exposure.image))
        if channel == self._tracked and exposure.image is not None:
            self._calibrate(position, exposure)
        if event.sequence is not None and "t" in event.index:
            self._push_planned(exposure, position, channel)
        else:
            self._collect(exposure, position, channel)

    def _add_channel(self, channel: str, sequence: Any) -> None:
        wanted = self._choice.channel
        if self._channels and wanted is None:
            raise StreamtrackError(f"The acquisition has the channels {self._tracked} and {channel}. Choose one.")
        if self._tracked is None and sequence is not None:
            self._tracked = tracked_channel(sequence, self._choice) or channel
            # Time points without the tracked channel are no frames of its movie, so they are not gaps in it.
            self._stride = next((c.acquire_every for c in sequence.channels if c.config == self._tracked), 1)
        elif self._tracked is None and (wanted is None or is_named(wanted, channel, len(self._channels))):
            self._tracked = channel
        self._channels.append(channel)

    def _chosen_colour(self) -> str | None:
        """The colour of a colour camera that `channel=` names, if it names one."""
        wanted = (self._choice.channel or "").casefold()
        is_colour = wanted in COLOURS and not self._choice.axes and self._core.getNumberOfComponents() > 1
        return wanted if is_colour else None

    def _grey(self, image: Any) -> Any:
        """A colour image gives the chosen colour, or else the brightest one in each pixel."""
        if image is None or image.ndim == 2 or self._choice.axes:
            return image
        colour = self._chosen_colour()
        if colour and colour in self._channels:
            return image[..., COLOURS.index(colour)]
        return image[..., :3].max(axis=-1)

    def _position(self, name: str) -> _Position:
        if name not in self._positions:
            self._positions[name] = _Position(self._live.feed.next_index(name))
        return self._positions[name]

    def _calibrate(self, name: str, exposure: Exposure) -> None:
        """Read the optics as an image is taken, since a channel or a position may bring its own objective."""
        if name in self._live.feed.calibrations:
            return
        sequence = exposure.event.sequence
        interval = getattr(getattr(sequence, "time_plan", None), "interval", None)
        self._live.feed.calibrations[name] = Calibration(
            pixel_size_um=exposure.meta.get("pixel_size_um"),
            z_step_um=getattr(getattr(sequence, "z_plan", None), "step", None),
            interval_s=self._stride * interval.total_seconds() if interval else None,
            stage_axes=_stage_axes(self._core.getPixelSizeAffine(True)),
        )

    def _frame_number(self, name: str, t: int | None) -> int:
        """The run's number for a time index. Without an index, each call counts as a new frame."""
        position = self._position(name)
        number = position.frames_counted if t is None else t // self._stride
        position.frames_counted = max(position.frames_counted, number + 1)
        return position.first_frame + number

    def _push_planned(self, exposure: Exposure, position: str, channel: str) -> None:
        assert self._tracked is not None
        index = exposure.event.index
        frame = self._frame_number(position, index["t"])
        planned = planned_images(exposure.event, self._tracked, self._choice.measure)
        self._report_faults(exposure, position, frame, channel)
        if planned.get(channel) and planned.get(self._tracked):
            plane = index.get("z", 0) if planned[channel] > 1 else 0
            self._push(exposure, position, frame, Part(channel, plane, planned, self._tracked))

    def _collect(self, exposure: Exposure, position: str, channel: str) -> None:
        """Take an image whose event does not say what else its frame has, as from a queue or a generator."""
        event = exposure.event
        number = self._channels.index(channel)
        others = (*self._choice.measure, *self._choice.merge)
        if channel != self._tracked and not any(is_named(wanted, channel, number) for wanted in others):
            for fault in exposure.faults:
                self._live.feed.complain(f"In the channel {channel}, which is not tracked: {fault}")
            return
        plane = event.index.get("z", event.z_pos if self._choice.z else None)
        self._collector.add(exposure, site_of(event), position, channel, plane or 0)
        if plane is None and not others:
            self._collector.close_all()

    def _push_collected(self, collected: OpenFrame) -> None:
        if self._tracked is None or self._tracked not in collected.exposures:
            return
        frame = self._frame_number(collected.position, collected.t)
        planned = {channel: len(planes) for channel, planes in collected.exposures.items()}
        for channel, planes in collected.exposures.items():
            for number, plane in enumerate(sorted(planes)):
                self._report_faults(planes[plane], collected.position, frame, channel)
                self._push(planes[plane], collected.position, frame, Part(channel, number, planned, self._tracked))

    def _report_faults(self, exposure: Exposure, name: str, frame: int, channel: str) -> None:
        for fault in exposure.faults:
            self._live.report_fault(f"{fault} ({channel})" if len(self._channels) > 1 else fault, name, frame)

    def _push(self, exposure: Exposure, position: str, frame: int, part: Part) -> None:
        if exposure.image is None:
            return
        elapsed_s = exposure.meta["runner_time_ms"] / 1000
        if self._zero_s is None:
            self._zero_s = time.time() - elapsed_s - self._live.began_s if self._resumed else 0.0
        self._live.feed.push(exposure.image, position, frame, self._zero_s + elapsed_s, _stage_um(exposure), part)


def _stage_um(exposure: Exposure) -> list[float] | None:
    """Where the stage was, as x, y and perhaps z. The images of a hardware burst only say where it was sent."""
    event = exposure.event
    place = exposure.meta.get("position") or {"x": event.x_pos, "y": event.y_pos, "z": event.z_pos}
    if place.get("x") is None or place.get("y") is None:
        return None
    return [place[axis] for axis in "xyz" if place.get(axis) is not None]


def _stage_axes(affine: Any) -> tuple[float, ...]:
    """The turn and mirroring of Micro-Manager's affine. Its scale is often unset, so that is taken out."""
    xx, xy, _, yx, yy, _ = affine
    scale = math.sqrt(abs(xx * yy - xy * yx))
    return tuple(value / scale for value in (xx, xy, yx, yy)) if scale else Calibration().stage_axes
