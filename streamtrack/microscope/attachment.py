"""Tracks a pymmcore-plus acquisition from its signals."""

import math
import time
from pathlib import Path
from typing import Any

from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.live import Live
from streamtrack.pipeline.session import Handlers
from streamtrack.sources.axes import Choice, choose_channel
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
    name = names[choose_channel("The acquisition", len(names), choice.channel, names)] if names else choice.channel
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
        self.feed.choice = Choice(z=self._choice.z)  # channels come as images of their own
        self._channel: str | None = None
        self._names: dict[object, str] = {}
        self._first_index: dict[str, int] = {}
        self._zero_s: float | None = None
        self._resumed = any(own.frames_done for own in self.session.progress.positions)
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
        self.feed.close()
        self._core.mda.events.frameReady.disconnect(self._frame_ready)
        self._core.mda.events.sequenceFinished.disconnect(self._finished)

    def _take(self, image: Any, event: Any, meta: Any) -> None:
        feed, index, channel = self.feed, event.index, event.channel.config if event.channel else None
        if self._zero_s is None:
            self._begin(event, meta)
        if self._channel is None and self._choice.channel is None:
            self._channel = channel
        if channel != self._channel:
            if self._choice.channel is None:
                raise StreamtrackError(f"The acquisition has the channels {self._channel} and {channel}. Choose one.")
            return
        plane, depth = index.get("z", 0), _depth(event)
        if depth > 1 and self._choice.z and self._choice.z.isdecimal():
            if plane != int(self._choice.z):
                return
            depth = 1
        name = self._position(event, meta)
        first = self._first_index.setdefault(name, feed.next_index(name))
        t = first + index["t"] if "t" in index else None
        where = meta.get("position") or {"x": event.x_pos, "y": event.y_pos, "z": event.z_pos}
        stage = [where[axis] for axis in "xyz" if where.get(axis) is not None]
        placed = where.get("x") is not None and where.get("y") is not None
        time_s = (self._zero_s or 0) + meta["runner_time_ms"] / 1000
        feed.push(image, name, t, time_s, stage if placed else None, (plane if depth > 1 else 0, depth), copy=False)

    def _begin(self, event: Any, meta: Any) -> None:
        sequence, elapsed_s = event.sequence, meta["runner_time_ms"] / 1000
        self._zero_s = time.time() - elapsed_s - self.began_s if self._resumed else 0.0
        self._channel = tracked_channel(sequence, self._choice) if sequence is not None else self._choice.channel
        interval = getattr(getattr(sequence, "time_plan", None), "interval", None)
        step = getattr(getattr(sequence, "z_plan", None), "step", None)
        self.feed.calibration = Calibration(
            meta.get("pixel_size_um"), step, interval and interval.total_seconds(), self._stage_axes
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


def _depth(event: Any) -> int:
    """How many planes make this event's frame."""
    sequence = event.sequence
    if "z" not in event.index or sequence is None:
        return 1
    own = sequence.stage_positions[event.index["p"]].sequence if "p" in event.index else None
    channels = (own and own.channels) or sequence.channels
    if "c" in event.index and not channels[event.index["c"]].do_stack:
        return 1
    plan = (own and own.z_plan) or sequence.z_plan
    return int(plan.num_positions())


def _stage_axes(affine: Any) -> tuple[float, ...]:
    """Micro-Manager's affine gives the turn and the mirroring. Its scale is often unset, so that is taken out."""
    xx, xy, _, yx, yy, _ = affine
    scale = math.sqrt(abs(xx * yy - xy * yx))
    return tuple(value / scale for value in (xx, xy, yx, yy)) if scale else Calibration().stage_axes
