"""The run's table as CSV."""

from pathlib import Path

import pandas as pd

from streamtrack.runs.reader import Run


def as_text(names: "pd.Series[str]") -> "pd.Series[str]":
    """A spreadsheet would run a name that begins like a formula."""
    return names.map({name: f"'{name}" if name.lstrip()[:1] in tuple("=+-@") else name for name in names.unique()})


def write(run: Run, path: Path, margin_px: int) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, part in enumerate(run.table_parts(margin_px)):
            part["position"] = as_text(part["position"])
            part.round(4).to_csv(file, header=number == 0, index=False, lineterminator="\n")
