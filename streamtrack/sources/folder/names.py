"""What a file's name says about its position, channel, z plane and time."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from streamtrack.sources.written_times import TIME_WORDS, written_time

DIGITS = re.compile(r"\d+")
SECONDS = {"d": 86_400, "h": 3600, "min": 60, "m": 60, "s": 1}
UNIT_WORDS = r"(?:(d)ays?|(h)(?:ours?|rs?)|(min)(?:ute)?s?|(s)ec(?:ond)?s?)(?![a-z\d])"
"""A unit of time that is written out. The group that matches is its short form."""
LONG_DURATION = re.compile(rf"(?<![a-su-z\d])(\d+(?:\.\d+)?){UNIT_WORDS}", re.IGNORECASE)
"""Matches 2hr and t2hr, but not s2hr, whose number is a site's."""
SPACE_BEFORE_UNIT = re.compile(rf"(?<![a-z\d])(\d+) (?={UNIT_WORDS}(?![ _-]\d))", re.IGNORECASE)
"""Matches in "15 min", but not in "t15 min" or "plate 2 day 3", where the number belongs to another word."""
DECIMAL_MARK = re.compile(
    r"(?<![a-su-z\d])(\d+)[p,](?=\d+ ?(?:[dhms]|min|" + UNIT_WORDS + r")(?![a-z\d]))", re.IGNORECASE
)
"""Matches the 0p of 0p25hr, which is how a name without points says 0.25 hours."""
DURATION = re.compile(
    r"""(?<!\d) (?=[\d.]+[dhms])
    (?: \d+(?:\.\d+)? (?:d|h|min|m|s) [_-]? (?=\d+(?:h|min|m|s)) )*     # the larger units, as 01d04h in 01d04h30m
    (\d+(?:\.\d+)?) (d|h|min|m|s) (?![a-z\d])""",
    re.VERBOSE,
)
DATE_AND_TIME = re.compile(
    r"""(?<!\d) (20\d\d) [-_.y]? (\d\d) [-_.m]? (\d\d) d? [_t -]? (\d\d) [-_.:h]? (\d\d)
    (?: [-_.:m]? (\d\d) (?P<fraction>\.\d{3,6})? s?                     # seconds,
      | m | (?<=[_t -]\d{4}) | (?<=\d{12}) | (?<=[_t -]\d\d[-.:h]\d\d)  # or hours and minutes that are clearly that
    ) (?!\d)""",
    re.VERBOSE,
)
UNIX_TIME = re.compile(r"(?<![\d.])(1[2-9]\d{8})(?:\.?(\d{3})\d{0,6})?(?:ms|s)?(?!\d)")
"""Seconds since 1970, from 2008 to 2033, and then their thousandths."""
WELL = re.compile(r"(?<![A-Za-z\d])([A-P])\d{1,2}(?:_\d{1,2}(?=_))?(?![A-Za-z\d])")
"""A well, with the site that Incucyte puts after it."""
MASK_WORDS = re.compile(r"[ _.-]?(cp_)?(masks?|labels?|seg)(?![a-z])")
"""What segmenters add to the name of an image, in lower case."""


def _labelled(labels: str) -> str:
    """Return the pattern of a number after one of these labels."""
    return rf"(?<![a-z])(?:{labels})[_-]?\d+"


TIME = re.compile(_labelled("t|tp|time|timepoint|frame|sk") + r"|\d+ms")
POSITION = re.compile(_labelled("s|p|xy|pos|position|site|fov|field|tile|well|scene|series"))
CHANNEL = re.compile(_labelled("c|ch|channel|cy|af|alexa") + r"|(?<![a-z])w\d(?:[a-z][^_]*|(?!\d))|\d{3}nm")
PLANE = re.compile(_labelled("z|slice|plane"))


def _from_opera(match: re.Match[str]) -> str:
    row, column, field, plane, channel, time = match.groups()
    row_letter = chr(ord("A") - 1 + int(row))
    return f"{row_letter}{column}_fov{field}_z{plane}_c{channel}_t{time}"


DIALECTS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"^img_(\d{9})_(.*)_(\d{3})$": r"img_t\1_\2_z\3",  # Micro-Manager 1
    r"_p(\d+)_(?:z(\d+)_)?\d+_([A-P]\d\d)f(\d+)d(\d)$": r"_t\1_z0\2_\3_fov\4_c\5",  # EVOS
    r"_T(\d+)F(\d+)L\d+A\d+Z(\d+)C(\d+)$": r"_t\1_fov\2_z\3_c\4",  # Yokogawa
    r"^r(\d\d)c(\d\d)f(\d+)p(\d+)-ch(\d+)sk(\d+)fk\d+fl\d+$": _from_opera,  # Opera and Operetta
}
"""Names whose letters mean something else than usual, and how to write them with the usual ones."""
ANY_DIALECT = re.compile("|".join(DIALECTS))


