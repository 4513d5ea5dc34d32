"""Groups a folder's files by the pattern of their names. Patterns that differ in a word are channels, or strays.

The pattern of t001_gfp.tif is "t0_gfp.tif": the rest of its name, with 0 for each number.
"""

import re
from collections import defaultdict
from collections.abc import Mapping

from streamtrack.sources.folder.names import DIGITS, Name

WORD = re.compile(r"[^\W_]+")
NUMBER = re.compile(r"\d+(?:ms)?")


class Patterns:
    """The patterns of one folder."""

    def __init__(self, names: Mapping[str, Name]) -> None:
        """`names` are by file."""
        self._names = names
        every: dict[str, list[str]] = defaultdict(list)
        for file in sorted(names):
            suffix = file.rpartition(".")[2].casefold()[:3]
            every[f"{DIGITS.sub('0', names[file].rest)}.{suffix}"].append(file)
        self.files = _patterns_of_frames(every)
        """The files of each pattern that holds frames."""
        self.strays = [file for pattern, files in every.items() if pattern not in self.files for file in files]
        """The files whose patterns are too rare to be frames."""
        self._channel_words: dict[str, set[str]] = {}
        """For each pattern, the words that not all share. They name its channel, as in t1_gfp and t1_dapi."""
        self._counters: dict[str, list[bool]] = {}
        """For each pattern, which of its numbers change from file to file."""
        if len(self.files) > 1:
            self._tell_channels_apart()

    def moment_and_channel(self, pattern: str, file: str) -> tuple[str, str]:
        """Split the rest of a file's name into what says when it was taken, and the words that name its channel.

        Those words keep the numbers that do not count, as Cy5 does.
        """
        rest = self._names[file].rest
        if len(self.files) == 1:
            return rest, ""
        is_counter = iter(self._counters[pattern])
        counters = []

        def take_out_counter(number: re.Match[str]) -> str:
            if not next(is_counter):
                return number[0]
            counters.append(number[0])
            return "#"

        without_counters = NUMBER.sub(take_out_counter, rest.replace("#", "_"))
        channel = []
        for word in re.findall(r"(?:[^\W_]|#)+", without_counters):
            if NUMBER.sub("0", word).replace("#", "0") in self._channel_words[pattern]:
                channel.append(word.replace("#", ""))
        return "_".join(counters), "_".join(channel)

    def _tell_channels_apart(self) -> None:
        shared_words = set.intersection(*(set(_words(pattern)) for pattern in self.files))
        for pattern, files in self.files.items():
            self._channel_words[pattern] = set(_words(pattern)) - shared_words
            fields = zip(*(DIGITS.findall(self._names[file].rest) for file in files), strict=True)
            self._counters[pattern] = [len(set(numbers)) > 1 for numbers in fields]
        usual = _commonest(self.files)
        for pattern, files in self.files.items():
            if len(files) == 1 < len(self.files[usual]):
                self._counters[pattern] = self._borrowed_counters(pattern, usual)

    def _borrowed_counters(self, pattern: str, usual: str) -> list[bool]:
        """A sole file does not show which of its numbers count. Outside its channel's name, they are the usual ones."""
        usual_counters = iter(self._counters[usual])
        counters = []
        for word in _words(pattern):
            for _ in DIGITS.findall(word):
                counters.append(word not in self._channel_words[pattern] and next(usual_counters, False))
        return counters


def _patterns_of_frames(every: dict[str, list[str]]) -> dict[str, list[str]]:
    if not every:
        return {}
    usual = _commonest(every)
    most = len(every[usual])
    fewest = min(most, max(2, most // 4))
    kept = {
        pattern: files
        for pattern, files in every.items()
        if len(files) >= fewest or _is_another_channel(pattern, usual)
    }
    tiffs = {pattern: files for pattern, files in kept.items() if pattern.endswith(".tif")}
    return tiffs or kept  # beside TIFFs, other pictures are previews


def _is_another_channel(pattern: str, usual: str) -> bool:
    """A channel may be rare. Its names are then like those of the frames but for one word without a number."""
    words = WORD.findall(pattern)
    usual_words = WORD.findall(usual)
    if len(words) != len(usual_words) or len(words) <= 2:
        return False
    replaced = [usual_word for usual_word, word in zip(usual_words, words, strict=True) if usual_word != word]
    return len(replaced) == 1 and replaced[0] in usual_words[:-1] and "0" not in replaced[0]


def _commonest(files: Mapping[str, list[str]]) -> str:
    return max(files, key=lambda pattern: len(files[pattern]))


def _words(pattern: str) -> list[str]:
    """Return a pattern's words, without its suffix."""
    return WORD.findall(pattern.rpartition(".")[0].replace("0ms", "0"))
