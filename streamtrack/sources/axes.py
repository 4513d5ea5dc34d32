"""Which axis is which, and which pixels to track."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.frames import MAX_POSITIONS
from streamtrack.sources.limits import MAX_CHANNELS, MAX_FRAME_PIXELS, MAX_MEASURED, MIN_SIDE_PX
from streamtrack.units import Calibration

LETTERS = "ptczyxs"
"""Position, time, channel, three of space, and the samples of an RGB pixel."""
NAMES = {"position": "p", "time": "t", "frame": "t", "channel": "c", "row": "y", "column": "x"}
COLOURS = ("red", "green", "blue")
PROJECTIONS = ("max", "mean")
VOLUME = "3d"
MEASURING = "those to measure with --measure"
Index = tuple[int | slice, ...]


class Ambiguous(StreamtrackError):
    """Metadata would settle this, so it is worth waiting for where a writer may still add it."""


@dataclass(frozen=True)
class Choice:
    """What the user said."""

    axes: str | None = None
    channel: str | None = None
    z: str | None = None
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
        if self.z is not None and self.z not in (*PROJECTIONS, VOLUME) and not self.z.isdecimal():
            raise StreamtrackError(f"--z cannot be {self.z!r}. Give a plane's number from 0, max, mean or 3d.")


@dataclass(frozen=True)
class Stack:
    """What a source says about itself."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    axes: str | None = None
    channel_names: tuple[str, ...] = ()
    calibration: Calibration = field(default_factory=Calibration)
    times_s: Mapping[int, float] = field(default_factory=dict)
    stage_um: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Layout:
    """What is taken from it."""

    shape: tuple[int, ...]
    """Of one frame as it is handed over."""
    dtype: str
    axes: str
    """Of the stored data, such as "tcyx"."""
    picked: str = ""
    """The channel and the planes, in words."""
    calibration: Calibration = field(default_factory=Calibration)
    channels: Mapping[int, str] = field(default_factory=dict)
    """Those to be measured, by their number in the stack."""
    tracked: int = 0
    cells: str = ""
    """What gives the cells, if no pixels do, such as "a table of boxes"."""
    merged: tuple[str, ...] = ()
    """The names of the further channels that are merged with the tracked one."""
    bare_points: bool = False
    """The cells come from a table that gives their centres and no sizes."""

    @property
    def words(self) -> str:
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
    _seen_grey: bool = False

    @property
    def axes(self) -> str:
        return self.layout.axes

    @property
    def read_axes(self) -> list[str]:
        """The axes of what `index` picks."""
        return [axis for axis in self.axes if axis != "t" and axis not in self.fixed]

    def index(self, t: int) -> Index:
        return tuple(t if axis == "t" else self.fixed.get(axis, slice(None)) for axis in self.axes)

    def frame(self, pixels: Array) -> Array:
        """From what `index` picks."""
        kept = self.read_axes
        pixels = pixels.transpose([kept.index(axis) for axis in "zyxs" if axis in kept])
        if self.colours:
            pixels = pixels[..., self.colours].max(axis=-1)
        elif "s" in kept:
            pixels = self._grey(pixels[..., : 3 if pixels.shape[-1] > 2 else 1])
        if self.projection:
            pixels = pixels.max(axis=0) if self.projection == "max" else pixels.mean(axis=0, dtype=np.float32)
        return np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))

    def _grey(self, pixels: Array) -> Array:
        colours = np.moveaxis(pixels, -1, 0)
        if self.labels and (colours != colours[0]).any():
            return np.asarray(np.tensordot(256 ** np.arange(len(colours)), colours, 1))
        if not self._seen_grey:
            # One channel, shown in grey or in any one tint, lies along a line in colour space.
            sample = np.nan_to_num(pixels[..., ::3, ::3, :].reshape(-1, len(colours)).astype(np.float32))
            spread = np.linalg.eigvalsh(np.atleast_2d(np.cov(sample, rowvar=False)))
            if spread[:-1].sum() > 0.02 * spread[-1] + 2:
                raise StreamtrackError(f"{self.name} is in colour. Choose with --channel: {', '.join(COLOURS)}.")
            self._seen_grey = bool(spread[-1] > 100)
        return np.asarray(np.maximum.reduce(list(colours)))


