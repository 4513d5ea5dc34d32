"""Gives each position of a run its well and its conditions."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from streamtrack.analysis.conditions_file import Entry, read_entries
from streamtrack.analysis.wells import Well, parse_well, well_of_position
from streamtrack.errors import StreamtrackError
from streamtrack.runs.reader import some_of

SITE_COLUMN = re.compile(r"(?i)(metadata\W?_?)?(site|field|fov)s?(\W|_|$).*")
"""The name of a column that tells the fields of view in one well apart."""
NUMBER = r"[+-]?(0|[1-9]\d{0,14}|\d+[.,]\d+)([eE][+-]?\d+)?"
THOUSANDS_WITH_POINTS = r"[1-9]\d{0,2}(\.\d{3})+"
THOUSANDS_OR_DECIMAL_COMMA = r"[1-9]\d{0,2},\d{3}"
SPACE_BETWEEN_THOUSANDS = r"(\d)[ '’](\d{3})\b"
NO_VALUE = ("", "na", "n/a", "#n/a", "nan")


def conditions_of(positions: Sequence[str], file: Path | None) -> tuple[pd.DataFrame, list[str]]:
    """A table with each `position`, its `well` and the file's columns, and the positions that the file does not list.

    A position whose name holds no well counts as a well of its own, unless the file gives it one.
    """
    wells = [well_of_position(position) for position in positions]
    has_several_plates = len({well.plate for well in wells if well}) > 1
    entries = read_entries(file) if file else []
    entries_by_place = _by_place(entries, positions)
    rows = []
    unlisted = []
    for position, well in zip(positions, wells, strict=True):
        row = {"position": position, "well": position}
        listed = entries_by_place.get(_plain(position))
        if well:
            row["well"] = f"{well.plate} {well.name}".strip() if has_several_plates else well.name
            listed = listed or entries_by_place.get((well.row, well.column))
        if listed:
            entry = _only_entry(listed, position, well, file)
            row |= entry.values
            if entry.well and _plain(entry.position) == _plain(position):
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


def _by_place(entries: list[Entry], positions: Sequence[str]) -> dict[object, list[Entry]]:
    """The entries by the plain name of their place and, where that is a well, by its row and column too.

    Beside a column of wells, `position` may number the fields in each well. It is then no name of the run's positions.
    """
    plain_positions = {_plain(position) for position in positions}
    names_positions = any(_plain(entry.position) in plain_positions for entry in entries)
    by_place: dict[object, list[Entry]] = {}
    for entry in entries:
        name = (entry.position or entry.well) if names_positions else (entry.well or entry.position)
        by_place.setdefault(_plain(name), []).append(entry)
        well = parse_well(name)
        if well:
            by_place.setdefault((well.row, well.column), []).append(entry)
    return by_place


def _only_entry(entries: list[Entry], position: str, well: Well | None, file: Path | None) -> Entry:
    """Pick a well's entry for the position's plate. Lines for each of the well's sites count as one."""
    plate = _plain_plate(well.plate if well else "")
    entries = [entry for entry in entries if _plain_plate(entry.plate) == plate] or entries
    first = entries[0]
    values = {}
    for name, value in first.values.items():
        if all(entry.values.get(name) == value for entry in entries):
            values[name] = value
        elif not SITE_COLUMN.fullmatch(name):
            raise StreamtrackError(f"{file} gives {position} two different conditions. Keep one line for it.")
    return Entry(first.position, first.well, first.plate, values)


def _plain(name: str) -> str:
    """A name without what spreadsheets and typists change: case, separators and leading zeros."""
    without_decimals = re.sub(r"^(\d+)[.,]0+$", r"\1", name.casefold())
    words = [word.lstrip("0") or "0" for word in re.findall(r"\d+|[^\W\d_]+", without_decimals)]
    return " ".join(words) or name


def _plain_plate(name: str) -> str:
    return _plain(name).removeprefix("plate").strip()


def _one_spelling(column: "pd.Series[Any]", file: Path | None) -> "pd.Series[Any]":
    """Give values that only look different the first one's spelling, so that they are one condition."""
    first_by_look: dict[str, str] = {}
    first_by_letters: dict[str, str] = {}
    spellings = {}
    for value in column.dropna().unique():
        look = " ".join(unicodedata.normalize("NFKC", value).split()).removesuffix(".")
        spelling = first_by_look.setdefault(look, " ".join(unicodedata.normalize("NFC", value).split()))
        # Case may be a slip, as in dmso, or tell a mutant from the wild type, as in cdc28.
        first_spelling = first_by_letters.setdefault(look.casefold(), spelling)
        if first_spelling != spelling:
            raise StreamtrackError(
                f"{file} has both {first_spelling!r} and {value!r} under {column.name}. "
                "Spell them alike if they are one condition, and else let them differ in more than case."
            )
        spellings[value] = spelling
    return column.map(spellings)


def _typed(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """The column as numbers if all its values plainly are, and else as text. Either way an empty cell has no value."""
    text = column.astype("string").fillna("").str.normalize("NFKC")
    given = text[~text.str.casefold().isin(NO_VALUE)].str.replace(SPACE_BETWEEN_THOUSANDS, r"\1\2", regex=True)
    is_unclear = given.str.fullmatch(THOUSANDS_OR_DECIMAL_COMMA)
    has_decimal_commas = (given.str.contains(",") & ~is_unclear).any()
    if has_decimal_commas:
        given = given.mask(given.str.fullmatch(THOUSANDS_WITH_POINTS), given.str.replace(".", ""))
    if len(given) and given.str.fullmatch(NUMBER).all() and (has_decimal_commas or not is_unclear.any()):
        return pd.to_numeric(given.str.replace(",", ".").astype(object)).reindex(column.index)
    return column.mask(text == "")
