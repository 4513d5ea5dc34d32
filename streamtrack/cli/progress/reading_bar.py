"""A progress bar that shows how much of a run a command has read."""

import contextlib
from collections.abc import Iterator
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from streamtrack.cli.terminal import printable
from streamtrack.runs.reader import Run


@contextlib.contextmanager
def reading_bar(run: Run, title: str, shows_share: bool = True) -> Iterator[None]:
    """Show the bar inside a `with` block, if stderr is a terminal.

    Turn `shows_share` off for work that is not in proportion to the frames read. The bar then only shows activity.
    """
    console = Console(stderr=True)
    positions = run.positions().values()
    total_frames = sum(position.metadata().frame_count for position in positions) if shows_share else None
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(printable(title), total=total_frames)
        for position in positions:
            position.on_frames = partial(bar.advance, task)
        yield
