"""Frame numbers from file names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from math import gcd
from pathlib import Path

from streamtrack.errors import StreamtrackError

DIGITS = re.compile(r"\d+")
SPARSEST = 10
"""Numbers that would leave more frames than this per file are clock readings, which only give an order."""


def number_files(files: Sequence[Path], warnings: list[str]) -> dict[int, Path]:
    """By frame index, in order. The first is frame 0, and a number that is left out is a missing frame."""
    series: dict[str, list[Path]] = defaultdict(list)
    for file in sorted(files):
        series[DIGITS.sub("#", file.stem.casefold())].append(file)
    main, *others = sorted(series.values(), key=len, reverse=True)
    if others and len(others[0]) >= min(len(main), max(2, len(main) // 4)):
        raise _several_series(main[0], others[0][0])
    if others:
        strays = [file.name for group in others for file in group]
        warnings.append(f"Ignored, as not named like the frames: {', '.join(strays[:5])} ({len(strays)} in all).")

    numbered = sorted((tuple(map(int, DIGITS.findall(file.stem))), file) for file in main)
    varying = [field for field in zip(*(numbers for numbers, _ in numbered), strict=True) if len(set(field)) > 1]
    for (before, one), (after, other) in pairwise(numbered):
        # A number that stands still or falls back while another moves is a channel, plane or position.
        if sum(a < b for a, b in zip(before, after, strict=True)) < max(1, len(varying)):
            raise _several_series(one, other)
    indices = min((_steps(field) for field in varying), key=lambda steps: steps[-1], default=[0])
    if indices[-1] > SPARSEST * len(main):
        warnings.append("The numbers in the file names are too far apart to count frames, so they only set the order.")
        indices = list(range(len(main)))
    return {index: file for index, (_, file) in zip(indices, numbered, strict=True)}


def _steps(numbers: Sequence[int]) -> list[int]:
    """Files 0, 5, 10 are consecutive frames."""
    step = gcd(*(number - numbers[0] for number in numbers))
    return [(number - numbers[0]) // step for number in numbers]


def _several_series(one: Path, other: Path) -> StreamtrackError:
    return StreamtrackError(
        f"{one.parent} holds more than one series of images, such as {one.name} and {other.name}. Pick one with "
        f'a quoted pattern in which * stands for the frame number, like "{one.parent / "t*_c1.tif"}".'
    )
