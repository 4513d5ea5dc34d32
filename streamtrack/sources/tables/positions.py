"""Sorts the rows of a table of detections into fields of view."""

import re

import numpy as np
import pandas as pd

from streamtrack.columns import Array, Ints
from streamtrack.errors import StreamtrackError
from streamtrack.frames import MAX_POSITIONS
from streamtrack.sources.tables.groups import are_concurrent, count_groups, group_numbers
from streamtrack.sources.tables.other_columns import Cells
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


def positions_of(sheet: Sheet, cells: Cells, further: pd.DataFrame) -> tuple[list[str], Ints]:
    """Return the names of a table's positions, and the position of each row as an index into those.

    `further` are the columns that have no other role. A column is used only if it tells apart rows that the others
    do not.
    """
    moments = cells.moment
    words = {column: match[1] for column in sheet.names if (match := COLUMN.fullmatch(column))}
    ordered = sorted(words, key=lambda column: WORDS.index(words[column]))
    values = {column: _names_in(sheet, column) for column in ordered}
    used = [column for column in ALWAYS_NAMED if column in words][:1]
    position = group_numbers(np.zeros(len(sheet)), *(values[column] for column in used))
    places_first = sorted(ordered, key=lambda column: words[column] in SAMPLES + MOVIES)
    for column in places_first:
        split = group_numbers(position, values[column])
        if split.max() == position.max():
            continue
        if words[column] in GRID and not _is_plate_coordinate(values[column]):
            continue
        # A treatment may begin in the middle of a movie, and each frame may have a file of its own.
        if words[column] in SAMPLES + MOVIES:
            if not are_concurrent(position, split, moments, cells.are_times):
                continue
            _require_movies(sheet, column, split, moments)
        used.append(column)
        position = split
    name_of = {sheet.heading(column): column for column in sheet.names if column not in words}
    for heading, split in cells.field_columns(further.filter(list(name_of)), position):
        column = name_of[heading]
        values[column] = _names_in(sheet, column)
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
    name_parts = [values[column] for column in values if column in used]
    _, first_rows = np.unique(position, return_index=True)
    names = ["_".join(part[row] for part in name_parts if part[row]) for row in first_rows]
    return names, position


def _names_in(sheet: Sheet, column: str) -> Array:
    """Programs that save whole numbers as 1.0 mean 1."""
    codes, distinct = pd.factorize(sheet.text(column))
    return np.array([re.sub(r"^(\d+)[.,]0+$", r"\1", name) for name in distinct], object)[codes]


def _is_plate_coordinate(values: Array) -> bool:
    """Whether these are the rows or columns of wells, and not of pixels."""
    distinct = pd.unique(values)
    return all(name.isalpha() or (name.isdecimal() and int(name) <= MOST_IN_GRID) for name in distinct)


def _require_movies(sheet: Sheet, column: str, split: Ints, moments: Array) -> None:
    if count_groups(split, moments) == count_groups(split) and count_groups(moments) > 1:
        raise StreamtrackError(
            f"In {sheet.file}, rows of one frame differ in {column}, which does not say what movie they are of. "
            f"Add a column position that does, or remove {column}."
        )
