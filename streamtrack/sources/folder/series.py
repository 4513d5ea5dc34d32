"""Sorts the picture files of one folder into positions, frames, channels and z planes."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from natsort import natsorted

from streamtrack.errors import StreamtrackError
from streamtrack.sources.folder.names import DIGITS, TIME, Name, names_a_well, parse, plain
from streamtrack.sources.folder.numbering import UNEVEN, Numbering, TwoSeries, number

FileKey = tuple[str, str]
"""A file's channel and z plane, as its name gives them. Either may be ""."""
Files = dict[FileKey, str]
"""The names of one frame's files."""


@dataclass(frozen=True)
class Series:
    """One position."""

    files: dict[int, Files]
    """Names of files, by frame in order, and then by channel and plane."""
    times_s: dict[int, float]
    counted: bool
    first: int | None = None
    by_time: bool = False
    """These three are as in `Numbering`."""
    early: list[str] = field(default_factory=list)
    """Files that would come before frame 0, which has been tracked."""
    late: list[str] = field(default_factory=list)
    """Files that belong between two consecutive frames that have been tracked."""

    def later(self, frames: int) -> "Series":
        """The same series, begun so many frames later."""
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


def arrange(folder: Path, files: Collection[str], finished: bool) -> tuple[dict[str, Series], list[str]]:
    """By position, with "" for a sole one that the names do not mention; and warnings."""
    names = _parse_all(files, finished)
    kinds, strays = _kinds(names)
    warnings = []
    if strays:
        warnings.append(f"Ignored, as not named like the frames: {', '.join(strays[:5])} ({len(strays)} in all).")
    words = _differing_words(kinds)
    counters = {kind: _counters([names[file].rest for file in own]) for kind, own in kinds.items() if len(kinds) > 1}
    usual = max(kinds, key=lambda kind: len(kinds[kind]), default="")
    for kind in counters:
        if len(kinds[kind]) == 1 < len(kinds[usual]):
            counters[kind] = _borrowed_counters(kind, words[kind], counters[usual])
    sorted_files: dict[str, dict[str, dict[tuple[str, str], str]]] = defaultdict(lambda: defaultdict(dict))
    for kind, members in kinds.items():
        for file in members:
            name = names[file]
            moment, channel = _split(name.rest, words[kind], counters[kind]) if len(kinds) > 1 else (name.rest, "")
            key = "_".join(filter(None, (name.channel, channel))), name.plane
            if other := sorted_files[name.position][moment].get(key):
                raise _two_series(folder, other, file)
            sorted_files[name.position][moment][key] = file

    # A position that starts late takes its numbers from the longest, unless each has its own clock readings.
    longest = max(sorted_files.values(), key=len, default={})
    numberings: dict[frozenset[str], Numbering] = {}
    arranged = {}
    for position, moments in sorted_files.items():
        basis = longest if moments.keys() <= longest.keys() else moments
        try:
            numbering = numberings.get(frozenset(basis)) or numberings.setdefault(frozenset(basis), number(basis))
        except TwoSeries as clash:
            raise _two_series(folder, *(min(basis[moment].values()) for moment in clash.args)) from None
        frames = {frame: moments[moment] for moment, frame in numbering.frame.items() if moment in moments}
        times = {numbering.frame[moment]: time_s for moment, time_s in numbering.time_s.items()}
        arranged[position] = Series(frames, times, numbering.counted, numbering.first, numbering.by_time)
    if any(numbering.uneven for numbering in numberings.values()):
        warnings.append(UNEVEN)
    return arranged, warnings


