"""What `inspect` prints."""

import numpy as np

from streamtrack.cli.phrases import count, describe_calibration, duration
from streamtrack.cli.terminal import print_line
from streamtrack.errors import StreamtrackError
from streamtrack.sources.axes import Choice, Stack
from streamtrack.sources.locations import locate
from streamtrack.sources.opening import Stored
from streamtrack.sources.protocol import FoundPosition, Notice, Source
from streamtrack.sources.reader import Reader

MOST_DESCRIBED = 100


def run_inspect(source: str, axes: str | None, channels: list[str], z: str | None) -> None:
    """Positions that are alike are described once."""
    place = locate(source)
    choice = Choice(axes, channels[0] if channels else None, z and z.lower(), merge=tuple(channels[1:]))
    search = list(Stored(place, choice).positions())
    found = [item for item in search if isinstance(item, FoundPosition)]
    print_line(f"{place}: {count(len(found), 'position')}")
    groups: dict[tuple[str, ...], list[str]] = {}
    samples: dict[tuple[str, ...], list[str]] = {}
    for name, position in found[:MOST_DESCRIBED]:
        facts, sample = _describe(position)
        groups.setdefault(facts, []).append(name)
        samples.setdefault(facts, sample)
    for facts, names in groups.items():
        print_line("")
        for line in [f"{'positions' if len(names) > 1 else 'position'}: {', '.join(names)}"] * (len(found) > 1):
            print_line(line)
        for line in (*facts, *samples[facts]):
            print_line(f"  {line}")
    if rest := found[MOST_DESCRIBED:]:
        print_line(f"{count(len(rest), 'further position')}, from {rest[0][0]} to {rest[-1][0]}, were not opened.")
    for item in search:
        if isinstance(item, Notice):
            print_line(f"warning: {item.message}")


def _describe(source: Source) -> tuple[tuple[str, ...], list[str]]:
    """What it says of itself, and what its first frame shows."""
    reader = Reader(source)
    sample = []
    try:
        with reader:
            frame = next(reader, None)
        if frame and frame.image is not None:
            low, high = np.nanmin(frame.image), np.nanmax(frame.image)
            stage = ", stage at " + ", ".join(f"{v:g}" for v in frame.stage_um) + " um" if frame.stage_um else ""
            sample = [f"frame {frame.index:<6}values from {low:g} to {high:g}{stage}"]
        verdict = f"{'tracked':<12}{count(reader.description.available, 'frame')}"
        if reader.description.layout and reader.description.layout.picked:
            verdict += f", {reader.description.layout.picked}"
    except StreamtrackError as error:
        if reader.description.stack is None:
            raise
        verdict = f"{'to track':<12}{str(error).replace(reader.description.stack.name, 'It', 1)}"
    stack = reader.description.stack
    layout = reader.description.layout
    facts = _stack_facts(stack, layout.axes if layout else stack.axes) if stack else []
    return (*facts, verdict), sample + [f"warning: {warning}" for warning in reader.warnings[:3]]


def _stack_facts(stack: Stack, axes: str | None) -> list[str]:
    sizes = ", ".join(f"{axis} {size}" for axis, size in zip(axes or "?" * len(stack.shape), stack.shape, strict=False))
    facts = {
        "axes": sizes,
        "type": stack.dtype,
        "channels": ", ".join(f"{k} ({name})" for k, name in enumerate(stack.channel_names) if name),
        "units": ", ".join(
            describe_calibration(stack.calibration, dict(zip(axes or "", stack.shape, strict=False)).get("z", 1) > 1)
        ),
    }
    if len(times := sorted(stack.times_s.values())) > 1:
        facts["timestamps"] = f"about {duration(float(f'{np.median(np.diff(times)):.1g}'))} apart"
    return [f"{name:<12}{words}" for name, words in facts.items() if words]
