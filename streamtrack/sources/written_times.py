"""Finds dates and times of day that cannot be read from one file name or table cell alone, such as 01-02-2024."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

ORDERS = ("ymd", "dmy", "mdy")
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
MONTH = "|".join([*MONTHS, "sept", *(name[:3] for name in MONTHS)])
TIME_WORDS = re.compile(rf"(?<![a-z])(?:{MONTH}|am|pm)(?![a-z])", re.IGNORECASE)
"""The words that may be part of a date or a time."""
_CLOCK_NEXT = r"(?=(?!(?P=sep))[-_t ]\d\d[-_.:h]\d\d(?!\d|min)|(?:(?P=sep)\d\d){3})"
DATE_FORMS = (
    (r"(?P<a>20\d\d)(?P<sep>[-_.]?)(?P<b>\d\d)(?P=sep)(?P<c>\d\d)", ("ymd",)),
    (r"(?P<a>\d\d?)(?P<sep>[-_.])(?P<b>\d\d?)(?P=sep)(?P<c>20\d\d)", ("dmy", "mdy")),
    (rf"(?P<a>\d\d?)[-_. ]?(?P<b>{MONTH})[-_. ]?(?P<c>20\d\d)", ("dmy",)),
    (rf"(?<![a-z])(?P<a>{MONTH})[-_. ]?(?P<b>\d\d?)[-_., ]+(?P<c>20\d\d)", ("mdy",)),
    (r"(?P<a>\d\d)(?P<sep>[-_.])(?P<b>\d\d)(?P=sep)(?P<c>\d\d)" + _CLOCK_NEXT, ORDERS),
    (r"(?P<a>\d\d)(?P<b>\d\d)(?P<c>20\d\d)(?=[-_t ]\d\d)", ("dmy", "mdy")),
    (r"(?P<a>\d\d)(?P<b>\d\d)(?P<c>\d\d)(?=[-_t ](?:\d{6}(?!\d)|\d\d[-.:h]\d\d))", ORDERS),
)
"""How a date may be written, and the orders in which its three parts may then stand."""
DATES = [(re.compile(rf"(?<!\d){form}(?!\d)", re.IGNORECASE), orders) for form, orders in DATE_FORMS]

_HALF_OF_DAY = r"(?:[-_ ]?(?P<half>[ap])m(?![a-z]))?"
_NO_MORE = r"(?!\d|(?P=sep)\d\d(?!\d))"
_WITH_SECONDS = r"(?P<h>\d{1,3})(?P<sep>[-_.:])(?P<m>[0-5]\d)(?P=sep)(?P<s>[0-5]\d(?:\.\d{3,6})?)" + _NO_MORE
_WITH_LETTERS = r"(?<!\dd)(?<!\dd[-_])(?P<h>\d\d?)(?P<sep>h)(?P<m>[0-5]\d)(?:m(?P<s>[0-5]\d)s?|m|min)?(?!\d)"
_WITHOUT_SECONDS = r"(?P<h>\d\d?)(?P<sep>[-_.:])(?P<m>[0-5]\d)(?P<s>)" + _NO_MORE
_RUN_TOGETHER = r"(?P<h>[0-2]\d)(?P<sep>)(?P<m>[0-5]\d)(?P<s>[0-5]\d)?(?!\d)"
CLOCKS = [
    re.compile(rf"(?<!\d){form}{_HALF_OF_DAY}", re.IGNORECASE)
    for form in (_WITH_SECONDS, _WITH_LETTERS, _WITHOUT_SECONDS, _RUN_TOGETHER)
]
"""How a time of day may be written. Only the first form is enough to show that it is one."""
AFTER_DATE = re.compile(r"[-_ ]*(?:at|t)?[-_ ]*", re.IGNORECASE)
PLACE = "\0"
Moments = dict[str, datetime]


@dataclass(frozen=True)
class WrittenTime:
    """A date, a time of day, or both, as a name has them."""

    around: str
    """The name, with `PLACE` where the time stood."""
    date: tuple[int, int, int] | None
    """The date's three numbers as they stand."""
    orders: tuple[str, ...]
    """The orders that the date's form allows."""
    hour: int = 0
    minute: int = 0
    second: float = 0.0
    separator: str | None = None
    """What stands between the hour and the minute. It is None if there is only a date."""
    is_surely_a_time: bool = True
    """False for 2330 or 23-30 without a date, which could well be something else."""
    has_seconds: bool = False

    @property
    def clock_s(self) -> float:
        """The seconds since midnight."""
        return 3600 * self.hour + 60 * self.minute + self.second

    @property
    def digits(self) -> str:
        """A text that is the same for names that give the same time."""
        return f"{self.date} {self.clock_s}"

    def day_in(self, order: str) -> datetime | None:
        """Return the date if its numbers stand in this order, or None if they cannot."""
        if self.date is None or order not in self.orders:
            return None
        parts = dict(zip(order, self.date, strict=True))
        try:
            return datetime(2000 + parts["y"] % 100, parts["m"], parts["d"])
        except ValueError:
            return None

    def replaced_by(self, text: str) -> str:
        """Return the name with other text in place of its time."""
        return self.around.replace(PLACE, f"_{text}_")


