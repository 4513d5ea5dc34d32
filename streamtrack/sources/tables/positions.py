"""Sorts the rows of a table of detections into fields of view."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from streamtrack.columns import Array, Ints
from streamtrack.errors import StreamtrackError
from streamtrack.frames import MAX_POSITIONS
from streamtrack.sources.tables.spreadsheet import Sheet

SAMPLES = ("experiment", "dataset", "replicate", "condition", "treatment", "sample")
PLATES = ("plate", "dish", "slide", "chamber")
GRID = ("row", "col", "column")
FIELDS = (
    *("position", "pos", "stage_position", "stage_pos", "stage_label", "xy_position", "xy_pos", "xy", "multipoint"),
    *("scene", "series", "site", "fov", "field_of_view", "field", "tile"),
)
MOVIES = ("movie", "video", "sequence", "file", "image")
WELLS = ("well", "well_row", "wellrow", "well_col", "wellcol", "well_column", "wellcolumn")
WORDS = (*SAMPLES, *PLATES, *WELLS, *GRID, *FIELDS, *MOVIES)
"""What columns that tell fields of view apart are called, in the order in which they make up a position's name."""
ENDINGS = r"_?(?:id|name|label|index|idx|no|nr|num)|_number|(?<=file)(?:name_.+|_?location|_?path)"
"""What may follow such a word, as in well_id, or in CellProfiler's FileName_DAPI."""
COLUMN = re.compile(rf"(?:image_)?(?:metadata_)?({'|'.join(WORDS)})(?:{ENDINGS})?[.:]?")
ALWAYS_NAMED = ("position", "well", "site", "fov")
"""The first of these that a table has is part of the name, even if it holds one value."""
MOST_IN_GRID = 48
"""A plate has no more rows or columns of wells."""


def may_name_positions(column: str) -> bool:
    """Whether a column of this name may tell fields of view apart."""
    return bool(COLUMN.fullmatch(column))


def positions_of(sheet: Sheet, moments: Array) -> tuple[list[str], Ints]:
    """Return the names of a table's positions, and the position of each row as an index into those.

    `moments` is each row's frame or time. A column is used only if it tells apart rows that the others do not.
    """
    words = {column: match[1] for column in sheet.names if (match := COLUMN.fullmatch(column))}
    ordered = sorted(words, key=lambda column: WORDS.index(words[column]))
    values = {column: _names_in(sheet, column) for column in ordered}
    used = [column for column in ALWAYS_NAMED if column in words][:1]
    position = _groups([values[column] for column in used], len(sheet))
    places_first = sorted(ordered, key=lambda column: words[column] in SAMPLES + MOVIES)
    for column in places_first:
        split = _groups([position, values[column]], len(sheet))
        if split.max() == position.max():
            continue
        if words[column] in GRID and not _is_plate_coordinate(values[column]):
            continue
        # A treatment may begin in the middle of a movie, and each frame may have a file of its own.
        if words[column] in SAMPLES + MOVIES:
            if _count([split, moments]) == _count([position, moments]):
                continue
            _require_movies(sheet, column, split, moments)
        used.append(column)
        position = split
    if position.max() >= MAX_POSITIONS:
        raise StreamtrackError(
            f"{sheet.file} names {position.max() + 1:,} positions in {', '.join(used)}, and a run holds at most "
            f"{MAX_POSITIONS:,}. If a column does not name fields of view, rename it."
        )
    for column in used:
        is_empty = values[column] == ""
        if is_empty.any() and not is_empty.all():
            sheet.refuse(int(is_empty.argmax()), f"has no {column}. Fill it in, or remove the line.")
    name_parts = [values[column] for column in ordered if column in used]
    _, first_rows = np.unique(position, return_index=True)
    names = ["_".join(part[row] for part in name_parts if part[row]) for row in first_rows]
    return names, position


def _names_in(sheet: Sheet, column: str) -> Array:
    """Programs that save whole numbers as 1.0 mean 1."""
    codes, distinct = pd.factorize(sheet.text(column))
    return np.array([re.sub(r"^(\d+)[.,]0+$", r"\1", name) for name in distinct], object)[codes]


def _groups(columns: Sequence[Array], rows: int) -> Ints:
    """Number the rows from 0, so that those which agree in all these columns share a number."""
    group = np.zeros(rows, np.int64)
    for column in columns:
        codes, distinct = pd.factorize(column)
        group = pd.factorize(group * len(distinct) + codes)[0]
    return group


def _count(columns: Sequence[Array]) -> int:
    """Return how many different rows these columns have."""
    return int(_groups(columns, len(columns[0])).max()) + 1


def _is_plate_coordinate(values: Array) -> bool:
    """Whether these are the rows or columns of wells, and not of pixels."""
    distinct = pd.unique(values)
    return all(name.isalpha() or (name.isdecimal() and int(name) <= MOST_IN_GRID) for name in distinct)


def _require_movies(sheet: Sheet, column: str, split: Ints, moments: Array) -> None:
    if _count([split, moments]) == _count([split]) and _count([moments]) > 1:
        raise StreamtrackError(
            f"In {sheet.file}, rows of one frame differ in {column}, which does not say what movie they are of. "
            f"Add a column position that does, or remove {column}."
        )
