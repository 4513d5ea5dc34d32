"""Sorts the picture files of one folder into positions, frames, channels and z planes."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from natsort import natsorted

from streamtrack.errors import StreamtrackError
from streamtrack.sources.folder.clock_times import FileTime, with_full_times
from streamtrack.sources.folder.names import DIGITS, TIME, Name, names_a_well, parse, plain, with_short_units
from streamtrack.sources.folder.numbering import UNEVEN, Numbering, TwoSeries, number
from streamtrack.sources.folder.patterns import Patterns

FileKey = tuple[str, str]
"""A file's channel and z plane, as its name gives them. Either may be ""."""
Files = dict[FileKey, str]
"""The names of one frame's files."""


@dataclass(frozen=True)
class Series:
    """The files of one position."""

    files: dict[int, Files]
    """By frame, in order."""
    times_s: dict[int, float]
    counted: bool
    """See `Numbering.counted`."""
    first: int | None = None
    """See `Numbering.first`."""
    by_time: bool = False
    """See `Numbering.by_time`."""
    by_clock: bool = False
    """See `Numbering.by_clock`."""
    early: list[str] = field(default_factory=list)
    """Files that would come before frame 0, which has been tracked."""
    late: list[str] = field(default_factory=list)
    """Files that belong between two consecutive frames that have been tracked."""

    def later(self, frames: int) -> "Series":
        """Return this series, begun so many frames later."""
        files = {t + frames: names for t, names in self.files.items()}
        times_s = {t + frames: time_s for t, time_s in self.times_s.items()}
        return replace(self, files=files, times_s=times_s, first=None)

    def follows_a_pause(self, t: int) -> bool:
        """Whether only a time numbers frame t, and that time leaves room for a file that has not come."""
        if not self.by_time or not {t - 2, t - 1, t} <= self.times_s.keys():
            return False
        interval_s = self.times_s[t - 1] - self.times_s[t - 2]
        return self.times_s[t] - self.times_s[t - 1] > 1.5 * interval_s

    @property
    def length(self) -> int:
        """One more than the highest frame index."""
        return next(reversed(self.files), -1) + 1

    def channels(self) -> list[str]:
        """Return the channels that the names give, in order."""
        return natsorted({channel for files in self.files.values() for channel, _ in files})

    def planes(self) -> list[str]:
        """Return the z planes that the names give, in order."""
        return natsorted({plane for files in self.files.values() for _, plane in files})


def arrange(
    folder: Path, files: Collection[str], finished: bool, modified_s: FileTime = lambda file: None
) -> tuple[dict[str, Series], list[str]]:
    """Return the series by position, and warnings. A sole position that the names do not mention is "".

    `modified_s` is asked only about files whose names leave their date open.
    """
    stems = with_short_units({file: file.rpartition(".")[0] for file in files})
    stems = with_full_times(folder, stems, modified_s)
    names = _parse_all(stems, finished)
    patterns = Patterns(names)
    warnings = []
    if strays := patterns.strays:
        warnings.append(f"Ignored, as not named like the frames: {', '.join(strays[:5])} ({len(strays)} in all).")
    positions = _sort_files(folder, names, patterns)

    # A position that starts late takes its numbers from the longest, unless each has its own clock readings.
    longest = max(positions.values(), key=len, default={})
    numberings: dict[frozenset[str], Numbering] = {}
    series = {}
    for position, moments in positions.items():
        basis = longest if moments.keys() <= longest.keys() else moments
        key = frozenset(basis)
        if key not in numberings:
            numberings[key] = _number(folder, basis)
        numbering = numberings[key]
        frames = {frame: moments[moment] for moment, frame in numbering.frame.items() if moment in moments}
        times_s = {numbering.frame[moment]: time_s for moment, time_s in numbering.time_s.items()}
        series[position] = Series(
            frames, times_s, numbering.counted, numbering.first, numbering.by_time, numbering.by_clock
        )
    if any(numbering.uneven for numbering in numberings.values()):
        warnings.append(UNEVEN)
    return series, warnings


def _parse_all(stems: dict[str, str], finished: bool) -> dict[str, Name]:
    """Where nothing else can be time, a number is time whatever its label, as in slice1, slice2."""
    wells = any(map(names_a_well, stems.values()))
    names = {file: parse(stem, wells) for file, stem in stems.items()}
    rests = {name.rest for name in names.values()}
    numbers = {tuple(DIGITS.findall(rest)) for rest in rests} - {()}
    # In a growing folder, one number that has not changed yet may still turn out to count.
    may_count = len(numbers) > 1 if finished else bool(numbers)
    positions = {name.position for name in names.values()}
    has_positions = len(positions) > 1 and not all(re.fullmatch(r"p[_-]?\d+", position) for position in positions)
    # A duration or a date that all names share, as in 48h_slice1, is part of the experiment's name.
    has_frame_number = any(TIME.search(re.sub(r"\d+ms", "", rest)) for rest in rests)
    if may_count or has_positions or has_frame_number:
        return names
    return {file: Name("", "", "", plain(stem)) for file, stem in stems.items()}


def _sort_files(folder: Path, names: dict[str, Name], patterns: Patterns) -> dict[str, dict[str, Files]]:
    """Return the files by position, and then by the part of their name that says when they were taken."""
    positions: dict[str, dict[str, Files]] = defaultdict(lambda: defaultdict(dict))
    for pattern, files in patterns.files.items():
        for file in files:
            name = names[file]
            moment, channel_words = patterns.moment_and_channel(pattern, file)
            channel = "_".join(filter(None, (name.channel, channel_words)))
            frame = positions[name.position][moment]
            if (channel, name.plane) in frame:
                raise _two_series(folder, frame[channel, name.plane], file)
            frame[channel, name.plane] = file
    return positions


def _number(folder: Path, moments: dict[str, Files]) -> Numbering:
    try:
        return number(moments)
    except TwoSeries as clash:
        first, second = (min(moments[moment].values()) for moment in clash.args)
        raise _two_series(folder, first, second) from None


def _two_series(folder: Path, first: str, second: str) -> StreamtrackError:
    return StreamtrackError(
        f"{folder} holds more than one series of images, such as {first} and {second}. Pick one with "
        f'a quoted pattern in which * stands for the frame number, like "{folder / "t*_c1.tif"}".'
    )
