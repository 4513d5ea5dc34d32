"""A table from a CSV file, a Parquet file or a DataFrame, whose cells are read as people type them."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow.parquet

from streamtrack.columns import Array, Floats
from streamtrack.errors import StreamtrackError
from streamtrack.sources.movies.source import must_open
from streamtrack.sources.tables.text_file import Start, find_start, plain_name, read_cells, trimmed

MAX_BYTES = 2**32
MAX_ROWS = 10**8
NOT_PART_OF_A_NUMBER = r"[\s'’]|^(?i:nan?|n/a|#n/a|null)$"
SURELY_A_DECIMAL_COMMA = r"[+-]?(0?,\d+|\d{2,},\d+|[\d.]+,(\d{1,2}|\d{4,})|[\d.]+\.\d{3},\d+|\d,\d+[eE].*)"
THOUSANDS_WITH_POINTS = r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"
THOUSANDS_WITH_COMMAS = r"[+-]?\d{1,3}(,\d{3})+(\.\d*)?"
THOUSAND_OR_FRACTION = r"[+-]?\d,\d{3}"
UNDECODED = "\ufffd"
"""Stands for any byte that is not UTF-8, so names that hold it cannot be told apart."""
SAVE_AS_UTF_8 = "Save the table as CSV in UTF-8."


class Sheet:
    """A table whose columns are known by their names in lower case, with _ for spaces."""

    def __init__(
        self,
        content: Path | pd.DataFrame,
        is_header: Callable[[list[str]], bool],
        needs: str,
        bare: Sequence[str] = (),
        holds_names: Callable[[str], bool] = lambda column: column in ("image", "position", "well"),
        separators: str = ";\t|, ",
    ) -> None:
        """Read a table whose names satisfy `is_header`. `needs` says in words which columns that takes.

        A file without a header is taken to have the columns `bare`, if it has that many. `holds_names` picks the
        columns that stay text even if they look like numbers, so that 01 is not 1.
        """
        self.file: Path | str = content if isinstance(content, Path) else "the DataFrame"
        """What messages call the table."""
        self.has_header = True
        self._row_word = "Line" if isinstance(content, Path) else "Row"
        self._row_labels: pd.Index[Any] | None = None
        self._has_semicolons = False
        """Spreadsheets separate cells by semicolons in the countries where one thousand is written as 1.000."""
        if isinstance(content, pd.DataFrame):
            self._row_labels = content.index
            headings, self._cells = _numbered(_with_plain_columns(content, holds_names))
        elif _is_parquet(content):
            headings, self._cells = _numbered(_with_plain_columns(_read_parquet(content), holds_names))
        else:
            start = find_start(content, is_header, bare, separators)
            if start is None:
                raise StreamtrackError(f"{content} needs a header with {needs}, as CSV in UTF-8.")
            self.has_header = start.has_header
            headings = start.headings
            self._cells = read_cells(content, start, holds_names)
            self._has_semicolons = start.separator == ";"
            if self._has_semicolons:
                self._keep_points_as_typed(content, start)
        self.names = list(map(plain_name, headings))
        self._headings = dict(zip(self.names, map(trimmed, headings), strict=True))
        if self.has_header and not is_header(self.names):
            raise StreamtrackError(
                f"The columns of {self.file} are {', '.join(headings[:12]) or 'none'}. It needs a header with {needs}."
            )

    def __len__(self) -> int:
        return len(self._cells)

    def text(self, name: str) -> Array:
        """Return a column's cells without the spaces around them. An empty one is ""."""
        return self._text(self._column(name))

    def text_rows(self) -> list[list[str]]:
        """Return each row's cells as text, also those of columns without a name."""
        columns = [self._text(column) for _, column in self._cells.items()]
        return [list(row) for row in zip(*columns, strict=True)]

    def heading(self, name: str) -> str:
        """Return a column's name as the table spells it."""
        return self._headings.get(name, name)

    def is_numeric(self, name: str) -> bool:
        """Whether a column holds plain numbers only."""
        return pd.api.types.is_numeric_dtype(self._column(name))

    def varies(self, name: str) -> bool:
        """Whether a column holds more than one value."""
        return self._column(name).nunique() > 1

    def numbers(self, name: str) -> Floats:
        """Return a column as numbers, with NaN where a cell is empty. Anything else in it is an error."""
        column = self._column(name) if self.is_numeric(name) else self._parsed(name)
        values = column.to_numpy(float, na_value=np.nan)
        if np.isinf(values).any():
            self.refuse(int(np.isinf(values).argmax()), f"holds no finite number in {name}. Correct it.")
        return values

    def values(self, name: str, as_text: bool = False) -> "pd.Series[Any]":
        """Return the first column of this name: as numbers if it holds nothing else, or as text. It never fails."""
        column = self._cells[self.names.index(name)].reset_index(drop=True)
        if pd.api.types.is_numeric_dtype(column):
            return column.astype(float)
        if not as_text and not pd.api.types.is_datetime64_any_dtype(column):
            with contextlib.suppress(StreamtrackError):
                return pd.Series(self.numbers(name))
        return column.astype("string").str.strip()

    def drop(self, rows: Array | slice) -> None:
        """Leave out these rows from now on."""
        self._cells = self._cells.drop(self._cells.index[rows])

    def refuse(self, row: int, problem: str) -> NoReturn:
        """Raise an error that names a row as the user knows it: by its line in the file, or its DataFrame's index."""
        line = self._cells.index[row]
        label = line if self._row_labels is None else self._row_labels[line - 1]
        raise StreamtrackError(f"{self._row_word} {label} of {self.file} {problem}")

    def _keep_points_as_typed(self, file: Path, start: Start) -> None:
        """Read those columns again as text in which 1.310 may have been mistaken for 1.31."""
        floats = self._cells.select_dtypes("float")
        doubtful = floats.columns[floats.abs().max() < 1000]
        if doubtful.empty:
            return
        as_typed = read_cells(file, start, holds_names=lambda column: True)
        for number in doubtful:
            if _may_group_thousands(as_typed[number].fillna("").str.strip()):
                self._cells[number] = as_typed[number]

    def _column(self, name: str) -> "pd.Series[Any]":
        if self.names.count(name) > 1:
            raise StreamtrackError(f"{self.file} has the column {name} twice. Keep it once.")
        return self._cells[self.names.index(name)]

    def _text(self, column: "pd.Series[Any]") -> Array:
        text = column.astype("string").fillna("").str.strip()
        is_undecoded = text.str.contains(UNDECODED, regex=False)
        if is_undecoded.any():
            row = int(is_undecoded.argmax())
            self.refuse(row, f"holds {text.iloc[row]!r}, which is not UTF-8. {SAVE_AS_UTF_8}")
        return np.asarray(text, object)

    def _parsed(self, name: str) -> "pd.Series[Any]":
        text = self._column(name).astype("string").str.replace(NOT_PART_OF_A_NUMBER, "", regex=True).fillna("")
        text = self._with_decimal_points(text.str.replace("−", "-"))
        numbers = pd.to_numeric(text.mask(text == ""), errors="coerce")
        is_no_number = numbers.isna() & (text != "")
        if is_no_number.any():
            row = int(is_no_number.argmax())
            self.refuse(row, f"holds {self.text(name)[row]!r} where a number should be. Correct it.")
        return numbers

    def _with_decimal_points(self, text: "pd.Series[str]") -> "pd.Series[str]":
        """A comma is a decimal mark or stands between thousands. The whole table decides which."""
        if not text.str.contains(",").any():
            return self._without_thousands_points(text)
        if self._has_decimal_commas():
            has_thousands = text.str.fullmatch(THOUSANDS_WITH_POINTS)
            return text.mask(has_thousands, text.str.replace(".", "")).str.replace(",", ".")
        is_ambiguous = text.str.fullmatch(THOUSAND_OR_FRACTION)
        if is_ambiguous.any() and not text.str.contains(".", regex=False).any():
            row = int(is_ambiguous.argmax())
            self.refuse(row, f"holds {text.iloc[row]}, which may be a thousand or a fraction. Use a decimal point.")
        return text.mask(text.str.fullmatch(THOUSANDS_WITH_COMMAS), text.str.replace(",", ""))

    def _without_thousands_points(self, text: "pd.Series[str]") -> "pd.Series[str]":
        """In a column without commas, 1.310 is a thousand if other columns have decimal commas."""
        if not (self._has_semicolons and _may_group_thousands(text)):
            return text
        if self._has_decimal_commas():
            return text.str.replace(".", "")
        if text.str.fullmatch(r"[+-]?[1-9]\d{0,2}").any():  # whole numbers stand beside them
            row = int(text.str.contains(".", regex=False).argmax())
            self.refuse(
                row,
                f"holds {text.iloc[row]}, which may be a thousand or a fraction. "
                "Save the table without points between thousands, or with commas between its cells.",
            )
        return text

    def _has_decimal_commas(self) -> bool:
        for _, column in self._cells.select_dtypes(exclude="number").items():
            if column.head(5000).astype("string").str.strip().str.fullmatch(SURELY_A_DECIMAL_COMMA).any():
                return True
        return False


