"""Finds the well of a plate in the name of a position."""

import re
from string import ascii_uppercase
from typing import NamedTuple

ROWS = [*ascii_uppercase, *(f"A{letter}" for letter in "ABCDEF")]
"""The rows of the largest plate, which has 1,536 wells."""
MOST_COLUMNS = 48
ALONE = re.compile(r"(A[A-F]|[A-Z])[/_ :-]?(\d{1,3})")
IN_A_NAME = re.compile(r"(?:(?<![A-Za-z\d])|(?<=[Ww]ell))([A-P]|^[a-h])[/_ -]?(\d{1,2})(?=$|[^A-Za-z\d]|[fs]\d)")


class Well(NamedTuple):
    """A well, with its row and column counted from 0."""

    row: int
    column: int
    name: str
    plate: str = ""
    """What comes before the well in the position's name."""


def parse_well(text: str) -> Well | None:
    """The well that this text names and nothing else, such as B3, b03 or B/3."""
    match = ALONE.fullmatch(text.strip().upper())
    if not match:
        return None
    row, column = match.groups()
    if not 1 <= int(column) <= MOST_COLUMNS:
        return None
    return Well(ROWS.index(row), int(column) - 1, row + column)


def wells_in(text: str) -> list[str]:
    """The names of the wells in a list or a block, such as "B2, B4", "B2-B7" or "B2:C7". Other text has none."""
    names = []
    for part in re.split(r"[\s,;]+", re.sub(r"\s*[-–:]\s*", ":", text.strip())):
        corners = [parse_well(corner) for corner in part.split(":")]
        wells = [well for well in corners if well]
        if len(wells) < len(corners) or len(wells) > 2:
            return []
        if len(wells) == 1:
            names.append(part)
            continue
        first_row, last_row = sorted(well.row for well in wells)
        first_column, last_column = sorted(well.column for well in wells)
        for row in ROWS[first_row : last_row + 1]:
            names += [f"{row}{column + 1}" for column in range(first_column, last_column + 1)]
    return names


def well_of_position(name: str) -> Well | None:
    """The well in a name such as B03, B/3/fov0, B3-Site_1 or plate2_B03_s1."""
    # P also stands for a plate or a position, so any other letter goes first.
    for match in sorted(IN_A_NAME.finditer(name), key=lambda match: match[1] == "P"):
        well = parse_well(match[0])
        if well:
            return well._replace(plate=name[: match.start()].strip("/_- "))
    return None
