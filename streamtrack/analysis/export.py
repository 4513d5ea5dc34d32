"""Writes a run in any format: a table of its analysis, or what an exporter makes."""

from collections.abc import Callable
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import pandas as pd

from streamtrack.analysis.experiment import Analysis
from streamtrack.atomic import new_output
from streamtrack.errors import StreamtrackError
from streamtrack.runs import export as exporters
from streamtrack.runs.reader import Run

TABLES: dict[str, Callable[[Analysis], pd.DataFrame]] = {
    "summary": Analysis.summary,
    "wells": Analysis.wells,
    "conditions": Analysis.conditions,
    "growth": Analysis.growth,
    "cycles": Analysis.cycles,
    "survival": Analysis.survival,
    "relatives": Analysis.relatives,
    "fates": Analysis.fates,
    "motion": Analysis.motion,
    "msd": Analysis.msd,
    "traces": Analysis.traces,
    "cells": Analysis.cells,
}


def export(run: Run, format_name: str, path: Path | str, margin_px: int = 0, **options: Any) -> None:
    """Write a run in another format. The output appears whole or not at all, and overwrites nothing.

    The `options` are those of `Analysis`, and apply to its tables, such as "summary".
    """
    formats = [*sorted(entry_points(group=exporters.GROUP).names), *TABLES]
    if format_name.lower() not in formats:
        raise StreamtrackError(f"There is no format {format_name!r}. Choose from: {', '.join(formats)}.")
    if format_name.lower() in TABLES:
        if margin_px:
            raise StreamtrackError(f"The format {format_name} is worked out from whole tracks. Leave out --margin.")
        with new_output(Path(path)) as draft:
            write_csv(TABLES[format_name.lower()](Analysis(run, **options)), draft)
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
    words = set(table.columns)
    for name in table.select_dtypes(exclude=["number", "bool"]).columns:
        table[name] = table[name].astype("string").str.replace(exporters.FORMULA.pattern, r"'\1", regex=True)
        words.update(table[name].dropna().unique())
    # Without a byte-order mark, Excel would not read the file as UTF-8.
    encoding = "utf-8" if "".join(words).isascii() else "utf-8-sig"
    table.to_csv(file, index=False, float_format="%.10g", encoding=encoding, lineterminator="\n")
