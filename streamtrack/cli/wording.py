"""Phrases that the live view and the plain log share."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamtrack.pipeline.progress import PositionProgress, Progress
    from streamtrack.runs.grading.grader import Quality
    from streamtrack.sources.axes import Layout
    from streamtrack.units import Calibration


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


def describe_calibration(calibration: "Calibration", volume: bool) -> list[str]:
    pixel, step, interval = calibration.pixel_size_um, calibration.z_step_um, calibration.interval_s
    return [
        f"{pixel:.4g} um/px" if pixel else "pixel size unknown",
        *[f"{step:.4g} um/plane" if step else "z step unknown"] * volume,
        f"a frame every {duration(interval)}" if interval else "interval unknown",
    ]


def describe_layout(layout: "Layout", room: int = 1000) -> str:
    """As many whole facts as fit in `room` characters."""
    size = " x ".join(map(str, layout.shape[::-1]))
    known = describe_calibration(layout.calibration, len(layout.shape) == 3)
    parts = list(filter(None, [size and f"{size} px", layout.words, *known, layout.dtype, f"axes {layout.axes}"]))
    while len(", ".join(parts)) > room and len(parts) > 1:
        parts.pop()
    return printable(", ".join(parts))


def describe_delay(position: "PositionProgress") -> str:
    interval_s, frames = position.layout and position.layout.calibration.interval_s, position.delay_frames
    return count(frames, "frame") + (f" ({duration(frames * interval_s)})" if interval_s else "")


def describe_device(progress: "Progress") -> str:
    return progress.device + f", {count(progress.workers, 'worker')}" * bool(progress.workers)


def describe_stages(progress: "Progress") -> str:
    stages = ", ".join(f"{name} {seconds * 1000:.0f}" for name, seconds in progress.stage_s.items())
    return stages and f"{stages} ms"


def describe_models(progress: "Progress") -> str:
    """The names of the models or detectors in use, or nothing if the cells were given."""
    return ", ".join(sorted({position.model_name for position in progress.positions if position.model_name}))


def describe_quality(quality: "Quality") -> str:
    """The grade, why, and what to do."""
    return f"Grade: {quality.grade}. {quality.reason}"


def about(position: str, progress: "Progress") -> str:
    """What goes before a line about one position."""
    return f"{position}: " if len(progress.positions) > 1 else ""
