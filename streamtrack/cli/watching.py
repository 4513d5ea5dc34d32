"""Runs a session in front of the user: the view or the log, Ctrl-C, and the closing words."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator

from rich.console import Console
from rich.live import Live

from streamtrack.cli.live_view import LiveView
from streamtrack.cli.plain_log import PlainLog
from streamtrack.cli.wording import count, duration, printable
from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.progress import Progress
from streamtrack.pipeline.session import Session
from streamtrack.runs.reader import open_run

REFRESH_S = 0.25
INTERRUPTED = 130


def run_watched(session: Session, job: Job, resumable: bool = True) -> int:
    """Returns the exit code."""
    progress = session.progress
    title = f"{(job.source or job.labels or job.run).resolve().name} → {job.run}"
    try:
        with _stopping_on_signals(session), _shown(progress, title):
            session.run()
    except StreamtrackError as error:
        if progress.frames_done:
            raise StreamtrackError(f"{error} {job.run} keeps its {count(progress.frames_done, 'frame')}.") from error
        raise
    if not progress.finished:
        resuming = " The same command carries on from there." if resumable else ""
        say(f"Stopped after {count(progress.frames_done, 'frame')}.{resuming}")
        if resumable and job.follow and progress.frames_done:
            say("If the acquisition is over, run it without --follow to commit the last frames.")
        return INTERRUPTED
    seconds = time.monotonic() - progress.began_s
    say(
        f"Tracked {count(progress.frames_now, 'frame')} in {duration(seconds)}."
        if progress.frames_now
        else "No new frames."
    )
    tracks, divisions = (
        count(open_run(job.run).track_count(), "track"),
        count(progress.statuses["confirmed"], "division"),
    )
    say(f"{job.run} holds {count(progress.frames_done, 'frame')}, {tracks} and {divisions}.")
    if progress.frames_done and not job.labels and not any(progress.counts):
        say("No cell was found. Check --channel and --diameter, or train a model if these are not fluorescent nuclei.")
    return 0


def say(line: str) -> None:
    """A closed pipe ends the output, and not the tracking."""
    try:
        print(printable(line), flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def _stopping_on_signals(session: Session) -> Iterator[None]:
    """The first Ctrl-C lets the current frame finish. A second acts as usual, which is safe too."""

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def stop(*_: object) -> None:
        restore()
        # The interrupted thread may hold the stop event's lock.
        threading.Thread(target=session.stop).start()

    usual = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        restore()


@contextlib.contextmanager
def _shown(progress: Progress, title: str) -> Iterator[None]:
    """Output comes from another thread, so a slow or frozen terminal never holds up the tracking."""
    console, done = Console(highlight=False), threading.Event()

    def draw() -> None:
        with Live(LiveView(progress, title), console=console, auto_refresh=False) as live:
            while not done.wait(REFRESH_S):
                live.refresh()

    def log() -> None:
        lines, last = PlainLog(progress), False
        while True:
            for line in lines.news(last):
                say(f"{time.strftime('%H:%M:%S')} {line}")
            if last:
                return
            last = done.wait(REFRESH_S)

    capable = sys.stdout.isatty() and not console.is_dumb_terminal and not console.options.ascii_only
    thread = threading.Thread(target=draw if capable else log, name="view", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
