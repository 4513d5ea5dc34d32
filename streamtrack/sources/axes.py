"""Which axis is which, and which pixels to track."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError, option
from streamtrack.frames import MAX_POSITIONS
from streamtrack.sources.limits import MAX_CHANNELS, MAX_FRAME_PIXELS, MAX_MEASURED, MIN_SIDE_PX
from streamtrack.units import Calibration

LETTERS = "ptczyxs"
"""Position, time, channel, three of space, and the samples of an RGB pixel."""
UNNAMED = "-"
"""Stands for an axis of length 1 that needs no name."""
NAMES = {
    "position": "p",
    "time": "t",
    "timepoint": "t",
    "frame": "t",
    "channel": "c",
    "plane": "z",
    "row": "y",
    "column": "x",
    "col": "x",
    "rgb": "s",
}
COLOURS = ("red", "green", "blue")
PROJECTIONS = ("max", "mean")
VOLUME = "3d"
Index = tuple[int | slice, ...]


class Ambiguous(StreamtrackError):
    """Metadata would settle this, so it is worth waiting for where a writer may still add it."""


@dataclass(frozen=True)
class Choice:
    """The user's choice of axes, channels and z planes."""

    axes: str | None = None
    channel: str | None = None
    """The one to track, by name or number."""
    z: str | None = None
    """A plane's number, one of `PROJECTIONS`, or `VOLUME`."""
    kind: Literal["images", "labels", "images for labels"] = "images"
    """Labels, and the images beside them, are read as volumes unless `z` is given."""
    borrowed: bool = False
    """The axes are those of the images, so they count only as far as they fit."""
    measure: tuple[str, ...] = ()
    """The channels to measure beside the tracked one. By default all are."""
    beside: tuple[int, str] | None = None
    """Read this channel in place of the tracked one: by its label or, if that has changed since, by its number."""
    merge: tuple[str, ...] = ()
    """Further channels that show the cells, and are merged with `channel` for tracking."""

    def __post_init__(self) -> None:
        if not isinstance(self.axes, str | None):
            raise StreamtrackError(f'axes= cannot be {self.axes!r}. Give one letter for each axis, such as axes="tyx".')
        if self.z is not None and self.z not in (*PROJECTIONS, VOLUME) and not self.z.isdecimal():
            raise StreamtrackError(
                f"{option('--z')} cannot be {self.z!r}. Give a plane's number from 0, max, mean or 3d."
            )


@dataclass(frozen=True)
class Stack:
    """All the stored pixels of a movie, as its metadata describes them."""

    name: str
    """What messages call it."""
    shape: tuple[int, ...]
    dtype: str
    axes: str | None = None
    channel_names: tuple[str, ...] = ()
    calibration: Calibration = field(default_factory=Calibration)
    times_s: Mapping[int, float] = field(default_factory=dict)
    stage_um: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Layout:
    """What the frames are like that are taken from a source."""

    shape: tuple[int, ...]
    """Of one frame as it is handed over."""
    dtype: str
    axes: str
    """Of the stored data, such as "tcyx"."""
    picked: str = ""
    """The channel and the planes, in words."""
    calibration: Calibration = field(default_factory=Calibration)
    channels: Mapping[int, str] = field(default_factory=dict)
    """The names of those to be measured, by their number in the stack."""
    tracked: int = 0
    """The number of the tracked channel."""
    cells: str = ""
    """What gives the cells if no pixels do, in words, such as "a table of shapes"."""
    merged: tuple[str, ...] = ()
    """The names of the further channels that are merged with the tracked one."""
    bare_points: bool = False
    """The cells come from a table that gives their centres and no sizes."""

    @property
    def words(self) -> str:
        """What is tracked, to be shown to the user."""
        return ", ".join(filter(None, (self.cells, self.picked)))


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


def letter_for(name: object) -> str | None:
    """Return the letter for an axis that is called, say, "T" or "channel". None if the name is not understood."""
    word = str(name).lower()
    return word if word in set(LETTERS) else NAMES.get(word) or NAMES.get(word.removesuffix("s"))


def axes_from_names(names: Sequence[object] | None) -> str | None:
    """Return the letters for an array's own axis names, if all are understood."""
    letters = [letter_for(name) or "" for name in names or ()]
    return "".join(letters) if letters and all(letters) else None


def default_axes(shape: Sequence[int]) -> str | None:
    """Return the axes of an array that names none: time, y and x, if no other axis is longer than 1."""
    between = shape[1:-2]
    return "t" + UNNAMED * len(between) + "yx" if set(between) <= {1} else None


