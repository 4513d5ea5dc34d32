"""The run's tables as CSV."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamtrack.runs.export import FORMULA
from streamtrack.runs.reader import Run

from .arrow_tables import arrow, batches


def write(run: Run, path: Path, margin_px: int) -> None:
    _write(batches(run, margin_px), path)


def write_tracks(run: Run, path: Path, margin_px: int) -> None:
    _write([arrow(run.tracks())], path)


def _write(tables: Iterable[pa.Table], path: Path) -> None:
    with path.open("wb") as file:
        for number, table in enumerate(tables):
            names = "".join(table.column_names) + "".join(pc.unique(table["position"]).to_pylist())
            if not number and not names.isascii():
                file.write(b"\xef\xbb\xbf")  # or Excel would not read it as UTF-8
            columns = [_shortened(name, table[name]) for name in table.column_names]
            options = pyarrow.csv.WriteOptions(
                include_header=not number, batch_size=8192, quoting_header=_quoting(table)
            )
            pyarrow.csv.write_csv(pa.table(columns, names=table.column_names), file, options)


def _quoting(table: pa.Table) -> str:
    return "needed" if set("".join(table.column_names)) & set(',"\r\n;') else "none"


def _shortened(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Seven digits, but for sums and times, which can need more. A spreadsheet would run a name like a formula."""
    if name == "position":
        return pc.replace_substring_regex(column, FORMULA.pattern, r"'\1")
    return (
        column.cast(pa.float32()) if column.type == pa.float64() and not name.startswith(("sum_", "time_")) else column
    )