def axes_from_names(names: Sequence[str | None] | None) -> str | None:
    """The letters for an array's own axis names, if all are understood."""
    letters = [NAMES.get(str(name).lower(), str(name).lower()) for name in names or ()]
    return "".join(letters) if letters and set(letters) <= set(LETTERS) else None


def choose_planes(stack: Stack, choice: Choice, position: int = 0) -> Planes:
    axes = choose_axes(stack, choice)
    size, name = dict(zip(axes, stack.shape, strict=True)), stack.name
    if np.dtype(stack.dtype).kind not in "buif":
        raise StreamtrackError(f"{name} holds {stack.dtype}, not pixels. Give an image.")
    fixed, picked = {"p": position, "-": 0}, []
    colours: tuple[int, ...] = ()
    merged: list[int] = []
    if "s" in size and "c" not in size and choice.channel is not None:
        chosen = choose_channels(name, size["s"], choice, COLOURS)
        if choice.merge:
            colours = tuple(chosen)
        else:
            fixed["s"] = chosen[0]
        picked.append(" merged with ".join(f"colour {colour}" for colour in chosen))
    else:
        chosen = choose_channels(name, size.get("c", 1), choice, stack.channel_names)
        fixed["c"], *merged = chosen
        if "c" in size:
            picked.append(" merged with ".join(_channel_words(stack, channel) for channel in chosen))

    depth, projection = size.get("z", 1), None
    if depth == 1 or (choice.z and choice.z.isdecimal()):
        fixed["z"] = 0 if depth == 1 else int(choice.z or 0)
        picked += [f"z plane {fixed['z']} of 0 to {depth - 1}"] * (depth > 1)
    elif choice.z == VOLUME:
        picked.append(f"{depth} z planes in 3D")
    elif choice.z and choice.kind != "labels":
        projection = choice.z
        picked.append(f"{projection} of {depth} z planes")
    is_volume = choice.z == VOLUME or (choice.z is None and choice.kind != "images")
    if not ("z" in fixed or projection or is_volume):
        how = "Labels cannot be projected. Give --z" if choice.z else "Choose with --z: max, mean, 3d, or"
        raise StreamtrackError(f"{name} has {depth} z planes. {how} a plane's number from 0 to {depth - 1}.")
    if fixed.get("z", 0) >= depth:
        raise StreamtrackError(f"{name} has no z plane {choice.z}. Give --z a number from 0 to {depth - 1}.")

    read = size["y"] * size["x"] * (1 if "z" in fixed else depth)
    if min(size["y"], size["x"]) < MIN_SIDE_PX or read > MAX_FRAME_PIXELS or size.get("s", 1) > 4:
        raise StreamtrackError(
            f"{name} would have frames of {size['y']} x {size['x']} pixels, {read:,} in all. They must be at least "
            f"{MIN_SIDE_PX} across and at most {MAX_FRAME_PIXELS:,}. Check the order of the axes with --axes."
        )
    shape = tuple(size[axis] for axis in ("yx" if "z" in fixed or projection else "zyx"))
    count, tracked = size.get("c", 1), fixed.get("c", 0)
    wanted = {tracked, *(choose_channel(name, count, own, stack.channel_names, MEASURING) for own in choice.measure)}
    wanted.update(merged)
    labels = enumerate(channel_labels(count, stack.channel_names) if choice.kind != "labels" else ())
    channels = {k: label for k, label in labels if k in wanted or not choice.measure}
    if len(channels) > MAX_MEASURED:
        raise StreamtrackError(f"{name} has {count} channels. Pick at most {MAX_MEASURED} to measure with --measure.")
    if choice.beside:
        fixed["c"] = next((k for k, label in channels.items() if label == choice.beside[1]), choice.beside[0])
    layout = Layout(shape, stack.dtype, axes, ", ".join(picked), stack.calibration, channels, tracked)
    layout = replace(layout, merged=tuple(channels[k] for k in merged if k in channels))
    return Planes(layout, fixed, projection, choice.kind == "labels", name, colours)


