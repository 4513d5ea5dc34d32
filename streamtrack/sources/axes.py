"""Describes a stack of pixels and the frames that are taken from it, and decides which axis is which."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from streamtrack.errors import StreamtrackError, option
from streamtrack.frames import MAX_POSITIONS
from streamtrack.sources.limits import MAX_CHANNELS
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
    """The channel to track, by name or number."""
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
    """The shape of one frame as it is tracked: (y, x) or (z, y, x)."""
    dtype: str
    """The type of the pixels, such as "uint16"."""
    axes: str
    """The axes of the stored data, such as "tcyx"."""
    picked: str = ""
    """The channel and the planes, in words."""
    calibration: Calibration = field(default_factory=Calibration)
    """The pixel size and the interval, as far as the source knows them."""
    channels: Mapping[int, str] = field(default_factory=dict)
    """The names of the channels to measure, by their number in the stack. They are the keys of `Frame.channels`."""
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
