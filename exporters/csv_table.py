"""The run's tables as CSV."""

import codecs
from collections.abc import Collection, Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamtrack.exporting import CARRIED_PREFIX, FORMULA, Run

from .arrow_tables import arrow_parts, to_arrow

NEED_QUOTES = set(',"\r\n;')


def write(run: Run, path: Path, margin_px: int) -> None:
    """Write the table of cells. The columns of a user's own table keep all their digits."""
    carried = set()
    for position in run.positions().values():
        sample = position.carried_sample()
        if sample is not None:
            carried.update(sample.column_names)
    _write(arrow_parts(run, margin_px), path, exact=carried | {CARRIED_PREFIX + name for name in carried})


def write_tracks(run: Run, path: Path, margin_px: int) -> None:
    """Write the table of tracks."""
    _write([to_arrow(run.tracks())], path)


def _write(parts: Iterable[pa.Table], path: Path, exact: Collection[str] = ()) -> None:
    with path.open("wb") as file:
        for number, part in enumerate(parts):
            is_first = number == 0
            if is_first and not _is_ascii(part):
                file.write(codecs.BOM_UTF8)  # or Excel would not read it as UTF-8
            columns = [_as_written(name, part[name], name in exact) for name in part.column_names]
            names = [FORMULA.sub(r"'\1", name) for name in part.column_names]
            quoting = "needed" if NEED_QUOTES & set("".join(names)) else "none"
            options = pyarrow.csv.WriteOptions(include_header=is_first, batch_size=8192, quoting_header=quoting)
            pyarrow.csv.write_csv(pa.table(columns, names=names), file, options)


def _is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string())


def _is_ascii(table: pa.Table) -> bool:
    texts = list(table.column_names)
    for column in filter(_is_text, table.columns):
        texts += pc.unique(column).drop_null().to_pylist()
    return "".join(texts).isascii()


def _as_written(name: str, column: pa.ChunkedArray, is_exact: bool) -> pa.ChunkedArray:
    """Text that no spreadsheet runs as a formula, and numbers to seven digits. Sums and times can need more."""
    if _is_text(column):
        return pc.replace_substring_regex(column, FORMULA.pattern, r"'\1")
    if column.type == pa.float64() and not is_exact and not name.startswith(("sum_", "time_")):
        return column.cast(pa.float32())
    return column
