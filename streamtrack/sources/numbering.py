"""Frame numbers from the names of one series of files."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from math import gcd

from streamtrack.sources.names import DIGITS

YEAR_S = 365 * 86_400
UNEVEN = "The numbers in the file names are unevenly spaced, so they only set the order of the frames."


class TwoSeries(Exception):
    """Its arguments are two names that cannot both be frames of one movie."""


@dataclass(frozen=True)
class Numbering:
    frame: dict[str, int]
    """In order. The first name is frame 0, and a number that is left out is a missing frame."""
    time_s: dict[str, float]
    """Where the names count in seconds, minutes, hours or days, or give the date."""
    uneven: bool
    counted: bool
    """It starts 0, 1 or 1, 2, so names that are still to come cannot change it."""
    first: int | None
    """Frame 0's own number, if the names count in steps of 1."""


def number(names: Collection[str]) -> Numbering:
    """The names are plain, and differ only in their numbers."""
    numbered = sorted((tuple(map(int, DIGITS.findall(name))), name) for name in names)
    fields = list(zip(*(numbers for numbers, _ in numbered), strict=True))
    varying = [field for field in fields if len(set(field)) > 1]
    for (before, one), (after, other) in pairwise(numbered):
        # A number that stands still or falls back while another moves is a channel, plane or position.
        if sum(a < b for a, b in zip(before, after, strict=True)) < max(1, len(varying)):
            raise TwoSeries(one, other)
    clocks = [[n // 100 * 60 + n % 100 for n in field] for field in varying if all(n % 100 < 60 for n in field)]
    indices = min(map(_steps, [*varying, *clocks]), key=lambda steps: steps[-1], default=[0])
    if uneven := 2 * sum(b - a == 1 for a, b in pairwise(indices)) < len(indices) - 1:
        indices = list(range(len(numbered)))
    ordered = [name for _, name in numbered]
    timed = [k for k, unit in enumerate(re.findall(r"\d+(ms)?", ordered[0])) if unit and fields[k] in varying]
    times = {name: n / 1000 for name, n in zip(ordered, fields[timed[0]], strict=True)} if timed else {}
    if times and times[ordered[0]] > YEAR_S:  # dates
        times = {name: time_s - times[ordered[0]] for name, time_s in times.items()}
    counted = any(field[:2] in ((0, 1), (1, 2)) for field in varying)
    first = next((field[0] for field in varying if field[-1] - field[0] == indices[-1]), None)
    return Numbering(dict(zip(ordered, indices, strict=True)), times, uneven and not times, counted, first)


def _steps(numbers: Collection[int]) -> list[int]:
    """Files 0, 5, 10 are consecutive frames."""
    first = min(numbers)
    step = gcd(*(number - first for number in numbers))
    return [(number - first) // step for number in numbers]
