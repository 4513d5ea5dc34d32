"""The table in the live view that gives each position of a run a row."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from streamtrack.cli.phrases import duration
from streamtrack.cli.progress.charts import CELL_COLOURS, sparkline
from streamtrack.cli.progress.phrases import describe_state
from streamtrack.cli.terminal import printable
from streamtrack.pipeline.progress import PositionProgress

GRADE_STYLES = {"good": "green", "doubtful": "yellow", "poor": "bold red"}


def position_table(positions: Sequence[PositionProgress], width: int, height: int) -> RenderableType:
    """Make the table. If not all positions fit in `height` lines, the most urgent are shown."""
    table = Table(box=None, pad_edge=False, header_style="dim", expand=True)
    table.add_column("position", no_wrap=True, max_width=max(8, width // 4), overflow="ellipsis")
    for heading in ("frames", "cells", "", "divisions", "lag", "grade"):
        table.add_column(heading, no_wrap=True, justify="right")
    table.add_column("", no_wrap=True, ratio=1)

    shown = positions
    if len(positions) >= height:
        shown = _most_urgent(positions, height - 2)  # the headings and the last line take a row each
    for position in shown:
        table.add_row(*_row(position, sparkline_width=width // 8))
    if hidden := len(positions) - len(shown):
        return Group(table, Text(f"and {hidden} more. streamtrack status lists all.", "dim", no_wrap=True))
    return table


def _most_urgent(positions: Sequence[PositionProgress], number: int) -> list[PositionProgress]:
    """Pick those in trouble first, and then those with frames waiting. They stay in their usual order."""

    def urgency(position: PositionProgress) -> tuple[bool, ...]:
        return _is_in_trouble(position), not position.finished, position.frames_waiting > 0

    picked = {position.name for position in sorted(positions, key=urgency, reverse=True)[:number]}
    return [position for position in positions if position.name in picked]


def _is_in_trouble(position: PositionProgress) -> bool:
    """Whether a position has a health warning that has not cleared, or a grade below good."""
    is_below_good = position.quality is not None and position.quality.grade != "good"
    return bool(position.troubles) or is_below_good


def _row(position: PositionProgress, sparkline_width: int) -> list[RenderableType]:
    quality = position.quality
    return [
        Text(printable(position.name)),
        f"{position.frames_done:,}",
        f"{position.cells:,}",
        Text(sparkline(position.history.counts, sparkline_width), CELL_COLOURS[0]),
        f"{position.divisions:,}",
        duration(position.lag_s) if position.lag_s else "",
        Text(quality.grade, GRADE_STYLES[quality.grade]) if quality else "",
        Text(printable(describe_state(position)), "yellow" if position.troubles else "dim"),
    ]
