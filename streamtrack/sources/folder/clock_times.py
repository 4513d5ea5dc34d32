"""Reads the dates and times of day that a single file name leaves open, from all the names of a folder.

In 01-02-2024 either number may be the month, and 00-15-00 may come before 23-30-00 or after it. The other names
usually leave one reading. Where they do not, the times at which the files were written may.
"""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

from streamtrack.errors import StreamtrackError
from streamtrack.sources.folder.names import DIGITS, parse
from streamtrack.sources.written_times import Moments, WrittenTime, date_readings, elapsed_s, longest_gap, written_time

HOUR_S = 3600
DAY_S = 86_400
SOME_DAY = datetime(2002, 1, 1)
"""The day that is given to names without a date. Only the differences between times are used."""
LONGEST_GAP = timedelta(days=14)
"""A reading of the dates with a longer gap has day and month the wrong way round."""
CLOCKS_DIFFER_S = 5400
"""By how much a file's own time may drift from that in its name. It allows for a change to summer time."""
SHORTEST_STEP_S = 5
"""Numbers such as 094501 and 094502, which would be closer in time than this, rather count frames."""
REMEDY = "Rename the files with the year first, like 2024-12-31_23-30-00, or copy them so that they keep their times."

FileTime = Callable[[str], float | None]
"""Gives the time at which a file was last written, if that is known."""


def with_full_times(folder: Path, stems: Mapping[str, str], modified_s: FileTime) -> dict[str, str]:
    """Return the stems, by file, with each such time written in full as 2024-12-31T23-30-00.000.

    They are left alone if their numbers look like counters. Raises an error if the order of the files is ambiguous.
    """
    times = {file: time for file, stem in stems.items() if (time := written_time(stem))}
    if not _may_be_times(times, stems):
        return dict(stems)
    dated = {file: time for file, time in times.items() if time.date}
    are_dated = 2 * len(dated) > len(times)
    names = _Names(folder, dated if are_dated else times, modified_s)
    if any(time.hour > 23 for time in names.times.values()):
        rewritten = names.as_durations()
    else:
        moments = names.read_dates() if are_dated else names.read_times_of_day()
        rewritten = {file: f"{moment:%Y-%m-%dT%H-%M-%S.%f}"[:-3] for file, moment in moments.items()}
    return dict(stems) | {file: times[file].replaced_by(text) for file, text in rewritten.items()}


