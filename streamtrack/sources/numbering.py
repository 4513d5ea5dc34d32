"""Frame numbers from file names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from math import gcd
from pathlib import Path

from streamtrack.errors import StreamtrackError

DIGITS = re.compile(r"\d+")
SECONDS = {"d": 86_400, "h": 3600, "min": 60, "m": 60, "s": 1}
AMOUNT = r"(\d+(?:\.\d+)?)(d|h|min|m|s)(?![a-z])"
DURATION = re.compile(f"(?:{AMOUNT}[_-]?)+")
DATE_AND_TIME = re.compile(r"(20\d\d)-?(\d\d)-?(\d\d)[_t -](\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?!\d)")


def number_files(files: Sequence[Path], warnings: list[str]) -> dict[int, Path]:
    """By frame index, in order. The first is frame 0, and a number that is left out is a missing frame."""
    series: dict[str, list[Path]] = defaultdict(list)
    for file in sorted(files):
        series[DIGITS.sub("#", _plain(file))].append(file)
    main, *others = sorted(series.values(), key=len, reverse=True)
    if others and len(others[0]) >= min(len(main), max(2, len(main) // 4)):
        raise _several_series(main[0], others[0][0])
    if others:
        strays = [file.name for group in others for file in group]
        warnings.append(f"Ignored, as not named like the frames: {', '.join(strays[:5])} ({len(strays)} in all).")

    numbered = sorted((tuple(map(int, DIGITS.findall(_plain(file)))), file) for file in main)
    varying = [field for field in zip(*(numbers for numbers, _ in numbered), strict=True) if len(set(field)) > 1]
    for (before, one), (after, other) in pairwise(numbered):
        # A number that stands still or falls back while another moves is a channel, plane or position.
        if sum(a < b for a, b in zip(before, after, strict=True)) < max(1, len(varying)):
            raise _several_series(one, other)
    clocks = [[n // 100 * 60 + n % 100 for n in field] for field in varying if all(n % 100 < 60 for n in field)]
    indices = min(map(_steps, [*varying, *clocks]), key=lambda steps: steps[-1], default=[0])
    if 2 * sum(b - a == 1 for a, b in pairwise(indices)) < len(indices) - 1:
        warnings.append("The numbers in the file names are unevenly spaced, so they only set the order of the frames.")
        indices = list(range(len(main)))
    return {index: file for index, (_, file) in zip(indices, numbered, strict=True)}


def _plain(file: Path) -> str:
    """The name, with each time such as 01d04h30m, 0.5h or 20240131_235900 made one number."""

    def milliseconds(duration: re.Match[str]) -> str:
        seconds = sum(float(amount) * SECONDS[unit] for amount, unit in re.findall(AMOUNT, duration[0]))
        return f"{round(1000 * seconds)}ms"

    return DURATION.sub(milliseconds, DATE_AND_TIME.sub(r"\1\2\3\4\5\6", file.stem.casefold()))


def _steps(numbers: Sequence[int]) -> list[int]:
    """Files 0, 5, 10 are consecutive frames."""
    step = gcd(*(number - numbers[0] for number in numbers))
    return [(number - numbers[0]) // step for number in numbers]


def _several_series(one: Path, other: Path) -> StreamtrackError:
    return StreamtrackError(
        f"{one.parent} holds more than one series of images, such as {one.name} and {other.name}. Pick one with "
        f'a quoted pattern in which * stands for the frame number, like "{one.parent / "t*_c1.tif"}".'
    )
