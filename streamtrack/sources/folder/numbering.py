"""Frame numbers from the names of one series of files."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import gcd
from pathlib import Path

from streamtrack.sources.folder.names import DIGITS

YEAR_S = 365 * 86_400
UNEVEN = "The numbers in the file names are unevenly spaced, so they only set the order of the frames."


class TwoSeries(Exception):
    """Two names cannot both be frames of one movie. They are the exception's arguments."""


@dataclass(frozen=True)
class Numbering:
    """Which frame each name stands for, and at what time it was taken."""

    frame: dict[str, int]
    """In order. The first name is frame 0, and a number that is left out is a missing frame."""
    time_s: dict[str, float]
    """Where the names count in seconds, minutes, hours or days, or give the date."""
    uneven: bool
    """The numbers are so unevenly spaced that they only set the order."""
    counted: bool
    """Whether the numbering starts 0, 1 or 1, 2, so names that are still to come cannot change it."""
    first: int | None
    """Frame 0's own number, if the names count in steps of 1."""
    by_time: bool
    """The names hold a time and no counter. The frames are then consecutive, however far apart they are in time."""
    by_clock: bool
    """The counter goes on from 59 to 100, as a clock does."""


def number(names: Collection[str]) -> Numbering:
    """Number names that are plain, as `names.plain` makes them, and that differ only in their numbers."""
    numbered = sorted((tuple(map(int, DIGITS.findall(name))), name) for name in names)
    ordered = [name for _, name in numbered]
    for (numbers, name), (next_numbers, next_name) in pairwise(numbered):
        if len(numbers) != len(next_numbers):
            raise TwoSeries(name, next_name)
    fields = zip(*(numbers for numbers, _ in numbered), strict=True)
    units = re.findall(r"\d+(ms)?", ordered[0])
    varying = [(field, unit) for field, unit in zip(fields, units, strict=True) if len(set(field)) > 1]
    for (numbers, name), (next_numbers, next_name) in pairwise(numbered):
        # A number that stands still or falls back while another moves is a channel, plane or position.
        rising = sum(before < after for before, after in zip(numbers, next_numbers, strict=True))
        if rising < max(1, len(varying)):
            raise TwoSeries(name, next_name)
    counters = [field for field, unit in varying if not unit]
    times_ms = next((field for field, unit in varying if unit), ())

    consecutive = list(range(len(ordered)))
    indices = _indices(counters) if counters else consecutive
    single_steps = sum(after - before == 1 for before, after in pairwise(indices))
    uneven = 2 * single_steps < len(indices) - 1
    if uneven:
        indices = consecutive
    return Numbering(
        frame=dict(zip(ordered, indices, strict=True)),
        time_s=dict(zip(ordered, _seconds(times_ms), strict=False)),
        uneven=uneven and not times_ms,
        counted=any(field[:2] in ((0, 1), (1, 2)) for field in counters),
        first=next((field[0] for field in counters if field[-1] - field[0] == indices[-1]), None),
        by_time=bool(times_ms) and not counters,
        by_clock=bool(counters) and indices not in map(_steps, counters),
    )


def _indices(counters: Sequence[Sequence[int]]) -> list[int]:
    """Return the reading of the counters that leaves the fewest frames out. 0130 and 095500 may be times of day."""
    readings = list(counters)
    for field in counters:
        if all(hhmm % 100 < 60 for hhmm in field):
            readings.append([_base_sixty(hhmm) for hhmm in field])
            if all(hhmmss // 100 % 100 < 60 for hhmmss in field):
                readings.append([60 * _base_sixty(hhmmss // 100) + hhmmss % 100 for hhmmss in field])
    return min(map(_steps, readings), key=lambda steps: steps[-1])


def _base_sixty(hhmm: int) -> int:
    """Return the minutes of a time that is written as 0130."""
    hours, minutes = divmod(hhmm, 100)
    return 60 * hours + minutes


def _seconds(times_ms: Sequence[int]) -> list[float]:
    """Dates count from the first of them, and durations stay as they are."""
    are_dates = bool(times_ms) and times_ms[0] > 1000 * YEAR_S
    origin_ms = times_ms[0] if are_dates else 0
    return [(time_ms - origin_ms) / 1000 for time_ms in times_ms]


def _steps(numbers: Collection[int]) -> list[int]:
    """Files 0, 5, 10 are consecutive frames."""
    first = min(numbers)
    step = gcd(*(number - first for number in numbers))
    return [(number - first) // step for number in numbers]


def files_by_number(files: Iterable[Path]) -> dict[int, Path]:
    """Sort the files whose names end in their only number, such as man_track007.tif, by that number."""
    numbered_files = []
    for file in files:
        match = re.fullmatch(r"\D*(\d+)", file.stem)
        if match:
            numbered_files.append((int(match[1]), file))
    return dict(sorted(numbered_files))
