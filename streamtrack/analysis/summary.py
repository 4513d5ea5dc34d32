"""The headline numbers of a position, or of the positions of one well taken together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from streamtrack.analysis.cycles import MOTHER_DAUGHTER, SISTERS, correlation, median_cycle
from streamtrack.analysis.growth import growth_numbers
from streamtrack.analysis.position import SPEEDS, PositionAnalysis
from streamtrack.reasons import END_REASONS
from streamtrack.runs.grading.grader import GRADES

MEDIANS = ["area_px", "area_um2", "volume_um3", *SPEEDS, "persistence", "directionality"]
COUNTS = ("frames", "interval_min", "tracks", "complete_cycles", "cut_short_cycles", "sister_pairs")
"""The columns that describe the data rather than the cells. Conditions are not compared by them."""


def numbers_of(fields: Sequence[PositionAnalysis]) -> dict[str, Any]:
    """One row of the summary. What cannot be known is NaN."""
    tracks = pd.concat([field.measured_tracks for field in fields])
    cycles = pd.concat([field.cycles for field in fields])
    relatives = pd.concat([field.relatives for field in fields])
    counts = [field.growth["cells"] for field in fields if len(field.growth)]
    interval_min = float(np.min([field.interval_min for field in fields]))
    numbers = {
        "grade": max((field.quality.grade for field in fields), key=GRADES.index),
        "frames": max(len(field.frames) for field in fields),
        "interval_min": interval_min,
        "cells_first": sum(int(cells.iloc[0]) for cells in counts),
        "cells_last": sum(int(cells.iloc[-1]) for cells in counts),
        "tracks": len(tracks),
        **growth_numbers([field.growth for field in fields]),
        **_median_cycles("cycle_median", cycles, interval_min),
        "complete_cycles": int(cycles["divided"].sum()),
        "cut_short_cycles": int((~cycles["divided"]).sum()),
    }
    if "buds" in cycles:
        numbers |= _median_cycles("mother_cycle_median", cycles[cycles["buds"] > 0], interval_min)
        numbers |= _median_cycles("daughter_cycle_median", cycles[cycles["buds"] == 0], interval_min)
    numbers["sister_pairs"] = int((relatives["relation"] == SISTERS).sum())
    numbers["sister_correlation"] = correlation(relatives, SISTERS)
    numbers["mother_daughter_correlation"] = correlation(relatives, MOTHER_DAUGHTER)
    for fate in END_REASONS:
        if fate != "run ended":
            numbers[f"{fate}_share"] = (tracks["end_reason"] == fate).mean()
    levels = [name for name in tracks.columns if name.startswith(("signal_", "ratio_"))]
    for name in tracks.filter([*MEDIANS, *levels]).columns:
        numbers[name] = _median_by_frames(tracks[name], tracks["frames"])
    return numbers


def _median_cycles(name: str, cycles: pd.DataFrame, interval_min: float) -> dict[str, float]:
    divided = cycles["divided"].to_numpy(bool)
    return {
        f"{name}_min": median_cycle(cycles["age_min"].to_numpy(float), divided, interval_min),
        f"{name}_frames": median_cycle(cycles["age_frames"].to_numpy(float), divided, 1),
    }


def _median_by_frames(values: "pd.Series[float]", frames: "pd.Series[int]") -> float:
    """A median in which each track counts by its length, so that short fragments do not outvote the cells."""
    known = values.notna().to_numpy()
    if not known.any():
        return np.nan
    return float(
        np.quantile(values.to_numpy(float)[known], 0.5, weights=frames.to_numpy()[known], method="inverted_cdf")
    )
