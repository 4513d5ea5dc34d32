"""Cuts the frames out of a stack, by the user's choice of channel and z planes."""

from dataclasses import dataclass

import numpy as np

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError, option
from streamtrack.sources.axes import COLOURS, UNNAMED, VOLUME, Choice, Index, Layout, Stack, choose_axes
from streamtrack.sources.channel_choice import channel_labels, choose_channel, choose_channels
from streamtrack.sources.limits import MAX_FRAME_PIXELS, MAX_MEASURED, MIN_SIDE_PX


@dataclass
class Planes:
    """Cuts one frame out of a stack: (y, x), or (z, y, x) for a volume."""

    layout: Layout
    fixed: dict[str, int]
    """The index along each axis that is not read whole, but for time."""
    projection: str | None
    labels: bool
    name: str
    colours: tuple[int, ...] = ()
    """If several colours of an RGB pixel were chosen, the brightest of them counts."""
    _is_known_grey: bool = False

    @property
    def axes(self) -> str:
        """The axes of the stack."""
        return self.layout.axes

    @property
    def read_axes(self) -> list[str]:
        """The axes of what `index` picks."""
        return [axis for axis in self.axes if axis != "t" and axis not in self.fixed]

    def index(self, t: int) -> Index:
        """Return the index into the stack that picks all pixels that frame t needs."""
        return tuple(t if axis == "t" else self.fixed.get(axis, slice(None)) for axis in self.axes)

    def frame(self, pixels: Array) -> Array:
        """Make a frame's image from the pixels that `index` picks."""
        axes = self.read_axes
        pixels = pixels.transpose([axes.index(axis) for axis in "zyxs" if axis in axes])
        if self.colours:
            pixels = pixels[..., self.colours].max(axis=-1)
        elif "s" in axes:
            without_alpha = 3 if pixels.shape[-1] > 2 else 1
            pixels = self._grey(pixels[..., :without_alpha])
        if self.projection == "max":
            pixels = pixels.max(axis=0)
        elif self.projection == "mean":
            pixels = pixels.mean(axis=0, dtype=np.float32)
        return np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))

    def _grey(self, pixels: Array) -> Array:
        """Give each pixel one value. In labels, each colour is a cell."""
        colours = np.moveaxis(pixels, -1, 0)
        if self.labels and (colours != colours[0]).any():
            return np.asarray(np.tensordot(256 ** np.arange(len(colours)), colours, 1))
        if not self._is_known_grey:
            # One channel, shown in grey or in any one tint, lies along a line in colour space.
            sample = np.nan_to_num(pixels[..., ::3, ::3, :].reshape(-1, len(colours)).astype(np.float32))
            *across, along = np.linalg.eigvalsh(np.atleast_2d(np.cov(sample, rowvar=False)))
            if sum(across) > 0.02 * along + 2:
                raise StreamtrackError(
                    f"{self.name} is in colour. Choose with {option('--channel')}: {', '.join(COLOURS)}."
                )
            self._is_known_grey = bool(along > 100)  # a blank frame proves nothing
        return np.asarray(np.maximum.reduce(list(colours)))