def _may_group_thousands(text: "pd.Series[str]") -> bool:
    """Whether a column has points, and each of them could stand between thousands."""
    with_points = text[text.str.contains(".", regex=False)]
    return not with_points.empty and bool(with_points.str.fullmatch(THOUSANDS_WITH_POINTS).all())


def _is_parquet(file: Path) -> bool:
    if file.stat().st_size > MAX_BYTES:
        raise StreamtrackError(f"{file} is over {MAX_BYTES >> 30} GB. Split it by position.")
    with file.open("rb") as opened:
        return opened.read(4) == b"PAR1"


def _read_parquet(file: Path) -> pd.DataFrame:
    with must_open(file):
        rows = pyarrow.parquet.read_metadata(file).num_rows
        if rows > MAX_ROWS:
            raise StreamtrackError(f"{file} has {rows:,} rows, over {MAX_ROWS:,}. Split it by position.")
        return pd.read_parquet(file)


def _with_plain_columns(rows: pd.DataFrame, holds_names: Callable[[str], bool]) -> pd.DataFrame:
    """Make columns of a named index, and leave out those that hold arrays or lists, such as a cell's pixels.

    The keys that `pd.concat` gives to its parts become columns too. A tuple of names, such as ("A1", 2), becomes A1_2.
    """
    outer = [f"level_{level}" if name is None else name for level, name in enumerate(rows.index.names[:-1])]
    rows = rows.rename_axis([*outer, rows.index.names[-1]])
    levels = [name for name in rows.index.names if name is not None and name not in rows.columns]
    if levels:
        rows = rows.reset_index(levels)
    if rows.empty:
        return rows
    for name, value in rows.iloc[0].items():
        if isinstance(value, tuple) and holds_names(plain_name(str(name))):
            rows = rows.assign(**{str(name): rows[name].map(lambda parts: "_".join(map(str, parts)))})
    is_plain = [pd.api.types.is_scalar(value) for value in rows.iloc[0]]
    return rows.loc[:, is_plain]


def _numbered(rows: pd.DataFrame) -> tuple[list[str], pd.DataFrame]:
    """Return the headings, and the cells with their columns numbered from 0 and their rows from 1."""
    cells = rows.set_axis(range(rows.shape[1]), axis=1).set_axis(range(1, len(rows) + 1))
    return list(map(str, rows.columns)), cells
