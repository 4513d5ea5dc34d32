"""Physical units: what a pixel and a frame stand for, and how files spell that."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self


def _by_spelling(spellings_by_factor: dict[float, str]) -> dict[str, float]:
    return {spelling: factor for factor, spellings in spellings_by_factor.items() for spelling in spellings.split()}


MICROMETRES = _by_spelling(
    {
        1e-3: "nanometer nanometre nm",
        1.0: "micrometer micrometre micron um μm \\u00b5m",  # ImageJ writes that last escape as it stands
        1e3: "millimeter millimetre mm",
        1e4: "centimeter centimetre cm",
        25_400.0: "inch inches",
        1e6: "meter metre m",
    }
)
"""How many micrometres each unit of length is."""
SECONDS = _by_spelling(
    {
        1e-6: "microsecond us μs",
        1e-3: "millisecond msec ms",
        1.0: "second sec s",
        60.0: "minute min",
        3600.0: "hour hr hrs h",
        86_400.0: "day d",
    }
)
"""How many seconds each unit of time is."""


def convert(value: Any, unit: Any, units: dict[str, float]) -> float | None:
    """Convert to `MICROMETRES` or `SECONDS`. Returns None unless the value is finite and the unit is one of those."""
    name = str(unit).strip().casefold().removesuffix(".")
    factor = units.get(name)
    if factor is None and len(name) > 3:  # it may be a plural
        factor = units.get(name.removesuffix("s"))
    try:
        return float(value) * factor if factor and math.isfinite(float(value)) else None
    except (TypeError, ValueError):
        return None


@dataclass(frozen=True)
class Calibration:
    """The size of a pixel and the time between frames.

    None means unknown. So does a value that is not above 0, which is how files say it.
    """

    pixel_size_um: float | None = None
    z_step_um: float | None = None
    interval_s: float | None = None
    stage_axes: tuple[float, ...] = (1.0, 0.0, 0.0, 1.0)
    """The matrix, row by row, that turns a move (x, y) in the image into one of the stage. Both are in µm."""

    def __post_init__(self) -> None:
        for name in ("pixel_size_um", "z_step_um", "interval_s"):
            value = getattr(self, name)
            object.__setattr__(self, name, float(value) if value and 0 < value < math.inf else None)
        object.__setattr__(self, "stage_axes", tuple(self.stage_axes))

    @property
    def voxel_depth(self) -> float | None:
        """The distance between planes in units of a pixel's width, or None if either is unknown."""
        return self.z_step_um / self.pixel_size_um if self.z_step_um and self.pixel_size_um else None

    def voxel_size(self) -> tuple[float, float]:
        """Return a voxel's depth and width: in µm, or else in pixels. One of unknown depth is a cube."""
        if self.pixel_size_um is None:
            return 1.0, 1.0
        return self.z_step_um or self.pixel_size_um, self.pixel_size_um

    def step_um(self, axis: str) -> float | None:
        """The distance from one pixel to the next along the axis "x", "y" or "z"."""
        return self.z_step_um if axis == "z" else self.pixel_size_um

    def time_s(self, frame: int, stamped_s: float | None) -> float | None:
        """Return a frame's own timestamp, or else the time that the interval gives it."""
        return stamped_s if stamped_s is not None or not self.interval_s else frame * self.interval_s

    def over(self, fallback: "Calibration") -> Self:
        """Return these values, with those of `fallback` where these are unknown."""
        unknown = Calibration()
        lacking = [name for name, value in vars(self).items() if value == getattr(unknown, name)]
        return replace(self, **{name: getattr(fallback, name) for name in lacking})