@dataclass(frozen=True)
class _Names:
    """The names of one folder that hold a time."""

    folder: Path
    times: dict[str, WrittenTime]
    modified_s: FileTime

    def as_durations(self) -> dict[str, str]:
        """Hours that go on beyond 23 count from the start of the experiment."""
        times = self.times.values()
        if any(time.date or time.separator == "_" for time in times) or not _are_sure(self.times):
            return {}
        if len({time.clock_s % HOUR_S for time in times}) == 1 and any(time.second for time in times):
            return {}  # only the first number changes, and the last is no round one
        return {file: f"{time.clock_s:.3f}s" for file, time in self.times.items()}

    def read_dates(self) -> Moments:
        """Decide which number of a date is the day, the month and the year."""
        readings = date_readings(self.times)
        if len(readings) < 2:
            return readings[0] if readings else {}
        confirmed = list(filter(self._fits_file_times, readings))
        if len(confirmed) == 1:
            return confirmed[0]
        plausible = [moments for moments in readings if longest_gap(moments) <= LONGEST_GAP]
        if len(plausible) == 1:
            return plausible[0]
        raise StreamtrackError(
            f"The names in {self.folder}, such as {min(self.times)} and {max(self.times)}, do not show which number "
            f"is the day and which the month, and the files' own times do not either. {REMEDY}"
        )

    def read_times_of_day(self) -> Moments:
        """Decide on which day each time lies."""
        is_sure = _are_sure(self.times)
        seconds = self._by_counter() or self._by_file_times() or self._by_longest_gap() or self._by_file_order()
        if seconds and (is_sure or _run_like_a_clock(self.times, seconds.values()) or self._were_written_at(seconds)):
            return {file: SOME_DAY + timedelta(seconds=time_s) for file, time_s in seconds.items()}
        if not is_sure:
            return {}
        raise StreamtrackError(
            f"The names in {self.folder}, such as {min(self.times)} and {max(self.times)}, give times of day without "
            f"a date. They do not show which came first, and the files' own times do not either. {REMEDY}"
        )

    def _file_times_s(self) -> dict[str, float]:
        """Return when each file was written, or nothing unless that is known of all."""
        known = {file: time_s for file in self.times if (time_s := self.modified_s(file)) is not None}
        return known if len(known) == len(self.times) else {}

    def _fits_file_times(self, moments: Moments) -> bool:
        """Whether the files were written as far apart as these moments are. The time zone may be any."""
        since_first_s = elapsed_s(moments)
        offsets_s = [written_s - since_first_s[file] for file, written_s in self._file_times_s().items()]
        return bool(offsets_s) and max(offsets_s) - min(offsets_s) <= CLOCKS_DIFFER_S

    def _were_written_at(self, seconds: Mapping[str, float]) -> bool:
        """Whether each file was written at its time by the name, give or take a small part of a step."""
        steps_s = _steps(seconds.values())
        offsets_s = [written_s - seconds[file] for file, written_s in self._file_times_s().items()]
        if not offsets_s or len(steps_s) < 2 or min(steps_s) < SHORTEST_STEP_S:
            return False
        return max(offsets_s) - min(offsets_s) <= min(steps_s) / 4

    # Each of the next four returns the seconds since the first day began, by file, or nothing if it cannot tell.

    def _by_counter(self) -> dict[str, float]:
        """A frame number beside the time gives the order."""
        numbers = {file: DIGITS.findall(parse(time.replaced_by(""), True).rest) for file, time in self.times.items()}
        varying = [field for field in zip(*numbers.values(), strict=False) if len(set(field)) > 1]
        if len(varying) != 1 or not _is_steady(map(int, varying[0])):
            return {}
        counts = dict(zip(numbers, map(int, varying[0]), strict=True))
        first_file: dict[int, str] = {}
        for file in sorted(counts, key=counts.__getitem__):
            first_file.setdefault(counts[file], file)
        firsts_s = self._in_order(first_file.values())
        seconds = {file: self._nearest_s(file, firsts_s[first_file[count]]) for file, count in counts.items()}
        # If files of one number lie further apart than the numbers do, it is a channel's and counts no frames.
        spread_s = max(abs(seconds[file] - firsts_s[first_file[count]]) for file, count in counts.items())
        return seconds if spread_s < statistics.median(_steps(firsts_s.values()) or [0]) else {}

    def _by_file_times(self) -> dict[str, float]:
        """Files that still have the time at which they were taken give the day outright."""
        written_s = self._file_times_s()
        if not written_s:
            return {}
        first = min(written_s, key=written_s.__getitem__)
        offset_s = written_s[first] - self.times[first].clock_s
        seconds = {file: self._nearest_s(file, time_s - offset_s) for file, time_s in written_s.items()}
        fits = all(abs(written_s[file] - offset_s - seconds[file]) <= CLOCKS_DIFFER_S for file in seconds)
        return seconds if fits else {}

    def _by_longest_gap(self) -> dict[str, float]:
        """A movie of less than a day leaves one clear gap on the clock's face, and begins after it."""
        clocks_s = sorted({time.clock_s for time in self.times.values()})
        gaps = [((later - earlier) % DAY_S, later) for earlier, later in pairwise([*clocks_s, clocks_s[0]])]
        *others, (longest_s, start_s) = sorted(gaps)
        if not others:
            return {}
        are_others_even = others[-1][0] <= 1.1 * others[0][0]
        if longest_s <= others[-1][0] * (1.5 if are_others_even else 2):
            return {}
        could_count_from_zero = clocks_s[0] == 0 < start_s  # as the time since the start, with the gap as a pause
        if could_count_from_zero and longest_s < DAY_S / 4:
            return {}
        return {file: start_s + (time.clock_s - start_s) % DAY_S for file, time in self.times.items()}

    def _by_file_order(self) -> dict[str, float]:
        """Files may have been copied in the order of their taking. An alphabetical order would show nothing."""
        written_s = self._file_times_s()
        if not written_s:
            return {}
        seconds = self._in_order(sorted(written_s, key=lambda file: (written_s[file], file)))
        steps_s = _steps(seconds.values())
        goes_forward = bool(steps_s) and max(steps_s) < DAY_S / 2
        return seconds if goes_forward and max(seconds.values()) >= DAY_S and _is_steady(seconds.values()) else {}

    def _in_order(self, files: Iterable[str]) -> dict[str, float]:
        """Begin a new day wherever the clock goes back from one file to the next."""
        seconds = {}
        now_s = 0.0
        for file in files:
            now_s += (self.times[file].clock_s - now_s) % DAY_S
            seconds[file] = now_s
        return seconds

    def _nearest_s(self, file: str, about_s: float) -> float:
        """Put a file's time on the day that brings it nearest to `about_s`."""
        clock_s = self.times[file].clock_s
        return clock_s + DAY_S * round((about_s - clock_s) / DAY_S)


