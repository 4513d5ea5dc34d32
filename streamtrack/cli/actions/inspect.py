"""`streamtrack inspect`: prints what is understood of a source, and any option that tracking it would need."""

from dataclasses import dataclass

import numpy as np

from streamtrack.cli.phrases import count, describe_calibration, duration
from streamtrack.cli.terminal import print_line
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.sources.axes import Choice, Stack
from streamtrack.sources.locations import locate
from streamtrack.sources.opening import StoredImages
from streamtrack.sources.protocol import FoundPosition, Notice, Source
from streamtrack.sources.reader import Reader

MOST_POSITIONS_OPENED = 100
MOST_WARNINGS = 3


@dataclass(frozen=True)
class _Description:
    """The lines that describe one position."""

    metadata_lines: tuple[str, ...]
    """The position's axes, units and length. Positions that agree in these are listed together."""
    first_frame_lines: tuple[str, ...]
    """The values of its first frame, and the warnings from reading that."""


def run_inspect(source: str, axes: str | None, channels: list[str], z: str | None) -> None:
    """Describe the positions of a source. Those that are alike are described once."""
    place = locate(source)
    tracked_channel = channels[0] if channels else None
    choice = Choice(axes, tracked_channel, z and z.lower(), merge=tuple(channels[1:]))
    search_results = list(StoredImages(place, choice).positions())
    positions = [result for result in search_results if isinstance(result, FoundPosition)]
    print_line(f"{place}: {count(len(positions), 'position')}")

    groups: dict[tuple[str, ...], dict[str, _Description]] = {}
    for name, position in positions[:MOST_POSITIONS_OPENED]:
        description = _describe(position)
        groups.setdefault(description.metadata_lines, {})[name] = description
    for group in groups.values():
        _print_group(group, with_names=len(positions) > 1)

    if unopened := [name for name, _ in positions[MOST_POSITIONS_OPENED:]]:
        further = count(len(unopened), "further position")
        print_line(f"{further}, from {unopened[0]} to {unopened[-1]}, were not opened.")
    for result in search_results:
        if isinstance(result, Notice):
            print_line(f"warning: {result.message}")


def _print_group(group: dict[str, _Description], with_names: bool) -> None:
    """Print the names of some positions that are alike, and the description of the first."""
    print_line("")
    if with_names:
        noun = "positions" if len(group) > 1 else "position"
        print_line(f"{noun}: {', '.join(group)}")
    first = next(iter(group.values()))
    for line in (*first.metadata_lines, *first.first_frame_lines):
        print_line(f"  {line}")


def _describe(source: Source) -> _Description:
    """Read a position's metadata and its first frame. If tracking it needs an option, the description says so."""
    reader = Reader(source)
    frame = None
    try:
        with reader:
            frame = next(reader, None)
        verdict = _line("tracked", count(reader.description.available, "frame"))
        if reader.description.layout and reader.description.layout.picked:
            verdict += f", {reader.description.layout.picked}"
    except StreamtrackError as error:
        if reader.description.stack is None:
            raise
        verdict = _line("to track", str(error).replace(reader.description.stack.name, "It", 1))

    stack = reader.description.stack
    layout = reader.description.layout
    stack_lines = _stack_lines(stack, layout.axes if layout else stack.axes) if stack else []
    warning_lines = [f"warning: {warning}" for warning in reader.warnings[:MOST_WARNINGS]]
    return _Description((*stack_lines, verdict), (*_frame_lines(frame), *warning_lines))


def _stack_lines(stack: Stack, axes: str | None) -> list[str]:
    """Describe the axes, the pixel type, the channels, the units and the timestamps, as far as they are known."""
    axis_sizes = list(zip(axes or "?" * len(stack.shape), stack.shape, strict=False))
    is_volume = dict(axis_sizes).get("z", 1) > 1
    texts = {
        "axes": ", ".join(f"{axis} {size}" for axis, size in axis_sizes),
        "type": stack.dtype,
        "channels": ", ".join(f"{number} ({name})" for number, name in enumerate(stack.channel_names) if name),
        "units": ", ".join(describe_calibration(stack.calibration, is_volume)),
    }
    if len(stack.times_s) > 1:
        interval_s = np.median(np.diff(sorted(stack.times_s.values())))
        # One digit is enough, and lets positions with slightly different times be listed together.
        rounded_s = float(f"{interval_s:.1g}")
        texts["timestamps"] = f"about {duration(rounded_s)} apart"
    return [_line(label, text) for label, text in texts.items() if text]


def _frame_lines(frame: Frame | None) -> list[str]:
    if frame is None or frame.image is None:
        return []
    text = f"values from {np.nanmin(frame.image):g} to {np.nanmax(frame.image):g}"
    if frame.stage_um:
        coordinates = ", ".join(f"{value:g}" for value in frame.stage_um)
        text += f", stage at {coordinates} um"
    return [_line(f"frame {frame.index}", text)]


def _line(label: str, text: str) -> str:
    return f"{label:<11} {text}"
