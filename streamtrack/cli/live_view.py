"""The screen that stays open during a run. It is laid out anew for the terminal's size each time."""

import time

import numpy as np
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from streamtrack.cli.plots import CELL_COLOURS, NEWBORN_COLOUR, count_chart, field_map
from streamtrack.cli.wording import count, describe_delay, describe_layout, describe_stages, duration, printable
from streamtrack.pipeline.progress import Progress

COMMITTED, PROVISIONAL = CELL_COLOURS[0], "#ffaf00"
MARKS = {"confirmed": ("✔", COMMITTED), "provisional": ("?", PROVISIONAL), "retracted": ("✘", "dim")}
MAX_HEIGHT, MAX_WARNINGS = 40, 2


class LiveView:
    def __init__(self, progress: Progress, title: str) -> None:
        self._progress, self._title = progress, printable(title)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width, progress = options.max_width, self._progress
        header = [self._heading(), self._bar(width), *self._figures()]
        footer = [
            line
            for warning in progress.warnings[-MAX_WARNINGS:]
            for line in Text(f"! {printable(warning)}", "yellow").wrap(console, width)[:2]
        ]
        if len(progress.warnings) > MAX_WARNINGS:
            footer.append(Text("  Earlier warnings are kept in the run.", "dim"))
        height = min(console.height, MAX_HEIGHT) - len(header) - len(footer) - 1
        body = [self._panels(width, height)] if height >= 9 and width >= 64 else []
        yield Group(*header, *body, *footer)

    def _heading(self) -> RenderableType:
        progress, watch = self._progress, self._progress.watch
        if progress.finished:
            state = Text("✔ finished", COMMITTED)
        elif watch.stop.is_set():
            state = Text("■ stopped", "yellow")
        elif watch.waiting_for and progress.frames_waiting <= 1:
            state = Text(f"● waiting for {printable(watch.waiting_for)[:40]}", COMMITTED)
        else:
            state = Text("● tracking", COMMITTED)
        state.append(f"  {duration(max(1, time.monotonic() - progress.began_s))}", "dim")
        return _ends(Text.assemble(("streamtrack  ", "bold"), self._title), state)

    def _bar(self, width: int) -> RenderableType:
        """Committed, provisional and waiting frames, out of all that are expected."""
        progress, watch = self._progress, self._progress.watch
        committed = progress.update.frontier + 1 if progress.update else 0
        label = Text(f"{progress.frames_done:,}" + (f" of {watch.planned:,}" if watch.planned else "") + " frames ")
        total, length = max(watch.planned or 0, watch.available, progress.frames_done, 1), width - len(label)
        edges = [length * frames // total for frames in (committed, progress.frames_done, watch.available, total)]
        widths = np.diff(np.maximum.accumulate(edges), prepend=0)
        for stretch, style in zip(widths.tolist(), (COMMITTED, PROVISIONAL, "grey62", "grey23"), strict=True):
            label.append("━" * stretch, style)
        return label

    def _figures(self) -> list[RenderableType]:
        progress, update = self._progress, self._progress.update
        committed = update.frontier + 1 if update else 0
        frames = Text.assemble(
            (f"{committed:,} committed", COMMITTED),
            (f"  {update.frame + 1 - committed if update else 0} provisional", PROVISIONAL),
            f"  {progress.frames_waiting:,} waiting  lag {duration(progress.lag_s)}",
        )
        stages = Text(describe_stages(progress) if progress.stage_s else "", "dim")
        return [
            _ends(frames, Text(f"delay {describe_delay(progress)}", "dim")),
            _ends(Text(progress.device, "dim"), stages),
        ]

    def _panels(self, width: int, height: int) -> RenderableType:
        left = min(width - 44, round(width * 0.55))
        chart_height = max(4, height * 2 // 5)
        grid = Table.grid()
        grid.add_column(width=left)
        grid.add_column(width=width - left)
        right = Group(self._chart(width - left, chart_height), self._divisions(height - chart_height))
        grid.add_row(self._map(left, height), right)
        return grid

    def _map(self, width: int, height: int) -> Panel:
        progress, update, layout = self._progress, self._progress.update, self._progress.watch.layout
        picture, title = Text(), Text("Field")
        if update and layout:
            rows = update.provisional if len(update.provisional) else update.committed
            rows = rows[rows.frame == update.frame]
            recent = [d for d in progress.divisions if d.frame > update.frame - progress.delay_frames]
            daughters = [k for division in recent if division.status != "retracted" for k in division.daughter_ids]
            picture = field_map(rows, np.isin(rows.track_id, daughters), layout.shape, width - 2, height - 2)
            title = Text.assemble(f"Frame {update.frame}  ", ("⠶ newborn", NEWBORN_COLOUR))
        return _panel(picture, title, height, describe_layout(layout, width - 6) if layout else "", padding=0)

    def _chart(self, width: int, height: int) -> Panel:
        progress = self._progress
        title = Text(count(progress.cells, "cell"), "bold")
        if progress.diameter_px:
            title.append(f", {progress.diameter_px:.0f} px wide", "not bold")
        return _panel(count_chart(progress.counts[:], width - 4, height - 2), title, height)

    def _divisions(self, height: int) -> Panel:
        progress = self._progress
        table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0), header_style="dim", expand=True)
        for name in ("", "frame", "tracks", "x, y", "sure"):
            table.add_column(name, no_wrap=True, justify="right")
        for event in progress.divisions[: height - 3]:
            (mark, style), (y, x) = MARKS[event.status], event.centre_px[-2:]
            family = f"{event.mother_id} → {event.daughter_ids[0]}+{event.daughter_ids[1]}"
            sure = "" if event.status == "retracted" else f"{min(event.confidence, 0.99):.0%}"
            table.add_row(mark, str(event.frame), family, f"{x:.0f}, {y:.0f}", sure, style=style)
        title = Text(count(progress.statuses["confirmed"], "division"), "bold")
        legend = " ".join(f"{mark} {status}" for status, (mark, _) in MARKS.items())
        return _panel(table if progress.divisions else Text("None yet.", "dim"), title, height, legend)


def _ends(left: Text, right: Text) -> Table:
    """One line. If it is too long, the left part gives way."""
    line = Table.grid(expand=True, padding=(0, 0, 0, 2))
    line.add_column(no_wrap=True, ratio=1)
    line.add_column(no_wrap=True, justify="right")
    line.add_row(left, right)
    return line


def _panel(content: RenderableType, title: Text, height: int, note: str = "", padding: int = 1) -> Panel:
    title.stylize_before("default")
    return Panel(
        content,
        title=title,
        title_align="left",
        subtitle=Text(note, "grey58") if note else None,
        subtitle_align="left",
        height=height,
        border_style="grey35",
        padding=(0, padding),
    )
