"""Reads what was done to each well, from a list or from a plate's layout, and gives each position its conditions."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from streamtrack.analysis.wells import ROWS, Well, parse_well, well_of_position
from streamtrack.errors import StreamtrackError
from streamtrack.runs.reader import some_of
from streamtrack.sources.tables.spreadsheet import SAVE_AS_UTF_8, UNDECODED, Sheet

KEY = re.compile(r"(?:metadata_)?(position|well|plate|row|col)(?:umn|s|_?(?:id|name|position))?")
NEEDS = "a column position or well and at least one other, or the numbers of a plate's columns"
NUMBER = r"[+-]?(0|[1-9]\d{0,14}|\d+[.,]\d+)([eE][+-]?\d+)?"
GROUPED_OR_DECIMAL = r"[1-9]\d{0,2},\d{3}"
NO_VALUE = ("", "na", "n/a", "#n/a", "nan")


@dataclass(frozen=True)
class _Entry:
    """What the file says of one position or well."""

    position: str
    well: str
    plate: str
    values: dict[str, str]


def conditions_of(positions: Sequence[str], file: Path | None) -> tuple[pd.DataFrame, list[str]]:
    """A table with each `position`, its `well` and the file's columns, and the positions that the file does not list.

    A position whose name holds no well counts as a well of its own, unless the file gives it one.
    """
    wells = [well_of_position(position) for position in positions]
    has_several_plates = len({well.plate for well in wells if well}) > 1
    entries = _read(file) if file else []
    by_place: dict[object, list[_Entry]] = {}
    for entry in entries:
        for place in _places(entry):
            by_place.setdefault(place, []).append(entry)

    rows = []
    unlisted = []
    for position, well in zip(positions, wells, strict=True):
        row = {"position": position, "well": position}
        if well:
            row["well"] = f"{well.plate} {well.name}".strip() if has_several_plates else well.name
        listed = by_place.get(_plain(position)) or by_place.get(well[:2] if well else None, [])
        if listed:
            entry = _only_entry(listed, position, well, file)
            row |= entry.values
            if entry.position and entry.well:
                row["well"] = f"{entry.plate} {entry.well}".strip()
        elif file:
            unlisted.append(position)
        rows.append(row)
    if positions and len(unlisted) == len(positions):
        named = some_of(entry.position or entry.well for entry in entries) or "nothing"
        raise StreamtrackError(
            f"{file} names none of the positions. It names {named}. The run has {some_of(positions)}."
        )

    names = list(dict.fromkeys(name for entry in entries for name in entry.values))
    table = pd.DataFrame(rows, columns=["position", "well", *names])
    for name in names:
        table[name] = _typed(_one_spelling(table[name], file))
    return table, unlisted


def _read(file: Path) -> list[_Entry]:
    if not file.is_file():
        raise StreamtrackError(f"{file} does not exist. Give the conditions as a CSV file.")
    sheet = Sheet(file, _is_header, NEEDS, holds_names=lambda column: True, separators=";\t|,")
    if UNDECODED in "".join(sheet.names):
        raise StreamtrackError(f"The header of {file} is not UTF-8. {SAVE_AS_UTF_8}")
    return _read_layout(sheet) if _is_layout(sheet.names) else _read_list(sheet)


def _is_header(names: list[str]) -> bool:
    keys = _key_columns(names).keys()
    has_key = bool(keys & {"position", "well"}) or {"row", "col"} <= keys
    return _is_layout(names) or (has_key and sum(map(bool, names)) > 1)


def _is_layout(names: Sequence[str]) -> bool:
    """Whether a row is a corner and then the numbers of a plate's columns."""
    numbers = [int(name) if name.isdecimal() else -1 for name in names[1:] if name]
    return len(numbers) > 1 and numbers[0] > 0 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def _key_columns(names: list[str]) -> dict[str, str]:
    """The columns that say where a row applies, by their role."""
    return {found[1]: name for name in reversed(names) if (found := KEY.fullmatch(name))}


