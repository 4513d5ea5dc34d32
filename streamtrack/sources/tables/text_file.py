"""Reads the cells of a CSV file as spreadsheets save it: with any separator, title rows, empty rows and totals."""

import csv
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from streamtrack.errors import StreamtrackError

LINES_SEARCHED = 50
LONGEST_LINE = 50_000
SPARE_COLUMNS = 12
"""So many more columns are read than the header names, in order to tell the user of a row that is too long."""
SUMMARY = r"(?i)(grand )?(total|sum|mean|average|count):?"
"""Begins a row that a spreadsheet puts under the data."""


@dataclass(frozen=True)
class Start:
    """Where a file's table begins, and what its columns are."""

    lines_before: int
    """How many lines come before the first row of data."""
    separator: str
    headings: list[str]
    has_header: bool

    @property
    def names(self) -> list[str]:
        """The headings as `plain_name` gives them."""
        return list(map(plain_name, self.headings))


@dataclass(frozen=True)
class _SplitLine:
    number: int
    separator: str
    cells: list[str]


def find_start(
    file: Path, is_header: Callable[[list[str]], bool], bare: Sequence[str], separators: str
) -> Start | None:
    """Find the header, or else a first row of numbers that fits the columns `bare`. None if there is neither."""
    with file.open(encoding="utf-8-sig", errors="replace") as opened:
        lines = list(itertools.islice(iter(lambda: opened.readline(LONGEST_LINE), ""), LINES_SEARCHED))
    splits = [
        _SplitLine(number, separator, _split(line, separator))
        for number, line in enumerate(lines, 1)
        for separator in separators
    ]
    for line in splits:
        if is_header(list(map(plain_name, line.cells))):
            return Start(line.number, line.separator, line.cells, has_header=True)
    first_row = next((line for line in splits if bare and _is_mostly_numbers(line.cells, len(bare))), None)
    if first_row is None:
        return None
    above = [line for line in splits if line.number < first_row.number and line.separator == first_row.separator]
    if any(sum(map(bool, line.cells)) >= len(bare) for line in above):  # that is a header, whatever it lacks
        return None
    unnamed = [""] * (len(first_row.cells) - len(bare))
    return Start(first_row.number - 1, first_row.separator, [*bare, *unnamed], has_header=False)


def read_cells(file: Path, start: Start, holds_names: Callable[[str], bool]) -> pd.DataFrame:
    """Return the rows of data. The columns are numbered from 0, and the rows by their line in the file."""
    names = start.names
    try:
        cells = pd.read_csv(
            file,
            sep=start.separator,
            skiprows=start.lines_before,
            names=range(len(names) + SPARE_COLUMNS),
            dtype={number: "string" for number, name in enumerate(names) if holds_names(name)},
            encoding="utf-8-sig",
            encoding_errors="replace",
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise StreamtrackError(f"Cannot read {file}: {error}. Check its quotes and separators.") from error
    first_line = start.lines_before + 1
    cells = cells.set_axis(range(first_line, first_line + len(cells)))
    is_too_long = cells.iloc[:, len(names) :].notna().any(axis=1)
    if is_too_long.any():
        raise StreamtrackError(
            f"Line {is_too_long.idxmax()} of {file} has more values than the header. Use decimal points, or semicolons."
        )
    cells = cells.iloc[:, : len(names)].dropna(how="all")
    if start.has_header:
        cells = _without_repeated_headers(cells, names)
    while len(cells) and re.fullmatch(SUMMARY, str(cells.iloc[-1].dropna().iloc[0]).strip()):
        cells = cells[:-1]
    return cells


def trimmed(heading: str) -> str:
    """Return a heading without the spaces, quotes and marks around it."""
    return heading.strip().strip('\ufeff#"').strip()


def plain_name(heading: str) -> str:
    """Return a heading in lower case, with _ for spaces and hyphens."""
    if _is_number(heading):
        return heading.strip()
    return re.sub(r"[\s_-]+", "_", trimmed(heading).casefold())


def _without_repeated_headers(cells: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Files that were joined end to end repeat their header, which leaves no column of plain numbers."""
    if not cells.dropna(axis=1, how="all").select_dtypes("number").columns.empty:
        return cells
    repeats = cells
    for number, name in enumerate(names):
        repeats = repeats[repeats[number].astype("string").fillna("").map(plain_name) == name]
    return cells.drop(repeats.index)


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.replace("\0", "?")], delimiter=separator, skipinitialspace=True), [])


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"\s*[+-]?\d+([.,]\d*)?([eE][+-]?\d+)?\s*", text))


def _is_mostly_numbers(cells: list[str], fewest: int) -> bool:
    """One faulty value still makes a row of data, so that the fault is reported with its line."""
    if len(cells) < fewest:
        return False
    numbers = [cell for cell in cells[:fewest] if _is_number(plain_name(cell))]
    return len(numbers) >= fewest - 1
