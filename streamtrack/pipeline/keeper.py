"""Stores one position's reports, and then shows them. It is that position's only writer."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from streamtrack.columns import prefixed, section
from streamtrack.pipeline.progress import PositionProgress, Progress
from streamtrack.pipeline.reports import Assignment, Report
from streamtrack.pipeline.upgrade import plan_upgrade
from streamtrack.pipeline.watch import Watch
from streamtrack.runs.log import Warning_
from streamtrack.runs.quality import regraded
from streamtrack.runs.writer import RunWriter
from streamtrack.sources.protocol import Past, Source


class Keeper:
    def __init__(
        self,
        own: PositionProgress,
        source: Source,
        run: RunWriter,
        software: dict[str, Any],
        progress: Progress,
        logged: Callable[[str], None],
        vouched: bool,
    ) -> None:
        """`logged` is told the position whenever that has new events. If `vouched`, its source is known unchanged."""
        self.own, self.source, self.unreadable = own, source, ""
        self._run = run
        self._writer = run.position(own.name)
        self._software = software
        self._progress = progress
        self._logged = logged
        self._vouched = vouched
        self._said: list[str] = []
        self._events = 0

    def assignment(self, ticket: int) -> Assignment:
        """A finished position has all its frames compared with the source, and any other its last."""
        own = self.own
        own.watch = Watch(available=own.watch.available, planned=own.watch.planned)
        checkpoint = self._writer.checkpoint(every_frame=own.finished and not self._vouched)
        upgrade = None
        past = Past()
        if checkpoint:
            stored = self._run.reader(own.name)
            past = Past(stored.files(), stored.timestamps_s())
            upgrade = plan_upgrade(stored, checkpoint, self._run.path, self._software)
            if not section("grader", checkpoint.state):  # an earlier version tracked it so far
                checkpoint = replace(checkpoint, state=checkpoint.state | prefixed("grader", regraded(stored).state()))
        return Assignment(ticket, own.name, checkpoint, own.finished, own.watch, self._software, upgrade, past)

    def store(self, reports: Sequence[Report]) -> None:
        """Reports that came while the disk was busy share one transaction."""
        began, done = time.monotonic(), self.own.frames_done
        is_compound = len(reports) > 1 or reports[0].upgraded or reports[0].quality
        with self._writer.transaction() if is_compound else contextlib.nullcontext():
            for report in reports:
                self._write(report, done)
                done = report.update.frame + 1 if report.update and report.tracked else done
        took_s = time.monotonic() - began
        for report in reports:
            self._show(report, took_s, took_s / len(reports))
        self._tell()

    def warn(self, warnings: Sequence[Warning_]) -> None:
        if warnings:
            self.store([Report(0, list(warnings))])

    def _write(self, report: Report, frames_done: int) -> None:
        writer, update, tracked = self._writer, report.update, report.tracked
        for warning in report.warnings:
            if writer.warn(max(0, frames_done - 1), [warning]):
                self._events += 1
                self._said.append(warning[1])
        for fault in report.faults:
            if writer.write_fault(max(0, frames_done - 1), fault):
                self._events += 1
                self._said.append(fault.message)
        if report.upgraded:
            self._run.note_upgrade(self._software)
        if report.description:
            writer.note(**report.description.facts)
        if update and tracked:
            self._events += writer.write_frame(tracked.note, tracked.detections, update, report.state, tracked.preview)
            self._said += [message for _, message in tracked.note.warnings]
        elif update:
            if report.stack:
                writer.relabel(report.stack.times_s, report.stack.stage_um)
            self._events += writer.write_finish(update, report.state)
        if update and report.quality:
            self._events += writer.write_quality(report.quality, update.frame)

    def _show(self, report: Report, waited_s: float, store_s: float) -> None:
        own, progress, update, tracked = self.own, self._progress, report.update, report.tracked
        self.unreadable = self.unreadable or next(iter(report.unreadable), "")
        if report.description:
            own.layout = report.description.layout
            own.delay_frames = report.description.facts["settings"]["delay_frames"]
        if update and tracked:
            progress.time_stages(**report.stage_s, store=store_s)
            own.lag_s, own.frames_now, own.finished = tracked.lag_s + waited_s, own.frames_now + 1, False
            own.diameter_px, own.troubles = tracked.note.diameter_px, tracked.troubles
            own.model_name = tracked.note.model_name
            own.count(update.frame, len(tracked.detections))
        if update:
            progress.show(own, update)
        if report.quality:
            own.quality = report.quality
        if report.last:
            own.watch = replace(own.watch, waiting_for="", stack=None)
        if report.ended:
            own.finished, own.update = True, own.update if len(progress.positions) == 1 else None

    def _tell(self) -> None:
        for message in self._said:
            self._progress.warn(self.own.name, message)
        if self._events:
            self._logged(self.own.name)
        self._said, self._events = [], 0