def _channel_words(stack: Stack, channel: int) -> str:
    label = stack.channel_names[channel] if channel < len(stack.channel_names) else ""
    return f"channel {channel} ({label})" if label else f"channel {channel}"


def choose_axes(stack: Stack, choice: Choice) -> str:
    """The user's word goes before the stack's. A "-" is an axis of length 1 that needs no name."""
    name, shape = stack.name, stack.shape
    if len(shape) < 3:
        raise StreamtrackError(
            f"{name} has shape {shape}, but a movie needs the axes t, y and x. Give a series of frames."
        )
    given = choice.axes and choice.axes.lower()
    if given and choice.borrowed:
        fewer = (re.sub(f"[{letters}]", "", given) for letters in ("cs", "csz"))
        given = next((own for own in fewer if len(set(own)) == len(own) == len(shape)), None)
    axes = given or stack.axes
    if axes is None:
        spare = len(shape) - 3
        colour = spare and shape[-1] <= 4
        example = "t" + "cz"[: spare - colour] + "yx" + ("s" if shape[-1] > 2 else "c") * colour
        example = "tzyx" if choice.kind == "labels" and example == "tcyx" else example
        raise Ambiguous(f"{name} has shape {shape} and does not name its axes. Name them, such as --axes {example}.")
    letters = axes if given else axes.replace("-", "")
    if len(axes) != len(shape) or len(set(letters)) < len(letters) or not set(letters) <= set(LETTERS):
        raise StreamtrackError(
            f"The axes {axes!r} do not fit {name}, whose shape is {shape}. Give --axes one letter for each "
            f"of its {len(shape)} axes, out of {', '.join(LETTERS)}."
        )
    if not set("tyx") <= set(axes):
        # ImageJ calls the frames of any stack slices unless it is told otherwise.
        likely = max((a for a in axes if a not in "yx"), key=lambda a: shape[axes.index(a)], default="t")
        example = "" if "t" in axes else f", such as --axes {axes.replace(likely, 't', 1)} if {likely} is really time"
        raise StreamtrackError(
            f"{name} has the axes {axes!r}, but tracking needs t, y, x. If they are misnamed, name them{example}."
        )
    for axis, what, most in (("p", "positions", MAX_POSITIONS), ("c", "channels", MAX_CHANNELS)):
        if axis in axes and (count := shape[axes.index(axis)]) > most:
            raise StreamtrackError(
                f"{name} would have {count:,} {what}, and at most {most:,} are read. Check the axes with --axes."
            )
    return axes


def channel_labels(count: int, names: Sequence[str]) -> list[str]:
    """For column names. One that is absent or repeated gives way to the channel's number."""
    own = [*names[:count], *[""] * (count - len(names))]
    return [name if name and own.count(name) == 1 else f"{name or 'c'}{k}" for k, name in enumerate(own)]


def choose_channels(name: str, count: int, choice: Choice, names: Sequence[str]) -> list[int]:
    """The numbers of the tracked channel, and of those that are merged with it."""
    chosen = [choose_channel(name, count, channel, names) for channel in (choice.channel, *choice.merge)]
    if len(set(chosen)) < len(chosen):
        raise StreamtrackError(f"--channel names one channel of {name} twice. Give each once.")
    return chosen


def choose_channel(
    name: str, count: int, channel: str | None, names: Sequence[str], how: str = "the one to track with --channel"
) -> int:
    """A name goes before a number, since channels are often named for their wavelength."""
    folded = [label.casefold() for label in names[:count]]
    if channel is None and count == 1:
        return 0
    if channel is not None and folded.count(channel.casefold()) == 1:
        return folded.index(channel.casefold())
    if channel is not None and channel.isdecimal() and int(channel) < count:
        return int(channel)
    choices = ", ".join(f"{k} ({label})" for k, label in enumerate(names[:count])) or f"0 to {count - 1}"
    problem = f"has {count} channels" if channel is None else f"has no channel {channel!r}"
    kind = Ambiguous if channel and not channel.isdecimal() and not names else StreamtrackError
    raise kind(f"{name} {problem}. Choose {how}: {choices}.")
