"""Runs a session in front of the user: the view or the log, Ctrl-C, and the closing words."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.live import Live

from streamtrack.cli.live_view import LiveView
from streamtrack.cli.plain_log import PlainLog
from streamtrack.cli.wording import count, describe_models, describe_quality, duration, printable
from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.alongside import alongside
from streamtrack.pipeline.process import ZARR_THREADS
from streamtrack.pipeline.progress import Progress
from streamtrack.runs.grading.grader import GRADES
from streamtrack.runs.quality import quality_of
from streamtrack.runs.reader import open_run

if TYPE_CHECKING:  # `status` needs no tracker
    from streamtrack.pipeline.job import Job
    from streamtrack.pipeline.session import Session

REFRESH_S, IDLE_S = 0.25, 5.0
INTERRUPTED = 130
MOST_GRADES_SHOWN = 12


def run_watched(session: "Session", job: "Job", resumable: bool = True) -> int:
    """Returns the exit code."""
    os.environ.setdefault(ZARR_THREADS, str(session.threads))
    source = job.source or job.labels or job.detections or job.run
    title = f"{(source.resolve() if isinstance(source, Path) else source).name} → {job.run}"
    with on_signals(session.stop), kept(session.progress, job), shown(session.progress, title):
        session.run()
    return sum_up(session.progress, job, resumable)


@contextlib.contextmanager
def kept(progress: Progress, job: "Job") -> Iterator[None]:
    """Adds to an error that the frames so far are safe."""
    try:
        yield
    except StreamtrackError as error:
        if frames := progress.total("frames_done"):
            raise StreamtrackError(f"{error} {job.run} keeps its {count(frames, 'frame')}.") from error
        raise


def sum_up(progress: Progress, job: "Job", resumable: bool) -> int:
    """The closing words. Returns the exit code."""
    frames, new = progress.total("frames_done"), progress.total("frames_now")
    if not progress.finished:
        resuming = " The same command carries on from there." if resumable else ""
        say(f"Stopped after {count(frames, 'frame')}.{resuming}")
        if resumable and job.follow and frames:
            say("If the acquisition is over, run it without --follow to commit the last frames.")
        _say_grades(progress)
        return INTERRUPTED
    say(
        f"Tracked {count(new, 'frame')} in {duration(time.monotonic() - progress.began_s)}."
        if new
        else "No new frames."
    )
    positions = open_run(job.run).positions().values()
    tracks, several = (
        sum(own.track_count() for own in positions),
        f"{len(positions)} positions, " * (len(positions) > 1),
    )
    divisions = count(progress.confirmed, "division")
    say(f"{job.run} holds {several}{count(frames, 'frame')}, {count(tracks, 'track')} and {divisions}.")
    stored = {position.name: position for position in positions}
    for position in progress.positions:
        if position.name in stored:
            position.quality = quality_of(stored[position.name])
    _say_grades(progress)
    earlier = open_run(job.detections).positions() if job.detections and job.detections.is_dir() else {}
    if edits := sum(own.correction_count() for own in earlier.values()):
        say(f"{job.detections} has {count(edits, 'correction')}, which this run does not carry over.")
    return 0


def _say_grades(progress: Progress) -> None:
    """Of several positions, only those that are not good are listed, the worst first."""
    graded = [(position.name, position.quality) for position in progress.positions if position.quality]
    if models := describe_models(progress):
        say(f"Model: {models}.")
    if len(progress.positions) == 1:
        for _, quality in graded:
            say(describe_quality(quality))
    elif graded:
        grades = [quality.grade for _, quality in graded]
        say(f"Grades: {', '.join(f'{grades.count(grade)} {grade}' for grade in GRADES if grade in grades)}.")
        listed = [
            (name, quality) for grade in ("poor", "doubtful") for name, quality in graded if quality.grade == grade
        ]
        for name, quality in listed[:MOST_GRADES_SHOWN]:
            say(f"{name} is {quality.grade}. {quality.reason}")
        if len(listed) > MOST_GRADES_SHOWN:
            say("streamtrack status lists the rest.")


def can_draw(console: Console) -> bool:
    return sys.stdout.isatty() and not console.is_dumb_terminal and not console.options.ascii_only


def say(line: str) -> None:
    """A closed pipe ends the output, and not the tracking."""
    try:
        print(printable(line), flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """The first Ctrl-C lets the current frame finish. A second acts as usual, which is safe too."""

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def stopping(*_: object) -> None:
        restore()
        # The interrupted thread may hold the stop event's lock.
        threading.Thread(target=stop).start()

    usual = {number: signal.signal(number, stopping) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        restore()


@contextlib.contextmanager
def shown(progress: Progress, title: str) -> Iterator[None]:
    """Output comes from another thread, so a slow or frozen terminal never holds up the tracking."""
    console, done = Console(highlight=False), threading.Event()

    def draw() -> None:
        with Live(LiveView(progress, title), console=console, auto_refresh=False) as live:
            # Drawing costs more than an idle tracker does, so with nothing new it is rare.
            seen, drawn_s = None, 0.0
            while not done.wait(REFRESH_S):
                waits = [(own.frames_now, own.frames_waiting, own.watch.waiting_for) for own in progress.positions]
                if seen != (seen := (waits, progress.warnings, console.size)) or time.monotonic() - drawn_s > IDLE_S:
                    live.refresh()
                    drawn_s = time.monotonic()

    def log() -> None:
        lines, last = PlainLog(progress), False
        while True:
            for line in lines.news(last):
                say(f"{time.strftime('%H:%M:%S')} {line}")
            if last:
                return
            last = done.wait(REFRESH_S)

    with alongside(draw if can_draw(console) else log, done, "view"):
        yield
