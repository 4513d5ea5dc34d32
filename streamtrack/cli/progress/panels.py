"""The framed panels of the live view: the map of the field, the cell count, and the recent divisions."""

import numpy as np
from rich.console import RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from streamtrack.cli.phrases import count, describe_layout
from streamtrack.cli.progress.charts import CELL_COLOURS, NEWBORN_COLOUR, count_chart, field_map
from streamtrack.cli.terminal import printable
from streamtrack.pipeline.progress import PositionProgress, Progress

COMMITTED_STYLE = CELL_COLOURS[0]
PROVISIONAL_STYLE = "#ffaf00"
DIVISION_MARKS = {"confirmed": "✔", "provisional": "?", "retracted": "✘"}
DIVISION_STYLES = {"confirmed": COMMITTED_STYLE, "provisional": PROVISIONAL_STYLE, "retracted": "dim"}


def map_panel(progress: Progress, position: PositionProgress, width: int, height: int) -> Panel:
    """The cells of a position's newest frame, with those that were just born picked out."""
    update = position.update
    layout = position.layout
    caption = describe_layout(layout, width - 6) if layout else ""
    if not update or not layout:
        return _panel(Text(), Text("Field"), height, caption, padding=0)

    rows = update.provisional if len(update.provisional) else update.committed
    rows = rows[rows.frame == update.frame]
    newborn_ids: list[int] = []
    for _, division in progress.divisions:
        if division.status != "retracted" and division.frame > update.frame - position.delay_frames:
            newborn_ids += division.daughter_ids
    picture = field_map(rows, np.isin(rows.track_id, newborn_ids), layout.shape, width - 2, height - 2)
    title = Text.assemble(f"Frame {update.frame}  ", ("⠶ newborn", NEWBORN_COLOUR))
    return _panel(picture, title, height, caption, padding=0)


def count_panel(position: PositionProgress, width: int, height: int) -> Panel:
    """A chart of the number of cells over the whole run so far."""
    title = Text(count(position.cells, "cell"), "bold")
    if position.diameter_px:
        title.append(f", {position.diameter_px:.0f} px wide", "not bold")
    return _panel(count_chart(position.history.counts, width - 4, height - 2), title, height)


def divisions_panel(progress: Progress, height: int) -> Panel:
    """A table of the most recent divisions, newest first."""
    title = Text(count(progress.confirmed, "division"), "bold")
    legend = " ".join(f"{mark} {status}" for status, mark in DIVISION_MARKS.items())
    if not progress.divisions:
        return _panel(Text("None yet.", "dim"), title, height, legend)

    shows_position = len(progress.positions) > 1
    headings = ["", "frame", "tracks", "x, y", "sure"]
    if shows_position:
        headings.insert(1, "position")
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0), header_style="dim", expand=True)
    for heading in headings:
        table.add_column(heading, no_wrap=True, justify="right")
    for position_name, division in progress.divisions[: height - 3]:
        y, x = division.centre_px[-2:]
        family = f"{division.mother_id} → {division.daughter_ids[0]}+{division.daughter_ids[1]}"
        confidence = "" if division.status == "retracted" else f"{min(division.confidence, 0.99):.0%}"
        row: list[RenderableType] = [DIVISION_MARKS[division.status]]
        if shows_position:
            row.append(Text(printable(position_name)[-24:]))
        row += [str(division.frame), family, f"{x:.0f}, {y:.0f}", confidence]
        table.add_row(*row, style=DIVISION_STYLES[division.status])
    return _panel(table, title, height, legend)


def _panel(content: RenderableType, title: Text, height: int, caption: str = "", padding: int = 1) -> Panel:
    title.stylize_before("default")  # or it would take the colour of the border
    return Panel(
        content,
        title=title,
        title_align="left",
        subtitle=Text(caption, "grey58") if caption else None,
        subtitle_align="left",
        height=height,
        border_style="grey35",
        padding=(0, padding),
    )
