"""Keeps the live view or the plain log up to date while a session runs."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.live import Live

from streamtrack.cli.interrupts import INTERRUPTED, stop_on_interrupt
from streamtrack.cli.progress.live_view import LiveView
from streamtrack.cli.progress.plain_log import PlainLog
from streamtrack.cli.progress.summary import noting_stored_frames, print_summary
from streamtrack.cli.terminal import print_line
from streamtrack.pipeline.cores import ZARR_THREADS
from streamtrack.pipeline.progress import Progress
from streamtrack.pipeline.threads import alongside

if TYPE_CHECKING:  # `status` needs no tracker
    from streamtrack.pipeline.job import Job
    from streamtrack.pipeline.session import Session

REFRESH_S = 0.25
IDLE_REFRESH_S = 5.0
"""Drawing costs more than an idle tracker does, so the view is drawn only this often while nothing changes."""


def run_with_display(session: "Session", job: "Job", resumable: bool = True) -> int:
    """Run a session while showing its progress, print the summary, and return the exit code."""
    os.environ.setdefault(ZARR_THREADS, str(session.threads))
    with stop_on_interrupt(session.stop), noting_stored_frames(session, job), showing_progress(session, _title(job)):
        session.run()
    progress = session.progress
    print_summary(progress, job, resumable)
    return 0 if progress.finished else INTERRUPTED


def can_show_live_view(console: Console) -> bool:
    """Whether the output is a terminal that can move its cursor and has the characters of the live view."""
    return sys.stdout.isatty() and not console.is_dumb_terminal and not console.options.ascii_only


@contextlib.contextmanager
def showing_progress(session: "Session", title: str) -> Iterator[None]:
    """Show the live view inside a `with` block, or the plain log if the output cannot show that.

    The output comes from another thread, so a slow or frozen terminal never holds up the tracking.
    """
    console = Console(highlight=False)
    done = threading.Event()
    if can_show_live_view(console):
        show = partial(_draw_until, done, session, title, console)
    else:
        show = partial(_log_until, done, session)
    with alongside(show, done, "view"):
        yield


def _title(job: "Job") -> str:
    source = job.source or job.labels or job.detections or job.run
    if isinstance(source, Path):
        source = source.resolve()
    return f"{getattr(source, 'name', source)} → {job.run}"


def _draw_until(done: threading.Event, session: "Session", title: str, console: Console) -> None:
    drawn_state = None
    drawn_at_s = 0.0
    with Live(console=console, auto_refresh=False, get_renderable=lambda: LiveView(session.progress, title)) as live:
        while not done.wait(REFRESH_S):
            state = _visible_state(session.progress, console)
            if state != drawn_state or time.monotonic() - drawn_at_s > IDLE_REFRESH_S:
                live.refresh()
                drawn_state = state
                drawn_at_s = time.monotonic()


def _visible_state(progress: Progress, console: Console) -> object:
    """A value that changes whenever the view has something new to show."""
    positions = [
        (position.frames_now, position.frames_waiting, position.waiting_for) for position in progress.positions
    ]
    return positions, progress.warnings, console.size


def _log_until(done: threading.Event, session: "Session") -> None:
    log = PlainLog()

    def print_new_lines(is_last: bool) -> None:
        for line in log.new_lines(session.progress, is_last):
            print_line(f"{time.strftime('%H:%M:%S')} {line}")

    print_new_lines(is_last=False)
    while not done.wait(REFRESH_S):
        print_new_lines(is_last=False)
    print_new_lines(is_last=True)
