"""Physical units: what a pixel and a frame stand for, and how files spell that."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

MICROMETRES = {
    spelling: factor
    for factor, spellings in (
        (1e-3, "nanometer nanometre nm"),
        (1.0, "micrometer micrometre micron um μm \\u00b5m"),
        (1e3, "millimeter millimetre mm"),
        (1e4, "centimeter centimetre cm"),
        (1e6, "meter metre m"),
    )
    for spelling in spellings.split()
}
SECONDS = {
    spelling: factor
    for factor, spellings in (
        (1e-6, "microsecond us μs"),
        (1e-3, "millisecond msec ms"),
        (1.0, "second sec s"),
        (60.0, "minute min"),
        (3600.0, "hour hr h"),
        (86_400.0, "day d"),
    )
    for spelling in spellings.split()
}


def convert(value: Any, unit: Any, units: dict[str, float]) -> float | None:
    """None unless the value is a finite number and the unit is one of these."""
    name = str(unit).strip().casefold()
    factor = units.get(name) or (units.get(name.removesuffix("s")) if len(name) > 3 else None)
    try:
        return float(value) * factor if factor and math.isfinite(float(value)) else None
    except (TypeError, ValueError):
        return None


@dataclass(frozen=True)
class Calibration:
    """None means unknown, and so does a value that is not above 0, which is how files say it."""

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
        """The z step in pixels."""
        return self.z_step_um / self.pixel_size_um if self.z_step_um and self.pixel_size_um else None

    def voxel_size(self) -> tuple[float, float]:
        """Depth and width in one unit: µm if the pixel size is known, else pixels. An unknown depth is the width."""
        width = self.pixel_size_um or 1.0
        return (self.pixel_size_um and self.z_step_um) or width, width

    def step_um(self, axis: str) -> float | None:
        """The distance from one pixel to the next along the axis "x", "y" or "z"."""
        return self.z_step_um if axis == "z" else self.pixel_size_um

    def time_s(self, frame: int, stamped_s: float | None) -> float | None:
        """A frame's own timestamp, or else the time that the interval gives it."""
        return stamped_s if stamped_s is not None or not self.interval_s else frame * self.interval_s

    def over(self, other: "Calibration") -> Self:
        """These values, and the other's where these are unknown."""
        unknown = Calibration()
        return replace(self, **{k: v for k, v in vars(other).items() if getattr(self, k) == getattr(unknown, k)})
