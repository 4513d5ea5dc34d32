"""Reads a file that says what was done to each well: a list, or grids that are laid out as the plate."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from streamtrack.analysis.wells import ROWS, wells_in
from streamtrack.errors import StreamtrackError
from streamtrack.sources.tables.spreadsheet import SAVE_AS_UTF_8, UNDECODED, Sheet

PLACE_COLUMN = re.compile(r"(?:metadata_)?(position|well|plate|row|col)(?:umn|s|_?(?:id|name|position))?")
"""The name of a column that says where a line applies. Its group is the column's role."""
WHOLE_NUMBER = re.compile(r"(\d+)(?:[.,]0+)?")
NEEDS = "a column position or well and at least one other, or the numbers of a plate's columns"
UNNAMED_GRID = "condition"


@dataclass(frozen=True)
class Entry:
    """What the file says of one position or well. A place that it does not name is empty."""

    position: str
    well: str
    plate: str
    values: dict[str, str]


def read_entries(file: Path) -> list[Entry]:
    """An entry for each line of a list, or for each well of a layout that is filled in."""
    if not file.is_file():
        raise StreamtrackError(f"{file} does not exist. Give the conditions as a CSV file.")
    sheet = Sheet(file, _is_header, NEEDS, holds_names=lambda column: True, separators=";\t|,")
    if UNDECODED in "".join(sheet.names):
        raise StreamtrackError(f"The header of {file} is not UTF-8. {SAVE_AS_UTF_8}")
    return _read_grids(sheet) if _corner_of(sheet.names) is not None else _read_list(sheet)


def _is_header(names: list[str]) -> bool:
    roles = _place_columns(names).keys()
    has_place = bool(roles & {"position", "well"}) or {"row", "col"} <= roles
    named_count = len([name for name in names if name])
    return _corner_of(names) is not None or (has_place and named_count > 1)


def _place_columns(names: list[str]) -> dict[str, str]:
    """The first column of each role, among those that say where a line applies."""
    columns: dict[str, str] = {}
    for name in names:
        match = PLACE_COLUMN.fullmatch(name)
        if match:
            columns.setdefault(match[1], name)
    return columns


def _read_list(sheet: Sheet) -> list[Entry]:
    place_columns = _place_columns(sheet.names)
    places = {role: sheet.text(name) for role, name in place_columns.items()}
    condition_names = [name for name in sheet.names if name and name not in place_columns.values()]
    conditions = {sheet.heading(name): sheet.text(name) for name in condition_names}
    entries = []
    for line in range(len(sheet)):
        place = {role: column[line] for role, column in places.items()}
        values = {name: column[line] for name, column in conditions.items()}
        position = place.get("position", "")
        well = place.get("well") or _well_name(place.get("row", ""), place.get("col", ""))
        if position or well:
            entries += [Entry(position, name, place.get("plate", ""), values) for name in wells_in(well) or [well]]
        elif any(values.values()):
            sheet.refuse(line, "names no position or well. Fill it in, or remove the line.")
    return entries


def _well_name(row: str, column: str) -> str:
    """The well in this row and column. Some plate readers number the rows."""
    row_number = _whole_number(row)
    if row_number is not None and 1 <= row_number <= len(ROWS):
        row = ROWS[row_number - 1]
    return f"{row}{_whole_number(column) or column}"


def _whole_number(text: str) -> int | None:
    match = WHOLE_NUMBER.fullmatch(text)
    return int(match[1]) if match else None


def _corner_of(cells: Sequence[str]) -> int | None:
    """If a line holds the numbers of a plate's columns, the index of the cell before them. Else None."""
    filled = [index for index, cell in enumerate(cells) if cell]
    if filled and (filled[0] == 0 or _whole_number(cells[filled[0]]) is None):
        filled = filled[1:]  # the grid's name
    numbers = [_whole_number(cells[index]) or 0 for index in filled]
    if len(numbers) < 2 or not numbers[0] or numbers != list(range(numbers[0], numbers[0] + len(numbers))):
        return None
    return filled[0] - 1


def _read_grids(sheet: Sheet) -> list[Entry]:
    """Read one or more grids. Each is named in its top left corner or, but for the first, in the line above it."""
    header = sheet.names
    corner = _corner_of(header) or 0
    name = next((sheet.heading(cell) for cell in header[: corner + 1] if cell), UNNAMED_GRID)
    if PLACE_COLUMN.fullmatch(name.casefold()):
        name = UNNAMED_GRID
    lines = sheet.text_rows()
    wells: dict[str, dict[str, str]] = {}
    for line, cells in enumerate(lines):
        label = next((cell for cell in cells[: corner + 1] if cell), "")
        is_above_a_grid = line + 1 < len(lines) and _is_grid_header(lines[line + 1])
        is_title = is_above_a_grid and not any(cells[corner + 1 :])
        if label.upper() in ROWS:
            for number, value in zip(header[corner + 1 :], cells[corner + 1 :], strict=True):
                if not (number and value):
                    continue
                values = wells.setdefault(_well_name(label.upper(), number), {})
                if values.setdefault(name, value) != value:
                    sheet.refuse(line, f"gives the {name} of row {label} again. Name each grid in its top left corner.")
        elif _is_grid_header(cells):
            header = cells
            name = label or name
        elif is_title:
            name = label or name
        elif any(cells):
            sheet.refuse(line, "does not begin with a row's letter. A grid's name belongs in its top left corner.")
    return [Entry("", well, "", values) for well, values in wells.items()]


def _is_grid_header(cells: Sequence[str]) -> bool:
    """A row of the plate may hold values that count up too, so it is told by its letter."""
    corner = _corner_of(cells)
    return corner is not None and not any(cell.upper() in ROWS for cell in cells[: corner + 1])
