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
    found = ALONE.fullmatch(text.strip().upper())
    if not found or not 1 <= int(found[2]) <= MOST_COLUMNS:
        return None
    return Well(ROWS.index(found[1]), int(found[2]) - 1, found[1] + found[2])


def well_of_position(name: str) -> Well | None:
    """The well in a name such as B03, B/3/fov0, B3-Site_1 or plate2_B03_s1."""
    # P also stands for a plate or a position, so any other letter goes first.
    for found in sorted(IN_A_NAME.finditer(name), key=lambda found: found[1] == "P"):
        if well := parse_well(found[0]):
            return well._replace(plate=name[: found.start()].strip("/_- "))
    return None
