"""Puts the pushed images of one position together into frames."""

from dataclasses import replace

import numpy as np

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.sources.axes import PROJECTIONS, Choice, Planes, Stack, choose_channels, choose_planes
from streamtrack.sources.protocol import Watch
from streamtrack.sources.push.spill import Shot
from streamtrack.units import Calibration

Parts = list[tuple[Shot, Array]]


class Assembly:
    def __init__(self) -> None:
        self._planes: dict[str, Planes] = {}
        self._shape: tuple[int, ...] = ()
        self.begun = False

    def frame(self, parts: Parts, choice: Choice, calibration: Calibration, watch: Watch) -> Frame:
        """Raises ValueError if the tracked channel is incomplete or has changed its shape."""
        plan, tracked = parts[0][0].plan, parts[0][0].tracked
        stacks = {name: _stacked([part for part in parts if part[0].channel == name], plan[name]) for name in plan}
        if (pixels := stacks[tracked]) is None:
            raise ValueError("not all of its planes came")
        shot = next(shot for shot, _ in parts if shot.channel == tracked)
        if not self.begun:
            self._choose(pixels, shot, choice, calibration, watch)
        elif pixels.shape != self._shape and choice.z in PROJECTIONS and self._is_one_plane(parts, tracked):
            self._choose(pixels, shot, choice, calibration, Watch())  # any number of planes gives the same picture size
        if pixels.shape != self._shape:
            raise ValueError(f"its shape is {pixels.shape[1:]}, and that of the frames before was {self._shape[1:]}")
        assert watch.layout
        main = watch.layout.channels[watch.layout.tracked]
        images: dict[str, Array | None] = {name: own.frame(pixels[own.index(0)]) for name, own in self._planes.items()}
        for name in filter(tracked.__ne__, plan):  # these came as images of their own
            stack, planes = stacks[name], self._planes[main]
            if stack is not None and stack.shape == pixels.shape:
                images[name] = planes.frame(stack[planes.index(0)])
            elif stack is not None and stack.shape[1:] == watch.layout.shape:  # one plane, beside a projection
                images[name] = stack[0]
            else:
                images[name] = None
                watch.warnings += [f"The channel {name} is not measured where its size differs."] * (stack is not None)
        return Frame(shot.index, images[main], time_s=shot.time_s, stage_um=shot.stage_um, channels=images)

    def _is_one_plane(self, parts: Parts, channel: str) -> bool:
        """Whether each image of this channel is one plane of the usual size."""
        usual = next(iter(self._planes.values())).layout.shape
        return all(pixels.shape == usual for shot, pixels in parts if shot.channel == channel)

    def _choose(self, pixels: Array, shot: Shot, choice: Choice, calibration: Calibration, watch: Watch) -> None:
        axes = "tzyx" if shot.plan[shot.tracked] > 1 else "tyx" if pixels.ndim == 3 else None
        name, own = f"The movie of position {shot.position}", (shot.tracked,) * bool(shot.tracked)
        watch.stack = stack = Stack(name, pixels.shape, str(pixels.dtype), axes, own, calibration)
        choice = replace(choice, axes=choice.axes and "t" + choice.axes.lower().removeprefix("t"))
        merged = _merged_names(shot, choice) if own else ()
        choice = replace(choice, channel=None, measure=(), merge=()) if own else choice
        layout = choose_planes(stack, choice).layout
        channels = " merged with ".join(f"channel {name}" for name in (*own, *merged))
        picked = ", ".join(filter(None, (channels, layout.picked)))
        watch.layout = replace(layout, picked=picked, merged=merged or layout.merged)
        self._planes = {
            label: choose_planes(stack, replace(choice, beside=(k, label))) for k, label in layout.channels.items()
        }
        self._shape, self.begun = pixels.shape, True


def _merged_names(shot: Shot, choice: Choice) -> tuple[str, ...]:
    """Of the channels to merge with the tracked one, where each comes as an image of its own."""
    if not choice.merge:
        return ()
    names = list(shot.plan)
    if choice.measure and any(word.isdecimal() and word not in names for word in choice.merge):
        raise StreamtrackError("Beside measure=, give the channels to merge by their names.")  # some are left out
    chosen = choose_channels("The first frame", len(names), replace(choice, channel=shot.tracked), names)
    return tuple(names[number] for number in chosen[1:])


def _stacked(parts: Parts, planes: int) -> Array | None:
    """With a time axis of length 1."""
    if not parts or len(parts) != planes or len({pixels.shape for _, pixels in parts}) > 1:
        return None
    ordered = [pixels for _, pixels in sorted(parts, key=lambda part: part[0].plane)]
    return np.stack(ordered)[None] if planes > 1 else ordered[0][None]
