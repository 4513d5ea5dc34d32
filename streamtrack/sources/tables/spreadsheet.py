"""A table as spreadsheets save it: any separator, decimal commas, title rows, empty rows."""

import contextlib
import csv
import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow.parquet

from streamtrack.columns import Array, Floats
from streamtrack.errors import StreamtrackError
from streamtrack.sources.movies.source import must_open

MAX_BYTES, MAX_ROWS = 2**32, 10**8
SPARE_COLUMNS = 12
SURELY_A_DECIMAL_COMMA = r"[+-]?(0?,\d+|\d{2,},\d+|[\d.]+,(\d{1,2}|\d{4,})|[\d.]+\.\d{3},\d+|\d,\d+[eE].*)"
SUMMARY = r"(?i)(grand )?(total|sum|mean|average|count):?"
"""Begins a row that a spreadsheet puts under the data."""
UNDECODED = "\ufffd"
"""Stands for any byte that is not UTF-8, so names that hold it cannot be told apart."""
SAVE_AS_UTF_8 = "Save the table as CSV in UTF-8."
TOO_MANY = "has more values than the header. Use decimal points, or semicolons."


class Sheet:
    """Column names are in lower case. Rows are known by their line in the file."""

    def __init__(
        self,
        file: Path,
        is_header: Callable[[list[str]], bool],
        needs: str,
        bare: Sequence[str] = (),
        holds_names: Callable[[str], bool] = lambda column: column in ("image", "position", "well"),
        separators: str = ";\t|, ",
    ) -> None:
        """A file without a header is taken to have the columns `bare`, if it has that many.

        `holds_names` picks the columns that stay text even if they look like numbers, so that 01 is not 1.
        """
        self.file = file
        self.has_header = True
        self._holds_names = holds_names
        self._separators = separators
        self._headings: dict[str, str] = {}
        if file.stat().st_size > MAX_BYTES:
            raise StreamtrackError(f"{file} is over {MAX_BYTES >> 30} GB. Split it by position.")
        with file.open("rb") as start:
            parquet = start.read(4) == b"PAR1"
        self.names, self._cells = self._read_parquet() if parquet else self._read_text(is_header, bare)
        if self.has_header and not is_header(self.names):
            raise StreamtrackError(f"{file} needs a header with {needs}, as CSV in UTF-8.")

    def __len__(self) -> int:
        return len(self._cells)

    def text(self, name: str) -> Array:
        """A column's cells without the spaces around them. An empty one is ""."""
        return self._text(self._column(name))

    def text_rows(self) -> list[list[str]]:
        """Each row's cells as text, also those of columns without a name."""
        return [list(row) for row in zip(*(self._text(column) for _, column in self._cells.items()), strict=True)]

    def heading(self, name: str) -> str:
        """A column's name as the file spells it."""
        return self._headings.get(name, name)

    def is_numeric(self, name: str) -> bool:
        """Whether a column holds plain numbers only."""
        return pd.api.types.is_numeric_dtype(self._column(name))

    def varies(self, name: str) -> bool:
        """Whether a column holds more than one value."""
        return self._column(name).nunique() > 1

    def numbers(self, name: str) -> Floats:
        """NaN where a cell is empty."""
        column = self._column(name)
        if not self.is_numeric(name):
            text = column.astype("string").str.replace(r"[\s'’]|^(?i:nan?|n/a|#n/a|null)$", "", regex=True).fillna("")
            text = self._with_decimal_points(text.str.replace("−", "-"))
            column = pd.to_numeric(text.mask(text == ""), errors="coerce")
            if (bad := column.isna() & (text != "")).any():
                row = int(bad.argmax())
                self.refuse(row, f"holds {self.text(name)[row]!r} where a number should be. Correct it.")
        values = column.to_numpy(float, na_value=np.nan)
        if np.isinf(values).any():
            self.refuse(int(np.isinf(values).argmax()), f"holds no finite number in {name}. Correct it.")
        return values

    def values(self, name: str, as_text: bool = False) -> "pd.Series[Any]":
        """The first column of this name as numbers if it holds nothing else, or as text. Nothing in it is refused."""
        column = self._cells[self.names.index(name)].reset_index(drop=True)
        if pd.api.types.is_numeric_dtype(column):
            return column.astype(float)
        if not as_text and not pd.api.types.is_datetime64_any_dtype(column):
            with contextlib.suppress(StreamtrackError):
                return pd.Series(self.numbers(name))
        return column.astype("string").str.strip()

    def drop(self, rows: Array | slice) -> None:
        self._cells = self._cells.drop(self._cells.index[rows])

    def refuse(self, row: int, problem: str) -> NoReturn:
        raise StreamtrackError(f"Line {self._cells.index[row]} of {self.file} {problem}")

    def _text(self, column: "pd.Series[Any]") -> Array:
        text = column.astype("string").fillna("").str.strip()
        if (undecoded := text.str.contains(UNDECODED, regex=False)).any():
            row = int(undecoded.argmax())
            self.refuse(row, f"holds {text.iloc[row]!r}, which is not UTF-8. {SAVE_AS_UTF_8}")
        return np.asarray(text, object)

    def _column(self, name: str) -> "pd.Series[Any]":
        if self.names.count(name) > 1:
            raise StreamtrackError(f"{self.file} has the column {name} twice. Keep it once.")
        return self._cells[self.names.index(name)]

    def _with_decimal_points(self, text: "pd.Series[str]") -> "pd.Series[str]":
        if not text.str.contains(",").any():
            return text
        words = (
            self._cells[k].head(5000).astype("string").str.strip() for k in self._cells.select_dtypes(exclude="number")
        )
        if any(own.str.fullmatch(SURELY_A_DECIMAL_COMMA).any() for own in words):
            grouped = text.str.fullmatch(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?")
            return text.mask(grouped, text.str.replace(".", "")).str.replace(",", ".")
        if not text.str.contains(".", regex=False).any() and (doubtful := text.str.fullmatch(r"[+-]?\d,\d{3}")).any():
            row = int(doubtful.argmax())
            self.refuse(row, f"holds {text.iloc[row]}, which may be a thousand or a fraction. Use a decimal point.")
        return text.mask(text.str.fullmatch(r"[+-]?\d{1,3}(,\d{3})+(\.\d*)?"), text.str.replace(",", ""))

    def _read_parquet(self) -> tuple[list[str], pd.DataFrame]:
        with must_open(self.file):
            if (rows := pyarrow.parquet.read_metadata(self.file).num_rows) > MAX_ROWS:
                raise StreamtrackError(f"{self.file} has {rows:,} rows, over {MAX_ROWS:,}. Split it by position.")
            cells = pd.read_parquet(self.file)
        cells = cells.reset_index(drop=not any(cells.index.names))
        names = [_plain(str(name)) for name in cells]
        self._headings = dict(zip(names, map(str, cells), strict=True))
        return names, cells.set_axis(range(len(names)), axis=1).set_axis(range(1, len(cells) + 1))

    def _read_text(self, is_header: Callable[[list[str]], bool], bare: Sequence[str]) -> tuple[list[str], pd.DataFrame]:
        with self.file.open(encoding="utf-8-sig", errors="replace") as file:
            lines = [line.replace("\0", "?") for line in itertools.islice(iter(lambda: file.readline(50_000), ""), 50)]
        tries = [
            (number, separator, [_plain(cell) for cell in _split(line, separator)])
            for number, line in enumerate(lines, 1)
            for separator in self._separators
        ]
        skipped, separator, names = next((one for one in tries if is_header(one[2])), (0, "", []))
        if names:
            self._headings = {_plain(cell): _trimmed(cell) for cell in _split(lines[skipped - 1], separator)}
        else:
            numeric = (one for one in tries if bare and _mostly_numbers(one[2], len(bare)))
            skipped, separator, names = next(numeric, (0, "", []))
            # A line of names above the numbers is a header, whatever it lacks.
            if not names or any(
                sum(map(bool, one[2])) >= len(bare) for one in tries if one[0] < skipped and one[1] == separator
            ):
                return [], pd.DataFrame()
            self.has_header, skipped, names = False, skipped - 1, [*bare, *[""] * (len(names) - len(bare))]
        try:
            cells = pd.read_csv(
                self.file,
                sep=separator,
                skiprows=skipped,
                names=range(len(names) + SPARE_COLUMNS),
                dtype={k: "string" for k, name in enumerate(names) if self._holds_names(name)},
                encoding="utf-8-sig",
                encoding_errors="replace",
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
            )
        except pd.errors.ParserError as error:
            raise StreamtrackError(f"Cannot read {self.file}: {error}. Check its quotes and separators.") from error
        self._cells = cells = cells.set_axis(range(skipped + 1, skipped + 1 + len(cells)))
        if (extra := cells.iloc[:, len(names) :].notna().any(axis=1)).any():
            self.refuse(int(extra.argmax()), TOO_MANY)
        cells = cells.iloc[:, : len(names)].dropna(how="all")
        # Files that were joined end to end repeat their header, which leaves no column of plain numbers.
        if self.has_header and cells.dropna(axis=1, how="all").select_dtypes("number").columns.empty:
            repeats = cells
            for k, name in enumerate(names):
                repeats = repeats[repeats[k].astype("string").fillna("").map(_plain) == name]
            cells = cells.drop(repeats.index)
        while len(cells) and re.fullmatch(SUMMARY, str(cells.iloc[-1].dropna().iloc[0]).strip()):
            cells = cells[:-1]
        return names, cells


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _trimmed(name: str) -> str:
    return name.strip().strip('\ufeff#"').strip()


def _plain(name: str) -> str:
    return name.strip() if _is_number(name) else re.sub(r"[\s_-]+", "_", _trimmed(name).casefold())


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"\s*[+-]?\d+([.,]\d*)?([eE][+-]?\d+)?\s*", text))


def _mostly_numbers(cells: list[str], fewest: int) -> bool:
    """One faulty value still makes a row of data, so that the fault is reported with its line."""
    return len(cells) >= fewest and sum(map(_is_number, cells[:fewest])) >= fewest - 1
