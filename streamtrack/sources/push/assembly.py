"""Puts the pushed images of one position together into frames."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError, option
from streamtrack.frames import Frame
from streamtrack.sources.axes import Choice, Layout, Stack
from streamtrack.sources.channel_choice import choose_channels
from streamtrack.sources.planes import Planes, choose_planes
from streamtrack.sources.protocol import Description, Notice
from streamtrack.sources.push.spill import LABELS, PushedImage
from streamtrack.units import Calibration


class LoadedImage(NamedTuple):
    """A pushed image, together with its pixels, which may have been read back from disk."""

    pushed: PushedImage
    pixels: Array


class FrameAssembler:
    """Makes frames of one position. It chooses their channels and planes anew whenever their shape changes."""

    def __init__(self, choice: Choice) -> None:
        self.description = Description()
        """What the frames are like. It has a layout once the first frame has been made."""
        self._choice = choice
        self._planes: dict[str, Planes] = {}
        """For each channel that lies along an axis of the tracked image."""
        self._shape: tuple[int, ...] = ()

    def frame(self, images: list[LoadedImage], calibration: Calibration) -> tuple[Frame, list[Notice]]:
        """Make a frame, with warnings. Raises ValueError if the tracked channel is incomplete or cannot be cut."""
        plane_counts = images[0].pushed.plane_counts
        tracked = images[0].pushed.tracked
        by_channel = {name: [image for image in images if image.pushed.channel == name] for name in plane_counts}
        stacks = {name: _stacked(by_channel[name], plane_counts[name]) for name in plane_counts}
        pixels = stacks.pop(tracked)
        if pixels is None:
            raise ValueError("not all of its planes came")
        pushed = by_channel[tracked][0].pushed
        labels = stacks.pop(LABELS, None)
        if tracked == LABELS:
            return self._frame_of_labels(pixels[0], pushed, calibration), []
        if pixels.shape != self._shape:  # the pipeline decides whether this size or the earlier one is a stray
            self.description = self._choose_planes(pixels, pushed, calibration)
        layout = self.description.layout
        assert layout
        if LABELS in plane_counts and (labels is None or labels.shape[1:] != layout.shape):
            raise ValueError(f"it has no labels of its image's shape, {layout.shape}")

        tracked_name = layout.channels[layout.tracked]
        channels: dict[str, Array | None] = {name: _cut(pixels, planes) for name, planes in self._planes.items()}
        warnings = []
        for name, stack in stacks.items():  # these came as images of their own
            channels[name] = None
            if stack is None:
                continue
            if stack.shape == pixels.shape:
                channels[name] = _cut(stack, self._planes[tracked_name])
            elif stack.shape[1:] == layout.shape:  # one plane, beside a projection
                channels[name] = stack[0]
            else:
                warnings.append(Notice(f"The channel {name} is not measured where its size differs."))
        frame = Frame(
            pushed.index, channels[tracked_name], time_s=pushed.time_s, stage_um=pushed.stage_um, channels=channels
        )
        if labels is not None:
            frame = replace(frame, labels=labels[0])
        return frame, warnings

    def _frame_of_labels(self, labels: Array, pushed: PushedImage, calibration: Calibration) -> Frame:
        if labels.ndim > 3:
            raise ValueError(f"its labels have {labels.ndim} axes")
        if self.description.layout is None or self.description.layout.shape != labels.shape:
            axes = "t" + "zyx"[-labels.ndim :]
            self.description = Description(Layout(labels.shape, str(labels.dtype), axes, calibration=calibration))
            self._shape = ()
        return Frame(pushed.index, labels=labels, time_s=pushed.time_s, stage_um=pushed.stage_um)

    def _choose_planes(self, pixels: Array, pushed: PushedImage, calibration: Calibration) -> Description:
        """Decide how images of this shape are cut into channels and planes."""
        axes = None
        if pushed.plane_counts[pushed.tracked] > 1:
            axes = "tzyx"
        elif pixels.ndim == 3:
            axes = "tyx"
        choice = self._choice
        if choice.axes:
            choice = replace(choice, axes="t" + choice.axes.lower().removeprefix("t"))
        names: tuple[str, ...] = ()
        merged: tuple[str, ...] = ()
        if pushed.tracked:  # each channel comes as an image of its own, so there is none to choose within it
            names = (pushed.tracked,)
            merged = _merged_names(pushed, choice)
            choice = replace(choice, channel=None, measure=(), merge=())
        stack = Stack(
            f"The movie of position {pushed.position}", pixels.shape, str(pixels.dtype), axes, names, calibration
        )
        layout = choose_planes(stack, choice).layout
        self._planes = {
            name: choose_planes(stack, replace(choice, beside=(number, name)))
            for number, name in layout.channels.items()
        }
        self._shape = pixels.shape
        channel_words = " merged with ".join(f"channel {name}" for name in (*names, *merged))
        picked = ", ".join(filter(None, (channel_words, layout.picked)))
        return Description(replace(layout, picked=picked, merged=merged or layout.merged), stack)


def _cut(stack: Array, planes: Planes) -> Array:
    return planes.frame(stack[planes.index(0)])


def _merged_names(pushed: PushedImage, choice: Choice) -> tuple[str, ...]:
    """Return the channels to merge with the tracked one, where each comes as an image of its own."""
    if not choice.merge:
        return ()
    names = [name for name in pushed.plane_counts if name != LABELS]
    if choice.measure and any(word.isdecimal() and word not in names for word in choice.merge):
        # Some channels are left out, so their numbers have changed.
        raise StreamtrackError(f"Beside {option('--measure')}, give the channels to merge by their names.")
    chosen = choose_channels("The first frame", len(names), replace(choice, channel=pushed.tracked), names)
    return tuple(names[number] for number in chosen[1:])


def _stacked(images: list[LoadedImage], plane_count: int) -> Array | None:
    """Return one channel's planes with a time axis of length 1, or None if they are incomplete or differ in size."""
    if not images or len(images) != plane_count or len({image.pixels.shape for image in images}) > 1:
        return None
    if plane_count == 1:
        return images[0].pixels[None]
    in_order = sorted(images, key=lambda image: image.pushed.plane)
    return np.stack([image.pixels for image in in_order])[None]
