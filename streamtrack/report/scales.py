"""The units in which a report speaks, and the measures by which it compares wells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from streamtrack.analysis.position import PositionAnalysis


@dataclass(frozen=True)
class Measure:
    """A column of the summary, and how it is shown."""

    column: str
    name: str
    unit: str = ""
    factor: float = 1

    @property
    def label(self) -> str:
        """The measure's name with its unit."""
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def of(self, table: pd.DataFrame) -> "pd.Series[float]":
        """The measure's values in a table, in its unit."""
        return table[self.column].astype(float) * self.factor

    def words(self, row: dict[Any, Any]) -> str:
        """The measure's value in one row of a table, with its unit."""
        value = row.get(self.column, np.nan)
        return "–" if pd.isna(value) else f"{three_digits(value * self.factor)} {self.unit}".strip()


@dataclass(frozen=True)
class Scales:
    """The units of a report. They are physical only if all positions have them, so that all can share an axis."""

    time_unit: str
    is_in_um: bool

    @classmethod
    def of(cls, fields: Sequence[PositionAnalysis]) -> Self:
        """The units that suit these positions."""
        fields = [field for field in fields if len(field.times_min)] or fields
        is_in_um = all(field.position.calibration().step_um(axis) for field in fields for axis in field.metadata.axes)
        span_min = np.max([field.interval_min * (len(field.times_min) - 1) for field in fields])
        return cls(_time_unit(float(span_min)), is_in_um)

    @property
    def has_times(self) -> bool:
        """Whether the interval is known."""
        return self.time_unit != "frames"

    def duration(self, stem: str, name: str = "") -> Measure:
        """Choose which of the columns `stem_min` and `stem_frames` to show."""
        if not self.has_times:
            return Measure(f"{stem}_frames", name, "frames")
        return Measure(f"{stem}_min", name, self.time_unit, {"h": 1 / 60, "min": 1, "s": 60}[self.time_unit])

    @property
    def time(self) -> Measure:
        """When a frame was taken."""
        return self.duration("time", "time") if self.has_times else Measure("frame", "frame")

    @property
    def doubling(self) -> Measure:
        """The population's doubling time."""
        return self.duration("doubling", "doubling time")

    @property
    def cycle(self) -> Measure:
        """The median cycle by Kaplan-Meier."""
        return self.duration("cycle_median", "median cycle")

    @property
    def speed(self) -> Measure:
        """A track's mean speed, or the median of those."""
        if self.has_times and self.is_in_um:
            return Measure("speed_um_per_min", "speed", "µm/min")
        return Measure("speed_px_per_frame", "speed", "px/frame")

    @property
    def headlines(self) -> list[Measure]:
        """What wells are compared by. Growth is a rate here, because an arrested well has no doubling time."""
        growth = Measure("doublings_per_day", "growth", "doublings a day")
        deaths = Measure("deaths_per_cell_day", "deaths", "% of cells a day", 100)
        if not self.has_times:
            growth = Measure("doublings_per_frame", "growth", "doublings in 100 frames", 100)
            deaths = Measure("deaths_per_cell_frame", "deaths", "% of cells a frame", 100)
        return [growth, self.cycle, deaths, self.speed]


def _time_unit(span_min: float) -> str:
    """The unit that suits a movie of this length, which is NaN if the interval is unknown."""
    if np.isnan(span_min):
        return "frames"
    if span_min >= 120:
        return "h"
    return "min" if span_min >= 2 else "s"


def three_digits(value: float) -> str:
    """A number to three significant digits, never with an exponent."""
    return np.format_float_positional(round(value, 9) + 0.0, precision=3, fractional=False, trim="-")