def choose_axes(stack: Stack, choice: Choice) -> str:
    """Return a letter for each axis of a stack. The user's word goes before the stack's."""
    name = stack.name
    shape = stack.shape
    if len(shape) < 3:
        raise StreamtrackError(
            f"{name} has shape {shape}, but a movie needs the axes t, y and x. Give a series of frames."
        )
    given = _given_axes(choice, len(shape))
    axes = given or stack.axes
    if axes is None:
        example = option("--axes", _likely_axes(shape, choice))
        raise Ambiguous(f"{name} has shape {shape} and does not name its axes. Name them, such as {example}.")
    letters = axes if given else axes.replace(UNNAMED, "")
    if len(axes) != len(shape) or len(set(letters)) < len(letters) or not set(letters) <= set(LETTERS):
        raise StreamtrackError(
            f"The axes {axes!r} do not fit {name}, whose shape is {shape}. Give {option('--axes')} one letter for "
            f"each of its {len(shape)} axes, out of {', '.join(LETTERS)}."
        )
    sizes = dict(zip(axes, shape, strict=True))
    if not set("tyx") <= set(axes):
        example = ""
        if "t" not in axes:  # ImageJ calls the frames of any stack slices unless it is told otherwise
            longest = max((axis for axis in axes if axis not in "yx"), key=sizes.__getitem__)
            example = f", such as {option('--axes', axes.replace(longest, 't', 1))} if {longest} is really time"
        raise StreamtrackError(
            f"{name} has the axes {axes!r}, but tracking needs t, y, x. If they are misnamed, name them{example}."
        )
    for axis, what, most in (("p", "positions", MAX_POSITIONS), ("c", "channels", MAX_CHANNELS)):
        if sizes.get(axis, 0) > most:
            raise StreamtrackError(
                f"{name} would have {sizes[axis]:,} {what}, and at most {most:,} are read. "
                f"Check the axes with {option('--axes')}."
            )
    return axes


def _given_axes(choice: Choice, ndim: int) -> str | None:
    """Labels borrow the images' axes: without channels and colours, and if need be without z."""
    if not choice.axes:
        return None
    if not choice.borrowed:
        return choice.axes.lower()
    for left_out in ("[cs]", "[csz]"):
        axes = re.sub(left_out, "", choice.axes.lower())
        if len(set(axes)) == len(axes) == ndim:
            return axes
    return None


def _likely_axes(shape: tuple[int, ...], choice: Choice) -> str:
    """Guess the axes, only as an example for a message."""
    spare = len(shape) - 3
    last = ""
    if spare and shape[-1] <= 4:
        last = "s" if shape[-1] > 2 else "c"
    axes = "t" + "cz"[: spare - len(last)] + "yx" + last
    return "tzyx" if choice.kind == "labels" and axes == "tcyx" else axes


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


def channel_labels(count: int, names: Sequence[str]) -> list[str]:
    """Return a distinct name for each channel. One that is absent or repeated gets the channel's number."""
    stated = [names[number] if number < len(names) else "" for number in range(count)]
    return [
        name if name and stated.count(name) == 1 else f"{name or 'c'}{number}" for number, name in enumerate(stated)
    ]


def choose_channels(name: str, count: int, choice: Choice, names: Sequence[str]) -> list[int]:
    """Return the numbers of the tracked channel, and of those that are merged with it."""
    chosen = [choose_channel(name, count, channel, names) for channel in (choice.channel, *choice.merge)]
    if len(set(chosen)) < len(chosen):
        raise StreamtrackError(f"{option('--channel')} names one channel of {name} twice. Give each once.")
    return chosen


def choose_channel(name: str, count: int, channel: str | None, names: Sequence[str], to_measure: bool = False) -> int:
    """Return the number of the channel that a user means. `name` is that of the movie, for messages.

    A channel's name goes before a number, since channels are often named for their wavelength.
    """
    folded = [label.casefold() for label in names[:count]]
    if channel is None and count == 1:
        return 0
    if channel is not None and folded.count(channel.casefold()) == 1:
        return folded.index(channel.casefold())
    if channel is not None and channel.isdecimal() and int(channel) < count:
        return int(channel)
    problem = f"has {count} channels" if channel is None else f"has no channel {channel!r}"
    which = f"the one to track with {option('--channel')}"
    if to_measure:
        which = f"those to measure with {option('--measure')}"
    choices = ", ".join(f"{number} ({label})" for number, label in enumerate(names[:count])) or f"0 to {count - 1}"
    may_be_named_later = channel and not channel.isdecimal() and not names
    error_type = Ambiguous if may_be_named_later else StreamtrackError
    raise error_type(f"{name} {problem}. Choose {which}: {choices}.")