@dataclass(frozen=True)
class Name:
    """The parts of a file's name. One that it does not have is ""."""

    position: str
    channel: str
    plane: str
    rest: str
    """The name as `plain` gives it, with # in place of each of the three parts above."""


@functools.lru_cache(maxsize=2**18)
def parse(stem: str, wells: bool) -> Name:
    """Take a name apart. `wells` says that something like C3 is a well, and not a channel."""
    rest = stem
    if ANY_DIALECT.search(stem):
        for dialect, usual in DIALECTS.items():
            rest = re.sub(dialect, usual, rest)
    well_names = []
    if wells or rest != stem:
        well_names = [well[0] for well in WELL.finditer(rest)]
        rest = WELL.sub("#", rest)
    channels, rest = _take_out(CHANNEL, plain(rest))
    positions, rest = _take_out(POSITION, rest)
    planes, rest = _take_out(PLANE, rest)
    return Name("_".join(well_names + positions), "_".join(channels), "_".join(planes), rest)


def _take_out(pattern: re.Pattern[str], name: str) -> tuple[list[str], str]:
    return pattern.findall(name), pattern.sub("#", name)


def plain(stem: str) -> str:
    """Return a name in lower case, with each time such as 01d04h30m, 0.5h or 20240131_235900 as milliseconds."""
    name = UNIX_TIME.sub(lambda moment: f"{moment[1]}{moment[2] or '000'}ms", stem.casefold())
    name = DATE_AND_TIME.sub(_since_2000, name)
    return DURATION.sub(_milliseconds, name)


def with_short_units(stems: Mapping[str, str]) -> dict[str, str]:
    """Return the stems, by file, with durations such as 30sec, 0p5h or "2 hours" written as 30s, 0.5h or 2h.

    They are left alone if all give the same duration, which is then part of the experiment's name.
    """
    shortened = {file: _with_short_unit(stem) for file, stem in stems.items()}
    if shortened == stems:
        return shortened
    durations = {duration[0] for stem in shortened.values() for duration in DURATION.finditer(stem.casefold())}
    return shortened if len(durations) > 1 else dict(stems)


@functools.lru_cache(maxsize=2**18)
def _with_short_unit(stem: str) -> str:
    with_point = DECIMAL_MARK.sub(r"\1.", stem)
    return LONG_DURATION.sub(r"\1\2\3\4\5", SPACE_BEFORE_UNIT.sub(r"\1", with_point))


def _milliseconds(duration: re.Match[str]) -> str:
    amounts = re.findall(r"([\d.]+)(d|h|min|m|s)", duration[0])
    return f"{round(1000 * sum(float(amount) * SECONDS[unit] for amount, unit in amounts))}ms"


def _since_2000(moment: re.Match[str]) -> str:
    year, month, day, hour, minute, second = (int(field or 0) for field in moment.groups()[:6])
    try:
        elapsed = datetime(year, month, day, hour, minute, second) - datetime(2000, 1, 1)
    except ValueError:
        return moment[0]
    elapsed += timedelta(seconds=float(moment["fraction"] or 0))
    return f"{elapsed // timedelta(milliseconds=1)}ms"


def times_in(file: str) -> set[str]:
    """Return the dates, times and durations in a file's name, in a form that can be compared."""
    written = written_time(file.rpartition(".")[0])
    durations = re.findall(r"\d+ms", plain(_with_short_unit(file)))
    return set(durations) | ({written.digits} if written else set())


def names_a_well(stem: str) -> bool:
    """Whether a name holds a well beyond doubt. C and P also stand for channel and position."""
    return any(well[1] not in "CP" for well in WELL.finditer(stem))


def names_a_position(folder: str) -> bool:
    """Whether a folder is named like a position or a well."""
    return bool(POSITION.search(folder.casefold()) or WELL.search(folder)) or folder == "Default"


def names_a_time(folder: str) -> bool:
    """Whether a folder is named by a labelled frame number, a duration, or a date with its time."""
    written = written_time(folder)
    return bool(TIME.search(plain(folder)) or (written and written.date and written.separator))


@functools.lru_cache(maxsize=2**18)
def likeness(name: str) -> str:
    """Return a text that is the same for names that differ only in numbers, times and wells."""
    if TIME_WORDS.search(name) and written_time(name):
        name = TIME_WORDS.sub("#", name)
    return DIGITS.sub("#", plain(WELL.sub("#", name)))


def alike(names: Iterable[str]) -> list[str]:
    """Return the largest group of names that have the same `likeness`, in order."""
    groups = defaultdict(list)
    for name in sorted(names):
        groups[likeness(name)].append(name)
    return max(groups.values(), key=len, default=[])
