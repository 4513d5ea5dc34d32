"""Turns numbers and other values into the short phrases that several commands print."""

from typing import TYPE_CHECKING

from streamtrack.cli.terminal import printable

if TYPE_CHECKING:
    from streamtrack.runs.grading.grader import Quality
    from streamtrack.sources.axes import Layout
    from streamtrack.units import Calibration


def count(number: int, noun: str) -> str:
    """A number with its noun, such as "1 frame" or "1,200 frames"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def duration(seconds: float) -> str:
    """A length of time in the unit that suits it, such as "40 ms" or "2.5 h"."""
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 90:
        return f"{seconds:.1f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def describe_score(score: float | None) -> str:
    """A score with four decimals, or a dash if it is not defined."""
    return "-" if score is None else f"{score:.4f}"


def describe_calibration(calibration: "Calibration", is_volume: bool) -> list[str]:
    """One phrase each for the pixel size, the z step of a volume, and the interval."""
    phrases = [f"{calibration.pixel_size_um:.4g} um/px" if calibration.pixel_size_um else "pixel size unknown"]
    if is_volume:
        phrases.append(f"{calibration.z_step_um:.4g} um/plane" if calibration.z_step_um else "z step unknown")
    interval_s = calibration.interval_s
    phrases.append(f"a frame every {duration(interval_s)}" if interval_s else "interval unknown")
    return phrases


def describe_layout(layout: "Layout", max_length: int = 1000) -> str:
    """The size, channel, units, type and axes of the frames. The last are left out if they do not fit."""
    phrases = []
    if layout.shape:
        phrases.append(" x ".join(map(str, reversed(layout.shape))) + " px")
    if layout.words:
        phrases.append(layout.words)
    phrases += describe_calibration(layout.calibration, is_volume=len(layout.shape) == 3)
    if layout.dtype:
        phrases.append(layout.dtype)
    phrases.append(f"axes {layout.axes}")
    while len(", ".join(phrases)) > max_length and len(phrases) > 1:
        phrases.pop()
    return printable(", ".join(phrases))


def describe_quality(quality: "Quality") -> str:
    """The grade, why it was given, and what to do about it."""
    return f"Grade: {quality.grade}. {quality.reason}"
