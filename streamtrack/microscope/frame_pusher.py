"""Sorts the images of an acquisition into positions, frames and channels, and pushes them to the tracker."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from streamtrack.errors import StreamtrackError
from streamtrack.microscope.channels import is_named, planned_images, tracked_channel
from streamtrack.microscope.frame_collector import FrameCollector, OpenFrame, Readiness
from streamtrack.microscope.observer import Exposure
from streamtrack.microscope.positions import PositionNames, site_of
from streamtrack.pipeline.live import Live
from streamtrack.sources.axes import COLOURS
from streamtrack.sources.push.feed import FramePart
from streamtrack.units import Calibration

SKIP_KEY = "streamtrack"
"""An event whose metadata sets this to False is not tracked."""


@dataclass
class _FrameCounter:
    """Numbers the frames of one position."""

    first_frame: int
    """The number of the acquisition's first frame. It is above 0 in a resumed run."""
    frames_counted: int = 0


class FramePusher:
    """Receives the images from an `Observer`. It runs on the acquisition's thread, so it never raises or waits.

    The image of an event that belongs to a sequence is pushed at once, since the sequence says what else its frame
    has. Other images, such as those of a generator or a queue, go through a `FrameCollector`.
    """

    def __init__(self, core: Any, live: Live, is_resumed: bool) -> None:
        self._core = core
        self._live = live
        self._choice = live.job.choice
        self._is_resumed = is_resumed
        self._position_names = PositionNames()
        self._counters: dict[str, _FrameCounter] = {}
        self._collector = FrameCollector(self._readiness, self._push_collected)
        self._channels: list[str] = []
        """In the order in which they first came. An event without a channel has the channel ""."""
        self._tracked: str | None = None
        self._time_points_per_frame = 1
        self._start_s: float | None = None
        """When the acquisition began, in the run's time."""

    def on_exposure(self, exposure: Exposure) -> None:
        """Take an image, or the news that one failed."""
        with self._reporting_errors():
            if _is_skipped(exposure.event):
                for fault in exposure.faults:
                    self._live.feed.complain(f"In an image that is not tracked: {fault}")
            elif not self._live.feed.closed:
                self._take(exposure)

    def on_poll(self, event_under_way: Any) -> None:
        """Push the collected frames that are complete, unless the image that is being taken may belong to one."""
        with self._reporting_errors():
            if event_under_way is None or _is_skipped(event_under_way):
                self._collector.close_settled()
            else:
                self._collector.expect_image_at(site_of(event_under_way))

    def on_end(self) -> None:
        """Push what is left, and tell the tracker that no more frames will come."""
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
        """Keep errors from the acquisition. A wrong option ends the tracking, and anything else is a warning."""
        try:
            yield
        except StreamtrackError as error:
            self._live.feed.fail(error)
        except Exception as error:
            self._live.feed.complain(f"A frame of the acquisition cannot be tracked: {error!r}.")

    def _take(self, exposure: Exposure) -> None:
        event = exposure.event
        channel = event.channel.config if event.channel else self._chosen_colour() or ""
        if channel not in self._channels:
            self._add_channel(channel, event.sequence)
        position = self._position_names.name_of(event, exposure.meta)
        exposure = replace(exposure, image=self._grey(exposure.image))
        if channel == self._tracked and exposure.image is not None:
            self._calibrate(position, exposure)
        if event.sequence is not None and "t" in event.index:
            self._push_planned(exposure, position, channel)
        else:
            self._collect(exposure, position, channel)

    def _add_channel(self, channel: str, sequence: Any) -> None:
        """Note a channel that has not come before, and pick the tracked channel if that is still open."""
        wanted = self._choice.channel
        if self._channels and wanted is None:
            raise StreamtrackError(f"The acquisition has the channels {self._tracked} and {channel}. Choose one.")
        if self._tracked is None and sequence is not None:
            self._tracked = tracked_channel(sequence, self._choice) or channel
            # Time points without the tracked channel are no frames of its movie, so they are not gaps in it.
            strides = [planned.acquire_every for planned in sequence.channels if planned.config == self._tracked]
            self._time_points_per_frame = strides[0] if strides else 1
        elif self._tracked is None and (wanted is None or is_named(wanted, channel, len(self._channels))):
            self._tracked = channel
        self._channels.append(channel)

    def _chosen_colour(self) -> str | None:
        """The colour of a colour camera that `channel=` names, if it names one."""
        wanted = (self._choice.channel or "").casefold()
        is_colour = wanted in COLOURS and not self._choice.axes and self._core.getNumberOfComponents() > 1
        return wanted if is_colour else None

    def _grey(self, image: Any) -> Any:
        """Reduce a colour image to the chosen colour, or else to the brightest one in each pixel."""
        if image is None or image.ndim == 2 or self._choice.axes:
            return image
        colour = self._chosen_colour()
        if colour and colour in self._channels:
            return image[..., COLOURS.index(colour)]
        return image[..., :3].max(axis=-1)

    def _calibrate(self, position: str, exposure: Exposure) -> None:
        """Read the optics as an image is taken, since a channel or a position may bring its own objective."""
        if position in self._live.feed.calibrations:
            return
        # An event may have no sequence, and not every kind of plan has an even interval or step.
        time_plan = getattr(exposure.event.sequence, "time_plan", None)
        z_plan = getattr(exposure.event.sequence, "z_plan", None)
        interval = getattr(time_plan, "interval", None)
        self._live.feed.calibrations[position] = Calibration(
            pixel_size_um=exposure.meta.get("pixel_size_um"),
            z_step_um=getattr(z_plan, "step", None),
            interval_s=self._time_points_per_frame * interval.total_seconds() if interval else None,
            stage_axes=_stage_axes(self._core.getPixelSizeAffine(True)),
        )

    def _frame_number(self, position: str, time_index: int | None) -> int:
        """The run's number for a time index. Without an index, each call counts as a new frame."""
        if position not in self._counters:
            self._counters[position] = _FrameCounter(self._live.feed.next_index(position))
        counter = self._counters[position]
        number = counter.frames_counted if time_index is None else time_index // self._time_points_per_frame
        counter.frames_counted = max(counter.frames_counted, number + 1)
        return counter.first_frame + number

    def _push_planned(self, exposure: Exposure, position: str, channel: str) -> None:
        """Push an image whose sequence says what else its frame has."""
        assert self._tracked is not None
        index = exposure.event.index
        frame = self._frame_number(position, index["t"])
        plane_counts = planned_images(exposure.event, self._tracked, self._choice.measure)
        self._report_faults(exposure, position, frame, channel)
        if plane_counts.get(channel) and plane_counts.get(self._tracked):
            plane = index.get("z", 0) if plane_counts[channel] > 1 else 0
            self._push(exposure, position, frame, FramePart(channel, plane, plane_counts, self._tracked))

    def _collect(self, exposure: Exposure, position: str, channel: str) -> None:
        """Hold an image whose event does not say what else its frame has, as from a queue or a generator."""
        if not self._is_measured(channel):
            self._report_faults_outside_frames(exposure, channel)
            return
        event = exposure.event
        height = event.z_pos if self._choice.z else None
        self._collector.add(exposure, site_of(event), position, channel, event.index.get("z", height))

    def _is_measured(self, channel: str) -> bool:
        """Whether a channel's images are wanted. All are, unless `measure=` names some."""
        if channel == self._tracked or not self._choice.measure:
            return True
        return any(self._is_named(wanted, channel) for wanted in self._choice.measure)

    def _is_named(self, wanted: str, channel: str) -> bool:
        return is_named(wanted, channel, self._channels.index(channel))

    def _readiness(self, frame: OpenFrame) -> Readiness:
        """Judge from its channels whether a collected frame may be pushed."""
        if self._tracked not in frame.exposures:
            return Readiness.INCOMPLETE
        if frame.is_stack:
            return Readiness.IF_AS_LARGE_AS_LAST
        for wanted in (*self._choice.measure, *self._choice.merge):
            if not any(self._is_named(wanted, channel) for channel in frame.exposures):
                return Readiness.IF_AS_LARGE_AS_LAST
        # Without `channel=` there is only one channel, and with `measure=` any further ones are not wanted.
        if self._choice.channel is None or self._choice.measure:
            return Readiness.COMPLETE
        if frame.position in self._counters and len(frame.exposures) == len(self._channels):
            return Readiness.AFTER_SHORT_PAUSE
        return Readiness.AFTER_LONG_PAUSE

    def _push_collected(self, collected: OpenFrame) -> None:
        if self._tracked is None or self._tracked not in collected.exposures:
            self._report_unmeasured(collected)
            return
        frame = self._frame_number(collected.position, collected.time_index)
        plane_counts = {channel: len(planes) for channel, planes in collected.exposures.items()}
        for channel, planes in collected.exposures.items():
            for number, plane in enumerate(sorted(planes)):
                part = FramePart(channel, number, plane_counts, self._tracked)
                self._report_faults(planes[plane], collected.position, frame, channel)
                self._push(planes[plane], collected.position, frame, part)

    def _report_unmeasured(self, collected: OpenFrame) -> None:
        """Warn of images that belong to no frame, because the tracked channel was not taken with them."""
        for channel, planes in collected.exposures.items():
            self._live.feed.complain(
                f"Some images of the channel {channel} are not measured, since they were not taken together with "
                "one of the tracked channel."
            )
            for exposure in planes.values():
                self._report_faults_outside_frames(exposure, channel)

    def _report_faults_outside_frames(self, exposure: Exposure, channel: str) -> None:
        for fault in exposure.faults:
            self._live.feed.complain(f"In the channel {channel}, which is not tracked: {fault}")

    def _report_faults(self, exposure: Exposure, position: str, frame: int, channel: str) -> None:
        for fault in exposure.faults:
            message = f"{fault} ({channel})" if len(self._channels) > 1 else fault
            self._live.report_fault(message, position, frame)

    def _push(self, exposure: Exposure, position: str, frame: int, part: FramePart) -> None:
        if exposure.image is None:
            return
        elapsed_s = exposure.meta["runner_time_ms"] / 1000
        if self._start_s is None:
            self._start_s = time.time() - elapsed_s - self._live.began_s if self._is_resumed else 0.0
        self._live.feed.push(exposure.image, position, frame, self._start_s + elapsed_s, _stage_um(exposure), part)


def _is_skipped(event: Any) -> bool:
    return not event.metadata.get(SKIP_KEY, True)


def _stage_um(exposure: Exposure) -> list[float] | None:
    """Where the stage was, as x, y and perhaps z. The images of a hardware burst only say where it was sent."""
    event = exposure.event
    place = exposure.meta.get("position") or {"x": event.x_pos, "y": event.y_pos, "z": event.z_pos}
    if place.get("x") is None or place.get("y") is None:
        return None
    return [place[axis] for axis in "xyz" if place.get(axis) is not None]


def _stage_axes(affine: Any) -> tuple[float, ...]:
    """The rotation and mirroring in Micro-Manager's affine transform. Its scale is often unset, and is taken out."""
    xx, xy, _, yx, yy, _ = affine
    scale = math.sqrt(abs(xx * yy - xy * yx))
    if not scale:
        return Calibration().stage_axes
    return tuple(value / scale for value in (xx, xy, yx, yy))
