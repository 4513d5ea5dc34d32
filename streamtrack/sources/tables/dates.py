"""Reads a column of times that are written as 01:30:00, or as dates."""

import re
from datetime import timedelta

import numpy as np
import pandas as pd

from streamtrack.columns import Array, Floats
from streamtrack.sources.written_times import date_readings, elapsed_s, longest_gap, written_time

CLOCK_OR_DATE = re.compile(r"\d:\d\d|^\d+[-/.]\d+[-/.]\d+$")
ISO_DATE = r"\d{4}[-/]\d\d[-/]\d\d"
DURATION = r"(\d+ days? )?\d+:\d\d:\d\d(\.\d+)?"


def seconds_of(cells: Array) -> Floats:
    """Return seconds from hours:minutes:seconds, or since the earliest date. What is unclear gives NaN."""
    text = pd.Series(cells, dtype="string")
    is_iso = text.str.match(ISO_DATE)
    is_duration = text.str.fullmatch(DURATION)
    if is_iso.any():
        dates = pd.to_datetime(text.where(is_iso).str.replace("/", "-"), format="ISO8601", utc=True, errors="coerce")
        elapsed = dates - dates.min()
    elif is_duration.any():
        elapsed = pd.to_timedelta(text.where(is_duration), errors="coerce")
    else:
        seconds = _local_dates_s(set(cells) - {""})
        return np.array([seconds.get(cell, np.nan) for cell in cells], float)
    return np.asarray(elapsed.dt.total_seconds(), float)


def _local_dates_s(cells: set[str]) -> dict[str, float]:
    """Read dates as spreadsheets save them, with the day or the month first. Nothing is read if that is unclear."""
    times = {}
    for cell in cells:
        with_two_digits = re.sub(r"\b(\d)\b", r"0\1", cell)
        time = written_time(with_two_digits.replace("/", "-").replace(",", ""))
        if time is None:
            return {}
        times[cell] = time
    readings = date_readings(times)
    if len(readings) > 1:  # a movie goes on over midnight, where the other reading has it stop for a month
        readings = [moments for moments in readings if longest_gap(moments) < timedelta(days=1)]
    return elapsed_s(readings[0]) if len(readings) == 1 else {}
