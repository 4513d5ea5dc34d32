"""The run's tables as CSV."""

from collections.abc import Collection, Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamtrack.runs.carried import PREFIX
from streamtrack.runs.export import FORMULA
from streamtrack.runs.reader import Run

from .arrow_tables import arrow, batches


def write(run: Run, path: Path, margin_px: int) -> None:
    """Write the table of cells."""
    samples = [position.carried_sample() for position in run.positions().values()]
    carried = {name for sample in samples if sample is not None for name in sample.column_names}
    _write(batches(run, margin_px), path, exact=carried | {PREFIX + name for name in carried})


def write_tracks(run: Run, path: Path, margin_px: int) -> None:
    """Write the table of tracks."""
    _write([arrow(run.tracks())], path)


def _write(tables: Iterable[pa.Table], path: Path, exact: Collection[str] = ()) -> None:
    with path.open("wb") as file:
        for number, table in enumerate(tables):
            if not number and not _is_ascii(table):
                file.write(b"\xef\xbb\xbf")  # or Excel would not read it as UTF-8
            columns = [_as_written(name, table[name], name in exact) for name in table.column_names]
            names = [FORMULA.sub(r"'\1", name) for name in table.column_names]
            options = pyarrow.csv.WriteOptions(
                include_header=not number, batch_size=8192, quoting_header=_quoting(table)
            )
            pyarrow.csv.write_csv(pa.table(columns, names=names), file, options)


def _is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string())


def _is_ascii(table: pa.Table) -> bool:
    words = [word for column in table.columns if _is_text(column) for word in pc.unique(column).drop_null().to_pylist()]
    return "".join([*table.column_names, *words]).isascii()


def _quoting(table: pa.Table) -> str:
    return "needed" if set("".join(table.column_names)) & set(',"\r\n;') else "none"


def _as_written(name: str, column: pa.ChunkedArray, is_exact: bool) -> pa.ChunkedArray:
    """Text that no spreadsheet runs as a formula, and numbers to seven digits. Sums and times can need more."""
    if _is_text(column):
        return pc.replace_substring_regex(column, FORMULA.pattern, r"'\1")
    if column.type == pa.float64() and not is_exact and not name.startswith(("sum_", "time_")):
        return column.cast(pa.float32())
    return column
