"""Puts the pushed images of one position together into frames."""

from dataclasses import replace

import numpy as np

from streamtrack.columns import Array
from streamtrack.frames import Frame
from streamtrack.sources.axes import Choice, Planes, Stack, channel_labels, choose_planes
from streamtrack.sources.source import Watch
from streamtrack.sources.spill import Shot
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
        if not self.begun:
            self._choose(pixels, parts[0][0], choice, calibration, watch)
        if pixels.shape != self._shape:
            raise ValueError(f"its shape is {pixels.shape[1:]}, and that of the frames before was {self._shape[1:]}")
        assert watch.layout
        images: dict[str, Array | None] = {}
        for name, planes in self._planes.items():
            own = stacks.get(name) if len(plan) > 1 else pixels
            if own is not None and own.shape == pixels.shape:
                images[name] = planes.frame(own[planes.index(0)])
            else:  # a channel that was taken as one plane, or not at all
                images[name] = own[0] if own is not None and own.shape[1:] == watch.layout.shape else None
        shot = next(shot for shot, _ in parts if shot.channel == tracked)
        image = images[watch.layout.channels[watch.layout.tracked]]
        return Frame(shot.index, image, time_s=shot.time_s, stage_um=shot.stage_um, channels=images)

    def _choose(self, pixels: Array, shot: Shot, choice: Choice, calibration: Calibration, watch: Watch) -> None:
        axes = "tzyx" if shot.plan[shot.tracked] > 1 else "tyx" if pixels.ndim == 3 else None
        name = f"The movie of position {shot.position}"
        watch.stack = stack = Stack(name, pixels.shape, str(pixels.dtype), axes, calibration=calibration)
        choice = replace(choice, axes=choice.axes and "t" + choice.axes.lower().removeprefix("t"))
        if shot.tracked:  # channels come as images of their own
            names, planes = list(shot.plan), choose_planes(stack, replace(choice, channel=None, measure=()))
            labels, tracked = channel_labels(len(names), names), names.index(shot.tracked)
            picked = ", ".join(filter(None, (f"channel {shot.tracked}", planes.layout.picked)))
            watch.layout = replace(planes.layout, picked=picked, channels=dict(enumerate(labels)), tracked=tracked)
            self._planes = dict.fromkeys(labels, planes)
        else:
            watch.layout = layout = choose_planes(stack, choice).layout
            self._planes = {
                label: choose_planes(stack, replace(choice, beside=k)) for k, label in layout.channels.items()
            }
        self._shape, self.begun = pixels.shape, True


def _stacked(parts: Parts, planes: int) -> Array | None:
    """With a time axis of length 1."""
    if not parts or len(parts) != planes or len({pixels.shape for _, pixels in parts}) > 1:
        return None
    ordered = [pixels for _, pixels in sorted(parts, key=lambda part: part[0].plane)]
    return np.stack(ordered)[None] if planes > 1 else ordered[0][None]
