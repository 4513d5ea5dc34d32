"""What a file's name says about its position, channel, z plane and time."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

DIGITS = re.compile(r"\d+")
SECONDS = {"d": 86_400, "h": 3600, "min": 60, "m": 60, "s": 1}
AMOUNT = r"(\d+(?:\.\d+)?)(d|h|min|m|s)(?![a-z\d])"
DURATION = re.compile(r"(?<!\d)(?=[\d.]+[dhms])(?:\d+(?:\.\d+)?(?:d|h|min|m|s)[_-]?(?=\d+(?:h|min|m|s)))*" + AMOUNT)
DATE_AND_TIME = re.compile(
    r"(?<!\d)(20\d\d)[-_.y]?(\d\d)[-_.m]?(\d\d)d?[_t -]?(\d\d)[-_.:h]?(\d\d)"
    r"(?:[-_.:m]?(\d\d)(?P<fraction>\.\d{3,6})?s?|m|(?<=[_t -]\d{4})|(?<=\d{12})|(?<=[_t -]\d\d[-.:h]\d\d))(?!\d)"
)
UNIX_TIME = re.compile(r"(?<![\d.])(1[2-9]\d{8})(?:\.?(\d{3})\d{0,6})?(?:ms|s)?(?!\d)")
"""Seconds since 1970, from 2008 to 2033, and then their thousandths."""
DIALECTS: dict[str, Any] = {
    r"^img_(\d{9})_(.*)_(\d{3})$": r"img_t\1_\2_z\3",  # Micro-Manager 1
    r"_p(\d+)_(?:z(\d+)_)?\d+_([A-P]\d\d)f(\d+)d(\d)$": r"_t\1_z0\2_\3_fov\4_c\5",  # EVOS
    r"_T(\d+)F(\d+)L\d+A\d+Z(\d+)C(\d+)$": r"_t\1_fov\2_z\3_c\4",  # Yokogawa
    r"^r(\d\d)c(\d\d)f(\d+)p(\d+)-ch(\d+)sk(\d+)fk\d+fl\d+$": lambda m: (  # Opera and Operetta
        f"{chr(64 + int(m[1]))}{m[2]}_fov{m[3]}_z{m[4]}_c{m[5]}_t{m[6]}"
    ),
}
"""Names whose letters mean something else than usual, and the same in the usual ones."""
ANY_DIALECT = re.compile("|".join(DIALECTS))
WELL = re.compile(r"(?<![A-Za-z\d])([A-P])\d{1,2}(?:_\d{1,2}(?=_))?(?![A-Za-z\d])")
"""With the site that Incucyte puts after it."""
LABELLED = "(?<![a-z])(?:{})[_-]?\\d+".format
TIME = re.compile(LABELLED("t|tp|time|timepoint|frame|sk") + r"|\d+ms")
POSITION = re.compile(LABELLED("s|p|xy|pos|position|site|fov|field|tile|well|scene|series"))
CHANNEL = re.compile(LABELLED("c|ch|channel|cy|af|alexa") + r"|(?<![a-z])w\d(?:[a-z][^_]*|(?!\d))|\d{3}nm")
PLANE = re.compile(LABELLED("z|slice|plane"))


@dataclass(frozen=True)
class Name:
    position: str
    channel: str
    plane: str
    rest: str
    """In lower case, with # for each of the three above."""


@functools.lru_cache(maxsize=2**18)
def parse(stem: str, wells: bool) -> Name:
    """`wells` says that something like C3 is a well, and not a channel."""
    found, rest = {"position": "", "channel": "", "plane": ""}, stem
    for dialect, usual in DIALECTS.items() if ANY_DIALECT.search(stem) else ():
        rest = re.sub(dialect, usual, rest)
    if wells or rest != stem:
        found["position"], rest = "_".join(well[0] for well in WELL.finditer(rest)), WELL.sub("#", rest)
    rest = plain(rest)
    for role, pattern in (("channel", CHANNEL), ("position", POSITION), ("plane", PLANE)):
        if labels := pattern.findall(rest):
            found[role], rest = "_".join(filter(None, (found[role], *labels))), pattern.sub("#", rest)
    return Name(**found, rest=rest)


def names_a_well(stem: str) -> bool:
    """Beyond doubt: C and P also stand for channel and position."""
    return any(well[1] not in "CP" for well in WELL.finditer(stem))


def plain(stem: str) -> str:
    """In lower case, with each time such as 01d04h30m, 0.5h or 20240131_235900 made one number."""
    name = UNIX_TIME.sub(lambda moment: f"{moment[1]}{moment[2] or '000'}ms", stem.casefold())
    name = DATE_AND_TIME.sub(_since_2000, name)
    return DURATION.sub(_milliseconds, name)


def times_in(name: str) -> set[str]:
    """The dates and durations in a name, in a form that can be compared."""
    return set(re.findall(r"\d+ms", plain(name)))


def _milliseconds(duration: re.Match[str]) -> str:
    amounts = re.findall(r"([\d.]+)(d|h|min|m|s)", duration[0])
    return f"{round(1000 * sum(float(amount) * SECONDS[unit] for amount, unit in amounts))}ms"


def _since_2000(moment: re.Match[str]) -> str:
    fields: Any = [int(field or 0) for field in moment.groups()[:6]]
    fraction = timedelta(seconds=float(moment["fraction"] or 0))
    try:
        return f"{(datetime(*fields) + fraction - datetime(2000, 1, 1)) // timedelta(milliseconds=1)}ms"
    except ValueError:
        return moment[0]


def names_a_position(folder: str) -> bool:
    return bool(POSITION.search(folder.casefold()) or WELL.search(folder)) or folder == "Default"


def names_a_time(name: str) -> bool:
    """Whether a name holds a frame number with its label, a date or a duration."""
    return bool(TIME.search(plain(name)))


@functools.lru_cache(maxsize=2**18)
def likeness(name: str) -> str:
    """The same for names that differ only in numbers and wells."""
    return DIGITS.sub("#", plain(WELL.sub("#", name)))


def alike(names: Iterable[str]) -> list[str]:
    """The largest group of such names."""
    groups = defaultdict(list)
    for name in sorted(names):
        groups[likeness(name)].append(name)
    return max(groups.values(), key=len, default=[])
