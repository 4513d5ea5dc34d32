"""Writes a run in any format: a table of its analysis, or what an exporter makes."""

from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import pandas as pd

from streamtrack.atomic import new_output
from streamtrack.errors import StreamtrackError, option
from streamtrack.runs import export as exporters
from streamtrack.runs.reader import Run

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
            make_table = getattr(Analysis(run, **options), format_name.lower())
            write_csv(make_table(), draft)
    elif options:
        raise StreamtrackError(
            f"The format {format_name} holds the whole run, without conditions or filters. "
            f"These formats take them: {', '.join(TABLES)}."
        )
    else:
        exporters.export(run, format_name, path, margin_px)


def write_csv(table: pd.DataFrame, file: Path) -> None:
    """Write a table so that a spreadsheet reads it rightly, and runs none of its text as a formula."""
    table = table.rename(columns=lambda name: exporters.FORMULA.sub(r"'\1", str(name)))
    texts = set(table.columns)
    for name in table.select_dtypes(exclude=["number", "bool"]).columns:
        table[name] = table[name].astype("string").str.replace(exporters.FORMULA.pattern, r"'\1", regex=True)
        texts.update(table[name].dropna().unique())
    # Without a byte-order mark, Excel would not read the file as UTF-8.
    encoding = "utf-8" if "".join(texts).isascii() else "utf-8-sig"
    table.to_csv(file, index=False, float_format="%.10g", encoding=encoding, lineterminator="\n")
