"""Tracks a pymmcore-plus acquisition from its signals."""

import math
import time
from pathlib import Path
from typing import Any

from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.live import Live
from streamtrack.pipeline.session import Handlers
from streamtrack.sources.axes import MEASURING, Choice, choose_channel
from streamtrack.sources.feed import Part
from streamtrack.units import Calibration

SKIP_KEY = "streamtrack"
"""An event whose metadata sets this to False is not tracked."""


def attach(core: Any, run: Path | str, on_event: Handlers = (), **options: Any) -> Live:
    """Track the acquisition that `core` is running, or else its next one. The options are those of `Live`.

    The result's `wait` returns once that acquisition is over and all its frames are tracked.
    """
    return Attachment(core, run, on_event, **options)


def tracked_channel(sequence: Any, choice: Choice) -> str | None:
    """The name of the channel to track, or None for any. Raises if the sequence leaves a choice open."""
    own = [position.sequence for position in sequence.stage_positions if position.sequence]
    plans = [sequence, *own]
    names = list(dict.fromkeys(channel.config for plan in plans for channel in plan.channels))
    depth = max(plan.sizes.get("z", 0) for plan in plans)
    name = names[choose_channel("The acquisition", len(names), choice.channel, names)] if names else None
    for measured in choice.measure:
        choose_channel("The acquisition", len(names) or 1, measured, names, MEASURING)
    stacked = any(channel.do_stack for plan in plans for channel in plan.channels if channel.config == name)
    if depth > 1 and (stacked or not names) and (choice.z is None or (choice.z.isdecimal() and int(choice.z) >= depth)):
        raise StreamtrackError(
            f"The acquisition has {depth} z planes. Choose with --z: max, mean, or 0 to {depth - 1}."
        )
    return name


class Attachment(Live):
    """The signals come on the acquisition's thread, so their methods only sort frames and never raise."""

    def __init__(self, core: Any, run: Path | str, on_event: Handlers = (), **options: Any) -> None:
        self._stage_axes = _stage_axes(core.getPixelSizeAffine(True))
        super().__init__(run, on_event, **options)
        self._core, self._choice = core, self.job.choice
        self._channel: str | None = None
        self._channels: list[str | None] = []
        self._stride = 1
        self._names: dict[object, str] = {}
        self._first_index: dict[str, int] = {}
        self._zero_s: float | None = None
        core.mda.events.frameReady.connect(self._frame_ready)
        core.mda.events.sequenceFinished.connect(self._finished)

    def _frame_ready(self, image: Any, event: Any, meta: Any) -> None:
        try:
            if event.metadata.get(SKIP_KEY, True) and not self.feed.closed:
                self._take(image, event, meta)
        except StreamtrackError as error:
            self.feed.fail(error)
        except Exception as error:
            self.feed.complain(f"A frame of the acquisition cannot be tracked: {error!r}.")

    def _finished(self, *_: Any) -> None:
        if self._channels and not self._names and self._choice.channel:
            seen = ", ".join(map(str, self._channels))
            self.feed.fail(StreamtrackError(f"The acquisition had no channel {self._choice.channel!r}, only: {seen}."))
        self.feed.close()
        self._core.mda.events.frameReady.disconnect(self._frame_ready)
        self._core.mda.events.sequenceFinished.disconnect(self._finished)

    def _take(self, image: Any, event: Any, meta: Any) -> None:
        feed, index, channel = self.feed, event.index, event.channel.config if event.channel else None
        if self._zero_s is None:
            self._begin(event, meta)
        if channel not in self._channels:
            self._channels.append(channel)
            wanted, number = self._choice.channel, str(len(self._channels) - 1)
            if wanted is None and number != "0":
                raise StreamtrackError(f"The acquisition has the channels {self._channel} and {channel}. Choose one.")
            if event.sequence is None and (wanted is None or wanted.casefold() in (str(channel).casefold(), number)):
                self._channel = channel
        plan = self._plan(event)
        if not plan.get(channel or "") or not plan.get(self._channel or ""):
            return
        part = Part(channel or "", index.get("z", 0) * (plan[channel or ""] > 1), plan, self._channel or "")
        name = self._position(event, meta)
        first = self._first_index.setdefault(name, feed.next_index(name))
        t = first + index["t"] // self._stride if "t" in index else None
        where = meta.get("position") or {"x": event.x_pos, "y": event.y_pos, "z": event.z_pos}
        stage = [where[axis] for axis in "xyz" if where.get(axis) is not None]
        placed = where.get("x") is not None and where.get("y") is not None
        time_s = (self._zero_s or 0) + meta["runner_time_ms"] / 1000
        feed.push(image, name, t, time_s, stage if placed else None, part)

    def _begin(self, event: Any, meta: Any) -> None:
        sequence, elapsed_s = event.sequence, meta["runner_time_ms"] / 1000
        self._zero_s = time.time() - elapsed_s - self.began_s if self._resumed else 0.0
        self._channel = tracked_channel(sequence, self._choice) if sequence is not None else self._choice.channel
        # Time points without the tracked channel are no frames of its movie, so they are not gaps in it.
        self._stride = next(
            (c.acquire_every for c in getattr(sequence, "channels", ()) if c.config == self._channel), 1
        )
        interval = getattr(getattr(sequence, "time_plan", None), "interval", None)
        step = getattr(getattr(sequence, "z_plan", None), "step", None)
        self.feed.calibration = Calibration(
            meta.get("pixel_size_um"), step, interval and self._stride * interval.total_seconds(), self._stage_axes
        )

    def _position(self, event: Any, meta: Any) -> str:
        """Grid tiles and the cameras of a pair are positions of their own."""
        index = event.index
        unnamed = "p" not in index and not event.pos_name and "g" not in index and event.x_pos is not None
        key = index.get("p"), event.pos_name, index.get("g"), index.get("cam"), unnamed and (event.x_pos, event.y_pos)
        if key not in self._names:
            name = event.pos_name or (f"x{event.x_pos:g} y{event.y_pos:g}" if unnamed else str(index.get("p", 0)))
            name += f"/tile {index['g']}" if "g" in index else ""
            name += f"/{meta.get('camera_device') or index['cam']}" if "cam" in index else ""
            self._names[key] = f"{name} ({index.get('p')})" if name in self._names.values() else name
        return self._names[key]

    def _plan(self, event: Any) -> dict[str, int]:
        """How many planes of each channel make this event's frame. Without a sequence, only the tracked one does."""
        sequence, index = event.sequence, event.index
        if sequence is None or "t" not in index:
            return {self._channel or "": 1}
        own = sequence.stage_positions[index["p"]].sequence if "p" in index else None
        z_plan, channels = (own and own.z_plan) or sequence.z_plan, (own and own.channels) or sequence.channels
        depth, measure = (
            int(z_plan.num_positions()) if z_plan else 1,
            [name.casefold() for name in self._choice.measure],
        )
        return {
            channel.config: (depth if channel.do_stack else 1) * (index["t"] % channel.acquire_every == 0)
            for k, channel in enumerate(channels)
            if not measure or channel.config == self._channel or {channel.config.casefold(), str(k)} & set(measure)
        } or {"": depth}


def _stage_axes(affine: Any) -> tuple[float, ...]:
    """Micro-Manager's affine gives the turn and the mirroring. Its scale is often unset, so that is taken out."""
    xx, xy, _, yx, yy, _ = affine
    scale = math.sqrt(abs(xx * yy - xy * yx))
    return tuple(value / scale for value in (xx, xy, yx, yy)) if scale else Calibration().stage_axes
