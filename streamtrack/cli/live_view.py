"""The screen that stays open during a run. It is laid out anew for the terminal's size each time."""

import time

import numpy as np
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from streamtrack.cli.plots import CELL_COLOURS, NEWBORN_COLOUR, count_chart, field_map
from streamtrack.cli.position_table import GRADE_STYLES, position_table
from streamtrack.cli.wording import (
    about,
    count,
    describe_delay,
    describe_device,
    describe_layout,
    describe_models,
    describe_quality,
    describe_stages,
    duration,
    printable,
)
from streamtrack.pipeline.progress import PositionProgress, Progress
from streamtrack.runs.grading.grader import GRADES

COMMITTED, PROVISIONAL = CELL_COLOURS[0], "#ffaf00"
MARKS = {"confirmed": ("✔", COMMITTED), "provisional": ("?", PROVISIONAL), "retracted": ("✘", "dim")}
MAX_HEIGHT, MAX_WARNINGS = 34, 2


class LiveView:
    """One position gets a map and a chart. Several get a row each, and so does one that is seen from outside."""

    def __init__(self, progress: Progress, title: str, outside: bool = False, whole: bool = False) -> None:
        """If `whole`, it may be taller than the terminal."""
        self._progress, self._title, self._outside, self._whole = progress, printable(title), outside, whole

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width, progress = options.max_width, self._progress
        positions, shown = progress.positions, 10 if self._whole else MAX_WARNINGS
        header = [self._heading(), self._bar(width), *self._figures()]
        footer = [
            line
            for position, warning in progress.warnings[-shown:]
            for line in Text(printable(f"! {about(position, progress)}{warning}"), "yellow").wrap(console, width)[:2]
        ]
        if len(progress.warnings) > shown:
            footer.append(Text("  Earlier warnings are kept in the run.", "dim"))
        footer += self._grades(console, width)
        height = console.height - len(header) - len(footer) - 1
        if len(positions) > 1 or self._outside:
            body = self._rows(width, len(positions) + 12 if self._whole else height)
        else:
            fits = height >= 9 and width >= 64
            own = positions[0] if positions else PositionProgress("")
            body = [self._panels(own, width, min(height, MAX_HEIGHT))] if fits else []
        yield Group(*header, *body, *footer)

    def _grades(self, console: Console, width: int) -> list[Text]:
        """The reason for the only position's grade, or for the worst of several. `status` gives more."""
        progress = self._progress
        graded = [(position.name, position.quality) for position in progress.positions if position.quality]
        graded.sort(key=lambda entry: GRADES.index(entry[1].grade), reverse=True)
        if len(progress.positions) > 1:
            graded = [(name, quality) for name, quality in graded if quality.grade != "good"]
        lines: list[Text] = []
        for name, quality in graded if self._whole else graded[:1]:
            words = printable(about(name, progress) + describe_quality(quality))
            wrapped = Text(words, GRADE_STYLES[quality.grade]).wrap(console, width)
            lines += wrapped if self._whole else wrapped[: max(1, console.height // 8)]
        return lines

    def _heading(self) -> RenderableType:
        progress, positions = self._progress, self._progress.positions
        waits = [own.watch.waiting_for for own in positions if not own.finished] or [progress.search.waiting_for]
        if progress.finished:
            state = Text("✔ finished", COMMITTED)
        elif progress.stopped:
            state = Text("■ stopped", "yellow")
        elif all(waits) and all(own.frames_waiting <= 1 for own in positions):
            state = Text(f"● waiting for {printable(waits[0])[:40] if len(set(waits)) == 1 else 'frames'}", COMMITTED)
        else:
            state = Text("● tracking", COMMITTED)
        if not self._outside:
            state.append(f"  {duration(max(1, time.monotonic() - progress.began_s))}", "dim")
        return _ends(Text.assemble(("streamtrack  ", "bold"), self._title), state)

    def _bar(self, width: int) -> RenderableType:
        """Committed, provisional and waiting frames, out of all that are expected."""
        total, plans = (
            self._progress.total,
            [own.watch.planned or own.finished * own.frames_done for own in self._progress.positions],
        )
        done, planned = total("frames_done"), sum(plans) * all(plans)
        label = Text(f"{done:,}" + (f" of {planned:,}" if planned else "") + " frames ")
        available, length = done + total("frames_waiting"), width - len(label)
        most = max(planned, available, 1)
        edges = [length * frames // most for frames in (total("frames_committed"), done, available, most)]
        widths = np.diff(np.maximum.accumulate(edges), prepend=0)
        for stretch, style in zip(widths.tolist(), (COMMITTED, PROVISIONAL, "grey62", "grey23"), strict=True):
            label.append("━" * stretch, style)
        return label

    def _figures(self) -> list[RenderableType]:
        progress, positions = self._progress, self._progress.positions
        committed, lag_s = progress.total("frames_committed"), max((own.lag_s for own in positions), default=0)
        frames = Text.assemble(
            (f"{committed:,} committed", COMMITTED),
            (f"  {progress.total('frames_done') - committed:,} provisional", PROVISIONAL),
            f"  {progress.total('frames_waiting'):,} waiting  lag {duration(lag_s)}" * bool(progress.device),
        )
        delay = Text(f"delay {describe_delay(positions[0])}" if positions else "", "dim")
        models = describe_models(progress)
        running = printable(describe_device(progress) + (f", model {models}" if models else ""))
        machine = _ends(Text(running, "dim"), Text(describe_stages(progress), "dim"))
        return [_ends(frames, delay), *[machine] * bool(progress.device)]

    def _rows(self, width: int, height: int) -> list[RenderableType]:
        positions = self._progress.positions
        layout = next((own.layout for own in positions if own.layout), None)
        lines: list[RenderableType] = [Text(describe_layout(layout, width), "dim", no_wrap=True)] if layout else []
        room = height - len(lines)
        if room < 3:
            return []
        spare = room - len(positions) - 1
        recent = [self._divisions(min(spare, 10))] if spare >= 5 else []
        return [*lines, position_table(positions, width, room), *recent]

    def _panels(self, own: PositionProgress, width: int, height: int) -> RenderableType:
        left = min(width - 44, round(width * 0.55))
        chart_height = max(4, height * 2 // 5)
        grid = Table.grid()
        grid.add_column(width=left)
        grid.add_column(width=width - left)
        right = Group(self._chart(own, width - left, chart_height), self._divisions(height - chart_height))
        grid.add_row(self._map(own, left, height), right)
        return grid

    def _map(self, own: PositionProgress, width: int, height: int) -> Panel:
        update, layout = own.update, own.layout or own.watch.layout
        picture, title = Text(), Text("Field")
        if update and layout:
            rows = update.provisional if len(update.provisional) else update.committed
            rows = rows[rows.frame == update.frame]
            recent = [d for _, d in self._progress.divisions if d.frame > update.frame - own.delay_frames]
            daughters = [k for division in recent if division.status != "retracted" for k in division.daughter_ids]
            picture = field_map(rows, np.isin(rows.track_id, daughters), layout.shape, width - 2, height - 2)
            title = Text.assemble(f"Frame {update.frame}  ", ("⠶ newborn", NEWBORN_COLOUR))
        return _panel(picture, title, height, describe_layout(layout, width - 6) if layout else "", padding=0)

    def _chart(self, own: PositionProgress, width: int, height: int) -> Panel:
        title = Text(count(own.cells, "cell"), "bold")
        if own.diameter_px:
            title.append(f", {own.diameter_px:.0f} px wide", "not bold")
        return _panel(count_chart(own.counts[:], width - 4, height - 2), title, height)

    def _divisions(self, height: int) -> Panel:
        progress, several = self._progress, len(self._progress.positions) > 1
        table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0), header_style="dim", expand=True)
        for name in ("", *["position"] * several, "frame", "tracks", "x, y", "sure"):
            table.add_column(name, no_wrap=True, justify="right")
        for position, event in progress.divisions[: height - 3]:
            (mark, style), (y, x) = MARKS[event.status], event.centre_px[-2:]
            family = f"{event.mother_id} → {event.daughter_ids[0]}+{event.daughter_ids[1]}"
            sure = "" if event.status == "retracted" else f"{min(event.confidence, 0.99):.0%}"
            where = [Text(printable(position)[-24:])] * several
            table.add_row(mark, *where, str(event.frame), family, f"{x:.0f}, {y:.0f}", sure, style=style)
        title = Text(count(progress.confirmed, "division"), "bold")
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
