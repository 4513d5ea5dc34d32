"""Shows how far a command has read a run."""

import contextlib
from collections.abc import Iterator
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from streamtrack.cli.wording import printable
from streamtrack.runs.reader import Run


@contextlib.contextmanager
def reading(run: Run, title: str, counted: bool = True) -> Iterator[None]:
    """Only in a terminal. If not `counted`, the work is not in proportion to the frames read."""
    console, positions = Console(stderr=True), run.positions().values()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        frames = sum(position.facts()["newest"] + 1 for position in positions) if counted else None
        task = progress.add_task(printable(title), total=frames)
        for position in positions:
            position.on_frames = partial(progress.advance, task)
        yield
