"""Progress as plain lines, for files, pipes and terminals that cannot show the live view."""

import time
from collections.abc import Iterator

from streamtrack.cli.wording import (
    about,
    count,
    describe_delay,
    describe_device,
    describe_layout,
    describe_quality,
    describe_stages,
    duration,
)
from streamtrack.pipeline.progress import PositionProgress, Progress

STATUS_EVERY_S = 2.0


class PlainLog:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._said: set[str] = set()
        self._status_at_s, self._status_frames = 0.0, dict[str, int]()
        self._waiting_since_s: dict[str, float] = {}
        self._grades: dict[str, str] = {}

    def news(self, last: bool = False) -> Iterator[str]:
        """The lines that have become due since the call before."""
        progress, now = self._progress, time.monotonic()
        notes = [f"device: {describe_device(progress)}"]
        notes += [
            f"source: {describe_layout(own.layout)}; committed after {describe_delay(own)}"
            for own in progress.positions
            if own.layout
        ]
        notes += [f"model: {position.model_name}" for position in progress.positions if position.model_name]
        # Positions that wait for the same thing share a line.
        waits = filter(None, (progress.search.waiting_for, *(own.watch.waiting_for for own in progress.positions)))
        self._waiting_since_s = {what: self._waiting_since_s.get(what, now) for what in waits}
        patience_s = STATUS_EVERY_S if progress.total("frames_now") else 0
        notes += [f"waiting for {what}" for what, since in self._waiting_since_s.items() if now - since > patience_s]
        yield from (note for note in dict.fromkeys(notes) if note not in self._said)
        self._said = set(notes)

        while progress.unreported:
            position, event = progress.unreported.popleft()
            if isinstance(event, str):
                yield f"warning: {about(position, progress)}{event}"
                continue
            y, x = event.centre_px[-2:]
            yield (
                f"{about(position, progress)}division {event.event_id} {event.status}: track {event.mother_id} into "
                f"{event.daughter_ids[0]} and {event.daughter_ids[1]}, frame {event.frame}, "
                f"x {x:.0f} y {y:.0f}, confidence {event.confidence:.2f}"
            )
        yield from self._new_grades()
        if last or now - self._status_at_s > STATUS_EVERY_S:
            for own in progress.positions:
                if (done := own.frames_now + own.frames_committed) > self._status_frames.get(
                    own.name, 0
                ) and own.frames_now:
                    self._status_at_s, self._status_frames[own.name] = now, done
                    yield f"{about(own.name, progress)}{describe_position(own)}; {describe_stages(progress)}"

    def _new_grades(self) -> Iterator[str]:
        for position in self._progress.positions:
            quality = position.quality
            if quality and quality.grade != self._grades.get(position.name):
                self._grades[position.name] = quality.grade
                yield f"{about(position.name, self._progress)}{describe_quality(quality)}"


def describe_position(own: PositionProgress) -> str:
    width = f" of {own.diameter_px:.0f} px" if own.diameter_px else ""
    return (
        f"frame {own.frames_done - 1}: {count(own.cells, 'cell')}{width}, {own.frames_committed} frames "
        f"committed, {own.frames_waiting} waiting, lag {duration(own.lag_s)}"
    )