def choose_planes(stack: Stack, choice: Choice, position: int = 0) -> Planes:
    """Apply the user's choice to a stack. `position` is the index along the axis p, if there is one."""
    axes = choose_axes(stack, choice)
    sizes = dict(zip(axes, stack.shape, strict=True))
    if np.dtype(stack.dtype).kind not in "buif":
        raise StreamtrackError(f"{stack.name} holds {stack.dtype}, not pixels. Give an image.")
    fixed = {"p": position, UNNAMED: 0}
    channel_count = sizes.get("c", 1)
    colours: tuple[int, ...] = ()
    tracked = 0
    merged: list[int] = []
    channel_words = []
    if "s" in sizes and "c" not in sizes and choice.channel is not None:
        chosen = choose_channels(stack.name, sizes["s"], choice, COLOURS)
        channel_words = [f"colour {colour}" for colour in chosen]
        if choice.merge:
            colours = tuple(chosen)
        else:
            fixed["s"] = chosen[0]
    else:
        tracked, *merged = choose_channels(stack.name, channel_count, choice, stack.channel_names)
        if "c" in sizes:
            channel_words = [_channel_words(stack, number) for number in (tracked, *merged)]

    depth = _choose_depth(stack.name, sizes.get("z", 1), choice)
    if depth.plane is not None:
        fixed["z"] = depth.plane
    _require_frame_size(stack.name, sizes, planes_read=sizes.get("z", 1) if depth.plane is None else 1)
    channels = _measured_channels(stack, channel_count, choice, [tracked, *merged])
    fixed["c"] = tracked
    if choice.beside:
        number, label = choice.beside
        fixed["c"] = {name: number for number, name in channels.items()}.get(label, number)
    is_volume = depth.plane is None and depth.projection is None
    layout = Layout(
        shape=tuple(sizes[axis] for axis in ("zyx" if is_volume else "yx")),
        dtype=stack.dtype,
        axes=axes,
        picked=", ".join(filter(None, (" merged with ".join(channel_words), depth.words))),
        calibration=stack.calibration,
        channels=channels,
        tracked=tracked,
        merged=tuple(channels[number] for number in merged if number in channels),
    )
    return Planes(layout, fixed, depth.projection, choice.kind == "labels", stack.name, colours)


@dataclass(frozen=True)
class _Depth:
    """What is taken along z. With neither a plane nor a projection it is the whole volume."""

    plane: int | None = None
    projection: str | None = None
    words: str = ""


def _choose_depth(name: str, count: int, choice: Choice) -> _Depth:
    if count == 1:
        return _Depth(plane=0)
    last = count - 1
    if choice.z is not None and choice.z.isdecimal():
        if int(choice.z) > last:
            raise StreamtrackError(f"{name} has no z plane {choice.z}. Give {option('--z')} a number from 0 to {last}.")
        return _Depth(plane=int(choice.z), words=f"z plane {int(choice.z)} of 0 to {last}")
    if choice.z == VOLUME:
        return _Depth(words=f"{count} z planes in 3D")
    if choice.z is None and choice.kind != "images":
        return _Depth()
    if choice.z is not None and choice.kind != "labels":
        return _Depth(projection=choice.z, words=f"{choice.z} of {count} z planes")
    remedy = f"Choose with {option('--z')}: max, mean, 3d, or"
    if choice.z is not None:
        remedy = f"Labels cannot be projected. Give {option('--z')}"
    raise StreamtrackError(f"{name} has {count} z planes. {remedy} a plane's number from 0 to {last}.")


def _require_frame_size(name: str, sizes: dict[str, int], planes_read: int) -> None:
    pixels = sizes["y"] * sizes["x"] * planes_read
    if min(sizes["y"], sizes["x"]) < MIN_SIDE_PX or pixels > MAX_FRAME_PIXELS or sizes.get("s", 1) > 4:
        raise StreamtrackError(
            f"{name} would have frames of {sizes['y']} x {sizes['x']} pixels, {pixels:,} in all. They must be at "
            f"least {MIN_SIDE_PX} across and at most {MAX_FRAME_PIXELS:,}. "
            f"Check the order of the axes with {option('--axes')}."
        )


def _measured_channels(stack: Stack, count: int, choice: Choice, tracked: list[int]) -> dict[int, str]:
    """Return the names of the channels to measure, by number. Labels have none."""
    asked = [choose_channel(stack.name, count, word, stack.channel_names, to_measure=True) for word in choice.measure]
    if choice.kind == "labels":
        return {}
    labels = channel_labels(count, stack.channel_names)
    numbers = sorted({*tracked, *asked}) if asked else range(count)
    if len(numbers) > MAX_MEASURED:
        raise StreamtrackError(
            f"{stack.name} has {count} channels. Pick at most {MAX_MEASURED} to measure with {option('--measure')}."
        )
    return {number: labels[number] for number in numbers}


def _channel_words(stack: Stack, channel: int) -> str:
    label = stack.channel_names[channel] if channel < len(stack.channel_names) else ""
    return f"channel {channel} ({label})" if label else f"channel {channel}"
