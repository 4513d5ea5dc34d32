"""Progress as plain lines, for files, pipes and terminals that cannot show the live view."""

import time
from collections.abc import Iterator

from streamtrack.cli.phrases import count, describe_layout, describe_quality, duration
from streamtrack.cli.progress.phrases import describe_delay, describe_device, describe_stages, position_prefix
from streamtrack.pipeline.progress import PositionProgress, Progress
from streamtrack.updates import Division

STATUS_EVERY_S = 2.0


class PlainLog:
    """Turns a run's progress into lines, and remembers what it has told so as not to repeat it."""

    def __init__(self) -> None:
        self._progress = Progress("")
        self._told_notices = 0
        self._told_notes: set[str] = set()
        self._told_grades: dict[str, str] = {}
        self._waiting_since_s: dict[str, float] = {}
        """By what is waited for. Positions that wait for the same thing share a line."""
        self._status_at_s = 0.0
        self._work_at_status: dict[str, int] = {}
        """By position: the frames tracked plus the frames committed, at its last status line."""

    def new_lines(self, progress: Progress, is_last: bool = False) -> Iterator[str]:
        """Yield the lines that have become due since the last call."""
        self._progress = progress
        now_s = time.monotonic()
        yield from self._new_notes(now_s)
        yield from self._new_events()
        yield from self._new_grades()
        if is_last or now_s - self._status_at_s > STATUS_EVERY_S:
            yield from self._status_lines(now_s)

    def _new_notes(self, now_s: float) -> list[str]:
        """Lines about what stays true for a while: the device, the source, the model and what is waited for."""
        progress = self._progress
        notes = [f"device: {describe_device(progress)}"]
        for position in progress.positions:
            if position.layout:
                notes.append(f"source: {describe_layout(position.layout)}; committed after {describe_delay(position)}")
        notes += [f"model: {position.model_name}" for position in progress.positions if position.model_name]
        notes += [f"waiting for {awaited}" for awaited in self._long_waits(now_s)]
        new_notes = [note for note in dict.fromkeys(notes) if note not in self._told_notes]
        self._told_notes = set(notes)
        return new_notes

    def _long_waits(self, now_s: float) -> list[str]:
        """What has been waited for long enough to tell. Before the first frame, any wait is."""
        progress = self._progress
        waits = [progress.waiting_for, *(position.waiting_for for position in progress.positions)]
        self._waiting_since_s = {awaited: self._waiting_since_s.get(awaited, now_s) for awaited in waits if awaited}
        shortest_s = STATUS_EVERY_S if progress.total("frames_now") else 0
        return [awaited for awaited, since_s in self._waiting_since_s.items() if now_s - since_s > shortest_s]

    def _new_events(self) -> Iterator[str]:
        progress = self._progress
        for number, name, event in progress.notices:
            if number < self._told_notices:
                continue
            self._told_notices = number + 1
            prefix = position_prefix(name, progress)
            if isinstance(event, str):
                yield f"warning: {prefix}{event}"
            else:
                yield prefix + _describe_division(event)

    def _new_grades(self) -> Iterator[str]:
        for position in self._progress.positions:
            quality = position.quality
            if quality and quality.grade != self._told_grades.get(position.name):
                self._told_grades[position.name] = quality.grade
                yield position_prefix(position.name, self._progress) + describe_quality(quality)

    def _status_lines(self, now_s: float) -> Iterator[str]:
        """A line for each position that has tracked or committed a frame since its last one."""
        progress = self._progress
        for position in progress.positions:
            work = position.frames_now + position.frames_committed
            if position.frames_now and work > self._work_at_status.get(position.name, 0):
                self._status_at_s = now_s
                self._work_at_status[position.name] = work
                prefix = position_prefix(position.name, progress)
                yield f"{prefix}{_describe_position(position)}; {describe_stages(progress)}"


def _describe_division(division: Division) -> str:
    y, x = division.centre_px[-2:]
    first_daughter, second_daughter = division.daughter_ids
    return (
        f"division {division.event_id} {division.status}: track {division.mother_id} into "
        f"{first_daughter} and {second_daughter}, frame {division.frame}, "
        f"x {x:.0f} y {y:.0f}, confidence {division.confidence:.2f}"
    )


def _describe_position(position: PositionProgress) -> str:
    cells = count(position.cells, "cell")
    if position.diameter_px:
        cells += f" of {position.diameter_px:.0f} px"
    return (
        f"frame {position.frames_done - 1}: {cells}, {position.frames_committed} frames committed, "
        f"{position.frames_waiting} waiting, lag {duration(position.lag_s)}"
    )