def _read_list(sheet: Sheet) -> list[_Entry]:
    keys = _key_columns(sheet.names)
    places = {role: sheet.text(name) for role, name in keys.items()}
    columns = {sheet.heading(name): sheet.text(name) for name in sheet.names if name and name not in keys.values()}
    entries = []
    for k in range(len(sheet)):
        place = {role: column[k] for role, column in places.items()}
        values = {name: column[k] for name, column in columns.items()}
        position = place.get("position", "")
        well = place.get("well") or _well_name(place.get("row", ""), place.get("col", ""))
        if position or well:
            entries.append(_Entry(position, well, place.get("plate", ""), values))
        elif any(values.values()):
            sheet.refuse(k, "names no position or well. Fill it in, or remove the line.")
    return entries


def _well_name(row: str, column: str) -> str:
    """Some plate readers number the rows."""
    is_numbered = row.isdecimal() and 1 <= int(row) <= len(ROWS)
    return (ROWS[int(row) - 1] if is_numbered else row) + column


def _read_layout(sheet: Sheet) -> list[_Entry]:
    """One or more grids, each with the name of what it gives in its top left corner."""
    corner = sheet.names[0]
    name = sheet.heading(corner) if corner and not KEY.fullmatch(corner) else "condition"
    numbers = sheet.names[1:]
    wells: dict[str, dict[str, str]] = {}
    for k, (first, *cells) in enumerate(sheet.text_rows()):
        if first.upper() in ROWS:
            for number, value in zip(numbers, cells, strict=True):
                if not (number and value):
                    continue
                values = wells.setdefault(f"{first.upper()}{int(number)}", {})
                if values.setdefault(name, value) != value:
                    sheet.refuse(k, f"gives the {name} of row {first} again. Name each grid in its top left corner.")
        elif first and _is_layout([first, *cells]):
            name = first
            numbers = cells
        elif first or any(cells):
            sheet.refuse(k, "does not begin with a row's letter. A grid's name belongs in its top left corner.")
    return [_Entry("", well, "", values) for well, values in wells.items()]


def _places(entry: _Entry) -> list[object]:
    """The name under which an entry is found and, if that is a well, its row and column."""
    name = entry.position or entry.well
    well = parse_well(name)
    return [_plain(name), well[:2]] if well else [_plain(name)]


def _only_entry(entries: list[_Entry], position: str, well: Well | None, file: Path | None) -> _Entry:
    """Of the entries for one well, that of the position's plate."""
    plate = _plain(well.plate if well else "").removeprefix("plate")
    entries = [entry for entry in entries if _plain(entry.plate).removeprefix("plate") == plate] or entries
    if any(entry.values != entries[0].values for entry in entries):
        raise StreamtrackError(f"{file} gives {position} two different conditions. Keep one line for it.")
    return entries[0]


def _plain(name: str) -> str:
    """Without what spreadsheets and typists change: case, separators and leading zeros."""
    words = re.findall(r"\d+|[^\W\d_]+", re.sub(r"^(\d+)[.,]0+$", r"\1", name.casefold()))
    return " ".join(word.lstrip("0") or "0" for word in words).replace("plate ", "plate") or name


def _one_spelling(column: "pd.Series[Any]", file: Path | None) -> "pd.Series[Any]":
    """Give values that only look different the first one's spelling, so that they are one condition."""
    first_by_look: dict[str, str] = {}
    first_by_letters: dict[str, str] = {}
    spellings = {}
    for value in column.dropna().unique():
        look = " ".join(unicodedata.normalize("NFKC", value).split()).removesuffix(".")
        spellings[value] = first = first_by_look.setdefault(look, unicodedata.normalize("NFC", value))
        # Case may be a slip, as in dmso, or tell a mutant from the wild type, as in cdc28.
        if (other := first_by_letters.setdefault(look.casefold(), first)) != first:
            raise StreamtrackError(
                f"{file} has both {other!r} and {value!r} under {column.name}. "
                "Spell them alike if they are one condition, and else let them differ in more than case."
            )
    return column.map(spellings)


def _typed(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """As numbers if all values plainly are, and else as text. Either way an empty cell has no value."""
    text = column.astype("string").fillna("").str.normalize("NFKC")
    given = text[~text.str.casefold().isin(NO_VALUE)]
    if len(given) and given.str.fullmatch(NUMBER).all() and not given.str.fullmatch(GROUPED_OR_DECIMAL).any():
        return pd.to_numeric(given.str.replace(",", ".").astype(object)).reindex(column.index)
    return column.mask(text == "")
