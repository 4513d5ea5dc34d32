"""The dark level of a channel: what a pixel reads where there is no cell. A ratio of two intensities needs it as zero.

It is read from the cells that have the darkest surroundings. In a crowded field even those are cytoplasm, which would
make every ratio too extreme. Bare ground is as dark around one cell as around the next, while cytoplasm differs from
cell to cell, and that tells the two apart.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from streamtrack.columns import Floats
from streamtrack.errors import StreamtrackError
from streamtrack.runs.reader import some_of

DARK_QUANTILE = 0.05
"""The dark level is this quantile of a frame's local backgrounds."""
BARE_QUANTILE = 0.25
MOST_UNEVENNESS = 0.1
"""Between the two quantiles, the backgrounds may differ by this share of how much brighter their cells' rings are."""


def given_dark_levels(dark: float | Mapping[str, float] | None, channels: Sequence[str]) -> dict[str, float]:
    """By channel, the levels that a user gave as one number for all channels, or by name."""
    if dark is None:
        return {}
    levels = dict(dark) if isinstance(dark, Mapping) else dict.fromkeys(channels, dark)
    for channel, level in levels.items():
        if channel not in channels:
            remedy = f"Choose from: {some_of(channels)}." if channels else "This run measured no images."
            raise StreamtrackError(f"A dark level was given for {channel!r}, which is no channel. {remedy}")
        if not isinstance(level, int | float | np.number) or not math.isfinite(level):
            raise StreamtrackError(f"{level!r} is no dark level. Give what a pixel reads where there is no cell.")
    return levels


def bare_ground_level(backgrounds: Floats, rings: Floats) -> float:
    """The dark level of one frame, from each cell's local background and ring. NaN if it shows no bare ground."""
    is_measured = ~np.isnan(backgrounds) & ~np.isnan(rings)
    if not is_measured.any():
        return np.nan
    backgrounds = backgrounds[is_measured]
    dark, brightest_bare = np.quantile(backgrounds, [DARK_QUANTILE, BARE_QUANTILE])
    ring_contrast = (rings[is_measured] - backgrounds)[backgrounds <= brightest_bare].mean()
    is_even = brightest_bare - dark < MOST_UNEVENNESS * ring_contrast
    return float(dark) if is_even else np.nan


class DarkLevels:
    """Finds the dark levels of one position. It is given the frames in order."""

    def __init__(self, given: Mapping[str, float]) -> None:
        self._given = given
        self._latest: dict[str, float] = {}

    def of(self, rows: pd.DataFrame, channel: str) -> Floats:
        """The level for each row of some whole frames. A frame without bare ground gets that of the last with any."""
        if channel in self._given:
            return np.full(len(rows), self._given[channel], float)
        backgrounds = rows[f"background_{channel}"].to_numpy(float)
        rings = rows[f"ring_{channel}"].to_numpy(float)
        levels = np.empty(len(rows))
        for in_frame in rows.groupby("frame").indices.values():
            level = bare_ground_level(backgrounds[in_frame], rings[in_frame])
            if not np.isnan(level):
                self._latest[channel] = level
            levels[in_frame] = self._latest.get(channel, np.nan)
        return levels