@functools.lru_cache(maxsize=2**18)
def written_time(stem: str) -> WrittenTime | None:
    """Find the time in a name. None if it has none, or a full one with the year first, which needs no other name."""
    dates_alone = []
    for pattern, orders in DATES:
        date = pattern.search(stem)
        if date is None:
            continue
        time = _dated(stem, date, orders)
        if not any(map(time.day_in, orders)):
            continue
        if time.separator is not None:
            return None if _is_full(stem, date, time) else time
        dates_alone.append(time)  # but in 04_03_2023_10_15_00, what looks like one is a year and a time
    if dates_alone:
        return dates_alone[0]
    for pattern in CLOCKS:
        if clock := pattern.search(stem):
            return _with_clock(_cut(stem, clock, PLACE), None, (), clock, _is_sure_alone(stem, clock))
    return None


def date_readings(times: Mapping[str, WrittenTime]) -> list[Moments]:
    """Return the moments for each order of day, month and year that makes all dates valid.

    Orders that put the moments equally far apart count as one.
    """
    readings: list[Moments] = []
    for order in ORDERS:
        days = {key: day for key, time in times.items() if (day := time.day_in(order))}
        if not days or len(days) < len(times):
            continue
        moments = {key: day + timedelta(seconds=times[key].clock_s) for key, day in days.items()}
        if all(elapsed_s(moments) != elapsed_s(known) for known in readings):
            readings.append(moments)
    return readings


def elapsed_s(moments: Moments) -> dict[str, float]:
    """Return the seconds from the earliest moment to each."""
    first = min(moments.values())
    return {key: (moment - first).total_seconds() for key, moment in moments.items()}


def longest_gap(moments: Moments) -> timedelta:
    """Return the longest time from one moment to the next."""
    return max((later - earlier for earlier, later in pairwise(sorted(moments.values()))), default=timedelta(0))


def _is_sure_alone(stem: str, clock: re.Match[str]) -> bool:
    """Whether this is a time even without a date. In xy01_05_00 the first number belongs to its label."""
    if clock["half"]:
        return True
    is_labelled = clock["sep"] == "_" and stem[: clock.start()][-1:].isalpha()
    return clock.re is CLOCKS[0] and len(clock["h"]) > 1 and not is_labelled


def _dated(stem: str, date: re.Match[str], orders: tuple[str, ...]) -> WrittenTime:
    """A time in any form may follow a date. Elsewhere in the name it has to be beyond doubt."""
    first, second, third = (_number(date[part]) for part in "abc")
    numbers = first, second, third
    before = stem[: date.start()]
    after = stem[date.end() :]
    rest = AFTER_DATE.sub("", after, count=1)
    for pattern in CLOCKS:
        if clock := pattern.match(rest):
            return _with_clock(before + _cut(rest, clock, PLACE), numbers, orders, clock, is_sure=True)
    around = before + PLACE + after
    if clock := CLOCKS[0].search(around):
        return _with_clock(_cut(around, clock, ""), numbers, orders, clock, is_sure=True)
    return WrittenTime(around, numbers, orders)


def _is_full(stem: str, date: re.Match[str], time: WrittenTime) -> bool:
    """Whether the name has the form of 2024-12-31_23-30, with nothing between date and time and no am or pm."""
    after = stem[date.end() :]
    is_time_next = re.match(r"[-_t ]?\d\d[-_.:h]?\d\d", after, re.IGNORECASE)
    return time.orders == ("ymd",) and bool(is_time_next) and not re.search(r"\d[-_ ]?[ap]m(?![a-z])", after.lower())


def _with_clock(
    around: str, date: tuple[int, int, int] | None, orders: tuple[str, ...], clock: re.Match[str], is_sure: bool
) -> WrittenTime:
    hour = int(clock["h"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"].lower() == "p" else 0)
    second = float(clock["s"] or 0)
    return WrittenTime(around, date, orders, hour, int(clock["m"]), second, clock["sep"], is_sure, bool(clock["s"]))


def _cut(text: str, match: re.Match[str], replacement: str) -> str:
    return text[: match.start()] + replacement + text[match.end() :]


def _number(part: str) -> int:
    if part.isdecimal():
        return int(part)
    return next(number for number, name in enumerate(MONTHS, 1) if name.startswith(part.lower()))
