"""Which tracks an analysis counts."""

import math
from dataclasses import dataclass

import pandas as pd

from streamtrack.errors import StreamtrackError


@dataclass(frozen=True)
class Filters:
    """Limits on a track's number of frames, and on its median area in pixels."""

    min_frames: int = 0
    min_area_px: float = 0
    max_area_px: float = math.inf

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not value >= 0:
                raise StreamtrackError(f"{name} cannot be {value}. Give 0 or more.")
        if self.min_area_px > self.max_area_px:
            raise StreamtrackError(f"No area lies from {self.min_area_px:g} to {self.max_area_px:g} px. Swap the two.")

    @property
    def limits_size(self) -> bool:
        """Whether any area is ruled out."""
        return self.min_area_px > 0 or self.max_area_px < math.inf

    def right_size(self, area_px: "pd.Series[float]") -> "pd.Series[bool]":
        """For each track, whether its area passes. One that was never measured does."""
        return ~((area_px < self.min_area_px) | (area_px > self.max_area_px))

    def words(self) -> list[str]:
        """What is left out, for a report."""
        phrases = []
        if self.min_frames > 1:
            phrases.append(f"shorter than {self.min_frames} frames")
        if self.min_area_px > 0:
            phrases.append(f"smaller than {self.min_area_px:g} px")
        if self.max_area_px < math.inf:
            phrases.append(f"larger than {self.max_area_px:g} px")
        return phrases
