"""Writes a run in any format: a table of its analysis, or what an exporter makes."""

from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamtrack.atomic import new_output
from streamtrack.errors import StreamtrackError, option
from streamtrack.runs import export as exporters
from streamtrack.runs.csv_files import to_ten_digits, with_one_schema, write_csv, write_csv_parts
from streamtrack.runs.reader import Run

if TYPE_CHECKING:
    from streamtrack.analysis.experiment import Analysis

TABLES = (
    "summary",
    "wells",
    "conditions",
    "growth",
    "cycles",
    "survival",
    "relatives",
    "fates",
    "motion",
    "msd",
    "traces",
    "cells",
)
"""The methods of `Analysis` that are formats too."""


def export(run: Run, format_name: str, path: Path | str, margin_px: int = 0, **options: Any) -> None:
    """Write a run at `path` in a format such as "csv", "ctc" or "summary".

    The output appears whole or not at all, and overwrites nothing. Cells that lie wholly within `margin_px` of the
    frame's edge are left out. The `options` are the arguments of `Analysis`, and apply only to its tables.
    """
    formats = [*sorted(entry_points(group=exporters.GROUP).names), *TABLES]
    if format_name.lower() not in formats:
        raise StreamtrackError(f"There is no format {format_name!r}. Choose from: {', '.join(formats)}.")
    if format_name.lower() in TABLES:
        if margin_px:
            raise StreamtrackError(
                f"The format {format_name} is worked out from whole tracks. Leave out {option('--margin')}."
            )
        from streamtrack.analysis.experiment import Analysis  # SciPy's statistics are slow to import

        with new_output(Path(path)) as draft:
            _write_table(Analysis(run, **options), format_name.lower(), draft)
    elif options:
        raise StreamtrackError(
            f"The format {format_name} holds the whole run, without conditions or filters. "
            f"These formats take them: {', '.join(TABLES)}."
        )
    else:
        exporters.export(run, format_name, path, margin_px)


def _write_table(analysis: "Analysis", name: str, file: Path) -> None:
    """Write one of the `TABLES`. That of the cells is as long as the run, so it is never held whole."""
    if name == "cells":
        empty_tables = analysis.cell_parts(frame_count=0)
        parts = map(to_ten_digits, analysis.cell_parts())
        write_csv_parts(with_one_schema(parts, empty_tables), file)
    else:
        write_csv(getattr(analysis, name)(), file)
