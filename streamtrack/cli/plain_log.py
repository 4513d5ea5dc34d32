"""Progress as lines of ASCII, for files, pipes and terminals that cannot show the live view."""

import time
from collections.abc import Iterator

from streamtrack.cli.wording import count, describe_delay, describe_layout, describe_stages, duration
from streamtrack.pipeline.progress import Progress

STATUS_EVERY_S = 2.0


class PlainLog:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._said: set[str] = set()
        self._status_at_s, self._status_frames = 0.0, 0
        self._waiting_for, self._waiting_since_s = "", 0.0

    def news(self, last: bool = False) -> Iterator[str]:
        """The lines that have become due since the call before."""
        progress, now = self._progress, time.monotonic()
        notes = [f"device: {progress.device}"]
        if progress.watch.layout:
            notes.append(
                f"source: {describe_layout(progress.watch.layout)}; committed after {describe_delay(progress)}"
            )
        if progress.watch.waiting_for != self._waiting_for:
            self._waiting_for, self._waiting_since_s = progress.watch.waiting_for, now
        if self._waiting_for and now - self._waiting_since_s > (STATUS_EVERY_S if progress.frames_now else 0):
            notes.append(f"waiting for {self._waiting_for}")
        notes += [f"warning: {warning}" for warning in progress.warnings]
        yield from (note for note in notes if note not in self._said)
        self._said = set(notes)

        while progress.unreported:
            event = progress.unreported.popleft()
            y, x = event.centre_px[-2:]
            yield (
                f"division {event.event_id} {event.status}: track {event.mother_id} into "
                f"{event.daughter_ids[0]} and {event.daughter_ids[1]}, frame {event.frame}, "
                f"x {x:.0f} y {y:.0f}, confidence {event.confidence:.2f}"
            )
        update, due = progress.update, last or now - self._status_at_s > STATUS_EVERY_S
        if update and due and progress.frames_now > self._status_frames:
            self._status_at_s, self._status_frames = now, progress.frames_now
            width = f" of {progress.diameter_px:.0f} px" if progress.diameter_px else ""
            yield (
                f"frame {update.frame}: {count(progress.cells, 'cell')}{width}, {update.frontier + 1} frames "
                f"committed, {progress.frames_waiting} waiting, lag {duration(progress.lag_s)}; "
                f"{describe_stages(progress)}"
            )
