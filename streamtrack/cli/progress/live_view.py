"""The screen that stays open during a run. It is laid out anew for the terminal's size each time it is drawn."""

import time

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from streamtrack.cli.phrases import describe_layout, describe_quality, duration
from streamtrack.cli.progress.panels import (
    COMMITTED_STYLE,
    PROVISIONAL_STYLE,
    count_panel,
    divisions_panel,
    map_panel,
)
from streamtrack.cli.progress.phrases import (
    describe_delay,
    describe_device,
    describe_models,
    describe_stages,
    position_prefix,
)
from streamtrack.cli.progress.position_table import GRADE_STYLES, position_table
from streamtrack.cli.progress.summary import grades_worst_first, qualities_so_far
from streamtrack.cli.terminal import printable
from streamtrack.pipeline.progress import PositionProgress, Progress

MIN_PANELS_WIDTH = 64
MIN_PANELS_HEIGHT = 9
MAX_PANELS_HEIGHT = 34
MIN_DIVISIONS_HEIGHT = 5
MAX_DIVISIONS_HEIGHT = 10
MOST_WARNINGS = 2
MOST_WARNINGS_AT_FULL_HEIGHT = 10


class LiveView:
    """A run's progress, for rich to draw. A single position gets a map and a chart, and several get a row each.

    Set `from_outside` for a run that another process is tracking. Its cells are not at hand, so it always gets rows.
    With `full_height`, the view leaves out no position or grade, and may be taller than the terminal.
    """

    def __init__(self, progress: Progress, title: str, from_outside: bool = False, full_height: bool = False) -> None:
        self._progress = progress
        self._title = printable(title)
        self._from_outside = from_outside
        self._full_height = full_height

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = options.max_width
        header = [self._heading(), self._bar(width), self._frame_counts()]
        if self._progress.device:
            header.append(self._device_and_speed())
        footer = self._warnings(console, width) + self._grades(console, width)
        body_height = console.height - len(header) - len(footer) - 1
        if len(self._progress.positions) > 1 or self._from_outside:
            body = self._position_rows(width, body_height)
        else:
            body = self._panels(width, body_height)
        yield Group(*header, *body, *footer)

    def _heading(self) -> RenderableType:
        state = self._state()
        if not self._from_outside:
            elapsed_s = max(1, time.monotonic() - self._progress.began_s)
            state.append(f"  {duration(elapsed_s)}", "dim")
        return _left_and_right(Text.assemble(("streamtrack  ", "bold"), self._title), state)

    def _state(self) -> Text:
        progress = self._progress
        if progress.finished:
            return Text("✔ finished", COMMITTED_STYLE)
        if progress.stopped:
            return Text("■ stopped", "yellow")
        waits = {position.waiting_for for position in progress.positions if not position.finished}
        if not waits:
            waits = {progress.waiting_for}
        is_behind = any(position.frames_waiting > 1 for position in progress.positions)
        if is_behind or not all(waits):
            return Text("● tracking", COMMITTED_STYLE)
        awaited = printable(waits.pop())[:40] if len(waits) == 1 else "frames"
        return Text(f"● waiting for {awaited}", COMMITTED_STYLE)

    def _bar(self, width: int) -> Text:
        """A bar of the committed, the provisional and the waiting frames, out of all that are expected."""
        progress = self._progress
        done = progress.total("frames_done")
        available = done + progress.total("frames_waiting")
        planned = self._planned_frames()
        expected = max(planned or 0, available, 1)
        bar = Text(f"{done:,} of {planned:,} frames " if planned else f"{done:,} frames ")
        bar_width = width - len(bar)
        sections = (
            (progress.total("frames_committed"), COMMITTED_STYLE),
            (done, PROVISIONAL_STYLE),
            (available, "grey62"),
            (expected, "grey23"),
        )
        drawn = 0
        for frames_to_here, style in sections:
            end = max(drawn, bar_width * frames_to_here // expected)
            bar.append("━" * (end - drawn), style)
            drawn = end
        return bar

    def _planned_frames(self) -> int | None:
        """How many frames the run will have, if that is known for every position."""
        total = 0
        for position in self._progress.positions:
            if position.frames_planned:
                total += position.frames_planned
            elif position.finished and position.frames_done:
                total += position.frames_done
            else:
                return None
        return total

    def _frame_counts(self) -> RenderableType:
        progress = self._progress
        committed = progress.total("frames_committed")
        provisional = progress.total("frames_done") - committed
        counts = Text.assemble(
            (f"{committed:,} committed", COMMITTED_STYLE), (f"  {provisional:,} provisional", PROVISIONAL_STYLE)
        )
        if progress.device:  # so a tracker is running
            lag_s = max((position.lag_s for position in progress.positions), default=0)
            counts.append(f"  {progress.total('frames_waiting'):,} waiting  lag {duration(lag_s)}")
        delay = f"delay {describe_delay(progress.positions[0])}" if progress.positions else ""
        return _left_and_right(counts, Text(delay, "dim"))

    def _device_and_speed(self) -> RenderableType:
        device = describe_device(self._progress)
        if models := describe_models(self._progress):
            device += f", model {models}"
        return _left_and_right(Text(printable(device), "dim"), Text(describe_stages(self._progress), "dim"))

    def _position_rows(self, width: int, height: int) -> list[RenderableType]:
        """A line about the frames, the table of positions, and the recent divisions if there is room for them."""
        positions = self._progress.positions
        if self._full_height:
            height = len(positions) + 2 + MAX_DIVISIONS_HEIGHT
        parts: list[RenderableType] = []
        layouts = [position.layout for position in positions if position.layout]
        if layouts:
            parts.append(Text(describe_layout(layouts[0], width), "dim", no_wrap=True))
        table_height = height - len(parts)
        if table_height < 3:
            return []
        parts.append(position_table(positions, width, table_height))
        spare_height = table_height - len(positions) - 1
        if spare_height >= MIN_DIVISIONS_HEIGHT:
            parts.append(divisions_panel(self._progress, min(spare_height, MAX_DIVISIONS_HEIGHT)))
        return parts

    def _panels(self, width: int, height: int) -> list[RenderableType]:
        """The map on the left, and the cell count above the divisions on the right. A small terminal gets none."""
        if width < MIN_PANELS_WIDTH or height < MIN_PANELS_HEIGHT:
            return []
        progress = self._progress
        position = progress.positions[0] if progress.positions else PositionProgress("")
        height = min(height, MAX_PANELS_HEIGHT)
        left_width = min(width - 44, round(width * 0.55))
        right_width = width - left_width
        chart_height = max(4, height * 2 // 5)

        grid = Table.grid()
        grid.add_column(width=left_width)
        grid.add_column(width=right_width)
        chart = count_panel(position, right_width, chart_height)
        divisions = divisions_panel(progress, height - chart_height)
        grid.add_row(map_panel(progress, position, left_width, height), Group(chart, divisions))
        return [grid]

    def _warnings(self, console: Console, width: int) -> list[Text]:
        """The most recent warnings, in at most two lines each."""
        progress = self._progress
        most = MOST_WARNINGS_AT_FULL_HEIGHT if self._full_height else MOST_WARNINGS
        lines: list[Text] = []
        for name, message in progress.warnings[-most:]:
            warning = Text(printable(f"! {position_prefix(name, progress)}{message}"), "yellow")
            lines += warning.wrap(console, width)[:2]
        if len(progress.warnings) > most:
            lines.append(Text("  Earlier warnings are kept in the run.", "dim"))
        return lines

    def _grades(self, console: Console, width: int) -> list[Text]:
        """The reason for the only position's grade, or for the worst of several. At full height, all are given."""
        progress = self._progress
        qualities = qualities_so_far(progress)
        shown = grades_worst_first(qualities) if len(progress.positions) > 1 else list(qualities.items())
        most_lines_each = None
        if not self._full_height:
            shown = shown[:1]
            most_lines_each = max(1, console.height // 8)
        lines: list[Text] = []
        for name, quality in shown:
            reason = printable(position_prefix(name, progress) + describe_quality(quality))
            lines += Text(reason, GRADE_STYLES[quality.grade]).wrap(console, width)[:most_lines_each]
        return lines


def _left_and_right(left: Text, right: Text) -> Table:
    """One line with a text at each end. If they do not both fit, the left one is cut short."""
    line = Table.grid(expand=True, padding=(0, 0, 0, 2))
    line.add_column(no_wrap=True, ratio=1)
    line.add_column(no_wrap=True, justify="right")
    line.add_row(left, right)
    return line