def _may_be_times(times: Mapping[str, WrittenTime], stems: Mapping[str, str]) -> bool:
    """Whether most names hold a time that changes, and nothing suggests that those numbers are something else."""
    if 2 * len(times) <= len(stems) or len({time.digits for time in times.values()}) < 2:
        return False
    if _are_sure(times):
        if _are_counters(times):
            return False
    else:  # such numbers are taken for times only if they have six digits, pass midnight, or pass an hour with seconds
        hours = {time.hour for time in times.values()}
        may_pass_an_hour = len(hours) > 1 and all(time.has_seconds for time in times.values())
        if not (_have_six_digits(times) or may_pass_an_hour or _may_pass_midnight(times)):
            return False
    # Where 0059 is followed by 0060, neither is a time.
    with_clock = {file for file, time in times.items() if time.separator is not None}
    forms_with_clock = {DIGITS.sub("0", stems[file]) for file in with_clock}
    return all(DIGITS.sub("0", stems[file]) not in forms_with_clock for file in stems.keys() - with_clock)


def _have_six_digits(times: Mapping[str, WrittenTime]) -> bool:
    return all(time.has_seconds and time.separator == "" for time in times.values())


def _may_pass_midnight(times: Mapping[str, WrittenTime]) -> bool:
    hours = {time.hour for time in times.values()}
    return min(hours) <= 3 and max(hours) >= 20


def _are_sure(times: Mapping[str, WrittenTime]) -> bool:
    return 2 * sum(time.is_surely_a_time for time in times.values()) >= len(times)


def _are_counters(times: Mapping[str, WrittenTime]) -> bool:
    """Whether what could be a time is rather a frame number, perhaps beside those of a position or a channel."""
    if len({time.date for time in times.values()}) > 1:
        return False
    clocks = sorted({(time.hour, time.minute, int(time.second)) for time in times.values()})
    varying = [place for place in range(3) if len({clock[place] for clock in clocks}) > 1]
    if not varying:
        return True
    last = varying[-1]
    single_steps = sum(
        before[:last] == after[:last] and after[last] - before[last] == 1 for before, after in pairwise(clocks)
    )
    counts_in_ones = 2 * single_steps >= len(clocks) - 1
    if len(varying) > 1:  # a clock that counts in ones comes to 59 before it falls back
        return counts_in_ones and not any(clock[last] == 59 for clock in clocks)
    some = times[min(times)]
    is_on_the_minute = last < 2 and some.second == 0 and some.separator != ""
    return (counts_in_ones or some.separator in ("", "_")) and not is_on_the_minute


def _steps(values: Iterable[float]) -> list[float]:
    return [later - earlier for earlier, later in pairwise(sorted(set(values)))]


def _is_steady(values: Iterable[float]) -> bool:
    """Whether most steps between these values are about the usual one."""
    steps = _steps(values)
    usual = statistics.median_low(steps)
    usual_steps = [step for step in steps if abs(step - usual) <= usual / 4]
    return len(usual_steps) >= 0.75 * len(steps)


def _run_like_a_clock(times: Mapping[str, WrittenTime], seconds: Iterable[float]) -> bool:
    """Whether numbers such as 2345, 0000, 0015 or 094500, 100000, 101500 are times, given their `seconds` if so."""
    in_order = sorted(set(seconds))
    if len(in_order) < 3:
        return False
    if _may_pass_midnight(times) and _passes_in_step(in_order, DAY_S):
        return True
    # Steps of whole hours would look the same in a counter.
    has_short_steps = statistics.median_low(_steps(in_order)) < HOUR_S
    if has_short_steps and _passes_in_step(in_order, HOUR_S):
        return True
    # A counter hardly begins beyond 10,000 and then goes in wide steps.
    has_wide_steps = statistics.median_low(_steps(in_order)) >= SHORTEST_STEP_S
    return _have_six_digits(times) and in_order[0] >= HOUR_S and has_wide_steps and has_short_steps


def _passes_in_step(in_order: Sequence[float], period_s: int) -> bool:
    """Whether a step from one hour or day into the next is like the other steps."""
    across = [later - earlier for earlier, later in pairwise(in_order) if earlier // period_s < later // period_s]
    return bool(across) and min(across) <= 1.5 * statistics.median_low(_steps(in_order))
