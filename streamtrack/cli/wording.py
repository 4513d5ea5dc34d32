"""Phrases that the live view and the plain log share."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamtrack.pipeline.progress import Progress
    from streamtrack.sources.source import Layout


def printable(text: str) -> str:
    """A file name or a store's metadata must not be able to steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 90:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def describe_layout(layout: "Layout", room: int = 1000) -> str:
    """As many whole facts as fit in `room` characters."""
    parts = [f"{layout.shape[1]} x {layout.shape[0]} px", layout.dtype, f"axes {layout.axes}"]
    if "c" in layout.axes:
        parts.append(f"channel {layout.channel}")
    if layout.pixel_size_um:
        parts.append(f"{layout.pixel_size_um:g} um/px")
    if layout.interval_s:
        parts.append(f"a frame every {duration(layout.interval_s)}")
    while len(", ".join(parts)) > room and len(parts) > 1:
        parts.pop()
    return ", ".join(parts)


def describe_delay(progress: "Progress") -> str:
    layout, frames = progress.watch.layout, progress.delay_frames
    in_time = f" ({duration(frames * layout.interval_s)})" if layout and layout.interval_s else ""
    return count(frames, "frame") + in_time


def describe_stages(progress: "Progress") -> str:
    return ", ".join(f"{name} {seconds * 1000:.0f}" for name, seconds in progress.stage_s.items()) + " ms"