def _parse_all(files: Collection[str], finished: bool) -> dict[str, Name]:
    stems = {file: file.rpartition(".")[0] for file in files}
    wells = any(map(names_a_well, stems.values()))
    names = {file: parse(stem, wells) for file, stem in stems.items()}
    # Where nothing else can be time, a number is time whatever its label, as in slice1, slice2.
    rests = {name.rest for name in names.values()}
    numbered = {rest for rest in rests if DIGITS.search(rest)}
    places = {name.position for name in names.values()}
    placed = len(places) > 1 and not all(re.fullmatch(r"p\d+", place) for place in places)
    if len(numbered) <= finished and not placed and not any(map(TIME.search, rests)):
        return {file: Name("", "", "", plain(stem)) for file, stem in stems.items()}
    return names


def _kinds(names: dict[str, Name]) -> tuple[dict[str, list[str]], list[str]]:
    """The files by the pattern of their names, and those of patterns too rare to be frames."""
    kinds: dict[str, list[str]] = defaultdict(list)
    for file in sorted(names):
        kinds[f"{DIGITS.sub('0', names[file].rest)}.{file.rpartition('.')[2].casefold()[:3]}"].append(file)
    most = max(map(len, kinds.values()), default=0)
    kept = {kind: own for kind, own in kinds.items() if len(own) >= min(most, max(2, most // 4))}
    # A channel may be rare. Its names are then like those of the frames but for one word.
    usual = re.findall(r"[^\W_]+", max(kinds, key=lambda kind: len(kinds[kind]), default=""))
    for kind in kinds.keys() - kept.keys():
        words = re.findall(r"[^\W_]+", kind)
        other = [word for word, own in zip(usual, words, strict=False) if word != own]
        if len(words) == len(usual) > 2 and len(other) == 1 and other[0] in usual[:-1] and "0" not in other[0]:
            kept[kind] = kinds[kind]
    # Beside TIFFs, other pictures are previews.
    kept = {kind: own for kind, own in kept.items() if kind.endswith(".tif")} or kept
    return kept, [file for kind, own in kinds.items() if kind not in kept for file in own]


def _differing_words(kinds: Collection[str]) -> dict[str, set[str]]:
    """For each pattern, the words that not all share. They name its channel, as in t1_gfp and t1_dapi."""
    words = {kind: set(re.findall(r"[^\W_]+", kind.rpartition(".")[0].replace("0ms", "0"))) for kind in kinds}
    return {kind: own - set.intersection(*words.values()) for kind, own in words.items()}


def _counters(rests: list[str]) -> list[bool]:
    """Which of a pattern's numbers change from file to file."""
    return [len(set(numbers)) > 1 for numbers in zip(*map(DIGITS.findall, rests), strict=True)]


def _borrowed_counters(kind: str, channel_words: set[str], usual_counters: list[bool]) -> list[bool]:
    """A sole file does not show which of its numbers count. Outside its channel's name, they are the usual ones."""
    usual = iter(usual_counters)
    words = re.findall(r"[^\W_]+", kind.rpartition(".")[0].replace("0ms", "0"))
    return [word not in channel_words and next(usual, False) for word in words for _ in DIGITS.findall(word)]


def _split(rest: str, own_words: set[str], counters: list[bool]) -> tuple[str, str]:
    """The numbers that count, and the words that name the channel. Those keep numbers that do not, as Cy5 does."""
    counts, numbers = iter(counters), list[str]()

    def take(number: re.Match[str]) -> str:
        counting = next(counts)
        numbers.extend([number[0]] * counting)
        return "#" if counting else number[0]

    words = re.findall(r"(?:[^\W_]|#)+", re.sub(r"\d+(?:ms)?", take, rest.replace("#", "_")))
    named = (word.replace("#", "") for word in words if re.sub(r"#|\d+(?:ms)?", "0", word) in own_words)
    return "_".join(numbers), "_".join(named)


def _two_series(folder: Path, one: str, other: str) -> StreamtrackError:
    return StreamtrackError(
        f"{folder} holds more than one series of images, such as {one} and {other}. Pick one with "
        f'a quoted pattern in which * stands for the frame number, like "{folder / "t*_c1.tif"}".'
    )
