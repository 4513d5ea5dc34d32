"""The positions of a run, a row each."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from streamtrack.cli.plots import CELL_COLOURS, sparkline
from streamtrack.cli.wording import duration, printable
from streamtrack.pipeline.progress import PositionProgress

GRADE_STYLES = {"good": "green", "doubtful": "yellow", "poor": "bold red"}


def is_in_trouble(position: PositionProgress) -> bool:
    """Whether it has a health warning that has not cleared, or a grade below good."""
    return bool(position.troubles or (position.quality and position.quality.grade != "good"))


def describe_state(own: PositionProgress) -> str:
    if own.troubles:
        return "! " + ", ".join(own.troubles)
    if own.finished:
        return "finished"
    if own.watch.waiting_for and own.frames_waiting <= 1:
        return f"waiting for {own.watch.waiting_for}"
    return f"{own.frames_waiting:,} waiting" if own.frames_waiting else ""


def position_table(positions: Sequence[PositionProgress], width: int, height: int) -> RenderableType:
    """If not all fit, those in trouble come first, and then those with frames waiting."""
    shown = list(positions)
    if len(shown) >= height:
        urgent = sorted(shown, key=lambda own: (not is_in_trouble(own), own.finished, not own.frames_waiting))
        names = {own.name for own in urgent[: height - 2]}
        shown = [own for own in shown if own.name in names]
    table = Table(box=None, pad_edge=False, header_style="dim", expand=True)
    table.add_column("position", no_wrap=True, max_width=max(8, width // 4), overflow="ellipsis")
    for name in ("frames", "cells", "", "divisions", "lag", "grade"):
        table.add_column(name, no_wrap=True, justify="right")
    table.add_column("", no_wrap=True, ratio=1)
    for own in shown:
        table.add_row(
            Text(printable(own.name)),
            f"{own.frames_done:,}",
            f"{own.cells:,}",
            Text(sparkline(own.counts[:], width // 8), CELL_COLOURS[0]),
            f"{own.statuses['confirmed']:,}",
            duration(own.lag_s) if own.lag_s else "",
            Text(own.quality.grade, GRADE_STYLES[own.quality.grade]) if own.quality else "",
            Text(printable(describe_state(own)), "yellow" if own.troubles else "dim"),
        )
    hidden = len(positions) - len(shown)
    return Group(
        table, *[Text(f"and {hidden} more. streamtrack status lists all.", "dim", no_wrap=True)] * bool(hidden)
    )
