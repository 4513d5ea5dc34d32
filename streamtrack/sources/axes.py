"""Which axis is which, and which plane to track."""

from collections.abc import Sequence
from dataclasses import dataclass

from streamtrack.errors import StreamtrackError

MIN_SIDE_PX = 8
MAX_FRAME_PIXELS = 2**29
NAMES = {"time": "t", "frame": "t", "channel": "c", "row": "y", "column": "x"}


@dataclass(frozen=True)
class Planes:
    """Picks one (y, x) plane per time point out of an array."""

    axes: str
    channel: int

    def index(self, t: int) -> tuple[int | slice, ...]:
        fixed = {"t": t, "c": self.channel}
        return tuple(slice(None) if axis in "yx" else fixed.get(axis, 0) for axis in self.axes)

    def frame_shape(self, shape: Sequence[int]) -> tuple[int, int]:
        return shape[self.axes.index("y")], shape[self.axes.index("x")]


def axes_from_names(names: Sequence[str | None] | None) -> str | None:
    """The letters for an array's own axis names, if all are understood."""
    letters = [NAMES.get(str(name).lower(), str(name).lower()) for name in names or ()]
    return "".join(letters) if letters and set(letters) <= set("tczyx") else None


def choose_planes(
    name: str,
    shape: Sequence[int],
    axes: str | None,
    channel: str | None,
    channel_names: Sequence[str] = (),
    timed: bool = True,
) -> Planes:
    """Unnamed axes are taken as time, y and x only if no other axis is longer than 1."""
    shape, wanted = tuple(shape), "tyx" if timed else "yx"
    spare = len(shape) - len(wanted)
    if spare < 0:
        raise StreamtrackError(
            f"{name} has shape {shape}, but a movie needs the axes t, y and x. Give a series of frames."
        )
    if axes is None:
        if any(size != 1 for size in shape[len(wanted) - 2 : -2]):
            example = wanted + "c" if spare == 1 and shape[-1] <= 4 else wanted[:-2] + "cz"[:spare] + "yx"
            raise StreamtrackError(
                f"{name} has shape {shape} and does not name its axes. Name them, such as --axes {example}."
            )
        axes = wanted[:-2] + "-" * spare + "yx"
    else:
        axes = axes.lower()
        if len(axes) != len(shape) or len(set(axes)) < len(axes) or not set(axes) <= set(wanted + "cz"):
            raise StreamtrackError(
                f"The axes {axes!r} do not fit {name}, whose shape is {shape}. Give --axes one letter for each "
                f"of its {len(shape)} axes, out of {', '.join(wanted + 'cz')}."
            )
        if not set(wanted) <= set(axes) or axes.index("y") > axes.index("x"):
            raise StreamtrackError(
                f"{name} has the axes {axes!r}, but tracking needs {', '.join(wanted)}, with y before x. "
                "If they are misnamed, correct them with --axes."
            )
    size = dict(zip(axes, shape, strict=True))
    if size.get("z", 1) > 1:
        raise StreamtrackError(
            f"{name} has {size['z']} z planes, and only single planes are read. Save a projection, or name "
            "that axis c with --axes and pick a plane with --channel."
        )
    if min(size["y"], size["x"]) < MIN_SIDE_PX or size["y"] * size["x"] > MAX_FRAME_PIXELS:
        raise StreamtrackError(
            f"{name} would have frames of {size['y']} x {size['x']} pixels. They must be at least {MIN_SIDE_PX} "
            f"across and at most {MAX_FRAME_PIXELS:,} in all. Check the order of the axes with --axes."
        )
    return Planes(axes, _choose_channel(name, size.get("c", 1), channel, channel_names))


def _choose_channel(name: str, count: int, channel: str | None, names: Sequence[str]) -> int:
    folded = [label.casefold() for label in names[:count]]
    if channel is None and count == 1:
        return 0
    if channel is not None and channel.isdecimal() and int(channel) < count:
        return int(channel)
    if channel is not None and folded.count(channel.casefold()) == 1:
        return folded.index(channel.casefold())
    choices = ", ".join(f"{k} ({label})" for k, label in enumerate(names[:count])) or f"0 to {count - 1}"
    problem = f"has {count} channels" if channel is None else f"has no channel {channel!r}"
    raise StreamtrackError(f"{name} {problem}. Choose the one to track with --channel: {choices}.")
