"""Phrases about a run's progress, which the live view, the plain log and `status` share."""

from streamtrack.cli.phrases import count, duration
from streamtrack.pipeline.progress import PositionProgress, Progress


def describe_delay(position: PositionProgress) -> str:
    """How long a frame stays provisional, such as "6 frames (30 min)"."""
    frames = count(position.delay_frames, "frame")
    interval_s = position.layout.calibration.interval_s if position.layout else None
    if not interval_s:
        return frames
    return f"{frames} ({duration(position.delay_frames * interval_s)})"


def describe_state(position: PositionProgress) -> str:
    """A position's health warnings, or else whether it is finished, waiting or behind. It may be empty."""
    if position.troubles:
        return "! " + ", ".join(position.troubles)
    if position.finished:
        return "finished"
    if position.waiting_for and position.frames_waiting <= 1:
        return f"waiting for {position.waiting_for}"
    if position.frames_waiting:
        return f"{position.frames_waiting:,} waiting"
    return ""


def describe_device(progress: Progress) -> str:
    """The device that the detector runs on, and the number of workers if there are any."""
    if progress.workers:
        return f"{progress.device}, {count(progress.workers, 'worker')}"
    return progress.device


def describe_stages(progress: Progress) -> str:
    """The time that each stage takes for a frame, such as "read 3, detect 80, link 9 ms"."""
    if not progress.stage_s:
        return ""
    stages = ", ".join(f"{name} {seconds * 1000:.0f}" for name, seconds in progress.stage_s.items())
    return f"{stages} ms"


def describe_models(progress: Progress) -> str:
    """The names of the models or detectors in use. It is empty if the user gave the cells."""
    names = {position.model_name for position in progress.positions if position.model_name}
    return ", ".join(sorted(names))


def position_prefix(name: str, progress: Progress) -> str:
    """What goes before a line about one position: its name, unless it is the only one."""
    return f"{name}: " if len(progress.positions) > 1 else ""
