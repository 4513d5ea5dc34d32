"""Writes tables as CSV, so that a spreadsheet reads them rightly and runs none of their text as a formula."""

import codecs
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamtrack.columns import Floats

FORMULA = re.compile(r"^(\s*[=+\-@])")
"""A spreadsheet would run text that begins like this, unless it has a ' before it."""
NEED_QUOTES = set(',"\r\n;')
SIGNIFICANT_DIGITS = 10


def write_csv(table: pd.DataFrame, file: Path) -> None:
    """Write a table, with its numbers rounded to ten digits."""
    write_csv_parts([to_arrow(to_ten_digits(table))], file)


def write_csv_parts(parts: Iterable[pa.Table], file: Path) -> None:
    """Write the parts of a table, which all have one schema. Numbers keep all their digits."""
    is_ascii = True
    with file.open("wb") as opened:
        for number, part in enumerate(parts):
            is_ascii &= _is_ascii(part)
            columns = [_without_formulas(column) for column in part.columns]
            names = [FORMULA.sub(r"'\1", name) for name in part.column_names]
            quoting = "needed" if NEED_QUOTES & set("".join(names)) else "none"
            options = pyarrow.csv.WriteOptions(include_header=number == 0, batch_size=8192, quoting_header=quoting)
            pyarrow.csv.write_csv(pa.table(columns, names=names), opened, options)
    if not is_ascii:
        _mark_as_utf8(file)


def to_ten_digits(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its numbers rounded, so that 0.30000000000000004 reads as 0.3."""
    rounded = {name: _rounded(table[name].to_numpy(float)) for name in table.select_dtypes("float64").columns}
    return pd.DataFrame(dict(table.items()) | rounded, copy=False)


def with_one_schema(parts: Iterable[pd.DataFrame], samples: Iterable[pd.DataFrame]) -> Iterator[pa.Table]:
    """Yield each part in Arrow's types, with the columns of all the samples. Those that it lacks are null."""
    schema = pa.unify_schemas([to_arrow(sample).schema for sample in samples])
    for part in parts:
        table = to_arrow(part)
        for field in schema:
            if field.name not in table.column_names:
                table = table.append_column(field, pa.nulls(len(table), field.type))
        yield pa.table([table[name] for name in schema.names], schema=schema)


def to_arrow(table: pd.DataFrame) -> pa.Table:
    """A table in Arrow's types, in which NaN is null. A column without any value is taken to be text."""
    converted = pa.Table.from_pandas(table, preserve_index=False, nthreads=1)
    fields = [field.with_type(pa.string()) if pa.types.is_null(field.type) else field for field in converted.schema]
    return converted.cast(pa.schema(fields))


def _rounded(values: Floats) -> Floats:
    """Each value to `SIGNIFICANT_DIGITS`, or to a whole number if it has more than that before the point."""
    sizes = np.where(np.isfinite(values) & (values != 0), np.abs(values), 1)
    decimals = np.clip(SIGNIFICANT_DIGITS - 1 - np.floor(np.log10(sizes)), 0, 300)
    factor = 10**decimals
    return np.asarray(np.rint(values * factor) / factor)


def _mark_as_utf8(file: Path) -> None:
    """Put a byte order mark before a file's text, or Excel would not read it as UTF-8."""
    with tempfile.TemporaryFile(dir=file.parent) as text, file.open("r+b") as opened:
        shutil.copyfileobj(opened, text)
        text.seek(0)
        opened.seek(0)
        opened.write(codecs.BOM_UTF8)
        shutil.copyfileobj(text, opened)


def _is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string())


def _is_ascii(table: pa.Table) -> bool:
    texts = list(table.column_names)
    for column in filter(_is_text, table.columns):
        texts += pc.unique(column).drop_null().to_pylist()
    return "".join(texts).isascii()


def _without_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(column, FORMULA.pattern, r"'\1") if _is_text(column) else column
