"""Growth from births and deaths alone, so that cells which walk in or out of the field do not count."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from streamtrack.columns import Floats, Ints

MINUTES_A_DAY = 1440
CLOCKS = ("frame", "time_min")
LEAST_DOUBLINGS = np.log2(1.1)
"""A population grows if it gains a tenth over the movie, or if it is on its way to doubling within `SLOWEST_DAYS`."""
SLOWEST_DAYS = 3
FEWEST_FRAMES = 10
"""A shorter movie without growth is too short to be called arrested."""
FEWEST_NET_DEATHS = 5
"""Fewer may be mistakes of tracking, and do not make a population a shrinking one."""


def growth_of(tracks: pd.DataFrame, times_min: Floats, frames: range) -> pd.DataFrame:
    """One row per frame: the `cells` in it, what happened since the frame before, and the `fold_growth` so far.

    fold_growth(t) = ∏ (1 + (divisions - deaths) / cells in the frame before)
    """

    def count(frame: "pd.Series[int]") -> Ints:
        return np.bincount(frame, minlength=frames.stop + 1)[: frames.stop]

    def started(reason: str) -> Ints:
        return count(tracks["first_frame"][tracks["start_reason"] == reason])

    def ended(reason: str) -> Ints:
        return count(tracks["last_frame"][tracks["end_reason"] == reason] + 1)

    table = pd.DataFrame(
        {
            "frame": np.arange(frames.stop),
            "time_min": times_min[: frames.stop],
            "cells": np.cumsum(count(tracks["first_frame"]) - count(tracks["last_frame"] + 1)),
            "divisions": ended("divided"),
            **{reason: ended(reason) for reason in ("died", "fused", "lost", "left")},
            **{reason: started(reason) for reason in ("appeared", "entered")},
        }
    ).iloc[frames.start :]
    # A broken track is one lost cell and one that appears. Only the losses beyond those are cells that have gone.
    vanished = max(0, table["lost"].sum() - table["appeared"].sum())
    table["deaths"] = table["died"] + table["lost"] * vanished / max(1, table["lost"].sum())
    table["fold_growth"] = _fold_growth(table["cells"], table["divisions"] - table["deaths"])
    return table


def growth_numbers(fields: Sequence[pd.DataFrame]) -> dict[str, Any]:
    """The state of growth, its rate and the doubling time, from the `growth_of` one or more fields of view."""
    fields = [field[field["cells"].cumsum() > 0] for field in fields]
    fields = [field for field in fields if len(field)]
    divisions = int(sum(field["divisions"].sum() for field in fields))
    deaths = round(sum(field["deaths"].sum() for field in fields))
    frame_count = max(map(len, fields), default=0)
    fields = [field for field in fields if len(field) > 1]
    folds = [field["fold_growth"].to_numpy() for field in fields]
    per_frame, per_min = _rates(fields, folds)
    folds_without_deaths = [_fold_growth(field["cells"], field["divisions"]) for field in fields]

    cell_frames = sum(field["cells"][:-1].sum() for field in fields)
    cell_minutes = sum(field["cells"][:-1].to_numpy() @ np.diff(field["time_min"]) for field in fields)

    def is_growth(doublings_per_frame: float, doublings_per_min: float) -> bool:
        is_quick = doublings_per_min * MINUTES_A_DAY * SLOWEST_DAYS > 1
        return is_quick or doublings_per_frame * frame_count > LEAST_DOUBLINGS

    if not frame_count:
        state = "no cells"
    elif divisions > deaths and is_growth(per_frame, per_min):
        state = "growing"
    elif deaths - divisions >= FEWEST_NET_DEATHS and per_frame * frame_count < -LEAST_DOUBLINGS:
        state = "shrinking"
    elif is_growth(*_rates(fields, folds_without_deaths)):
        state = "steady"
    else:
        state = "arrested" if frame_count >= FEWEST_FRAMES else "too short"
    return {
        "divisions": divisions,
        "deaths": deaths,
        "growth": state,
        "doubling_min": 1 / per_min if state == "growing" and per_min > 0 else np.nan,
        "doubling_frames": 1 / per_frame if state == "growing" and per_frame > 0 else np.nan,
        "doublings_per_day": per_min * MINUTES_A_DAY,
        "doublings_per_frame": per_frame,
        "deaths_per_cell_day": deaths * MINUTES_A_DAY / (cell_minutes or np.nan),
        "deaths_per_cell_frame": deaths / (cell_frames or np.nan),
    }


def _fold_growth(cells: "pd.Series[int]", gained: "pd.Series[Any]") -> Floats:
    before = cells.shift(fill_value=0).to_numpy(float)
    # Half a cell stands for none, so that growth can go on if new cells walk into an emptied field.
    after = np.maximum(before + gained.to_numpy(float), 0.5)
    return np.cumprod(np.divide(after, before, out=np.ones(len(before)), where=before > 0))


def _rates(fields: Sequence[pd.DataFrame], folds: Sequence[Floats]) -> tuple[float, float]:
    """Doublings per frame and per minute: the slope of log₂ of the fold growth. Fields count by their cells."""
    if not fields:
        return np.nan, np.nan
    slopes = [
        [np.cov(field[clock], np.log2(fold))[0, 1] / np.var(field[clock].to_numpy(), ddof=1) for clock in CLOCKS]
        for field, fold in zip(fields, folds, strict=True)
    ]
    per_frame, per_min = np.average(slopes, axis=0, weights=[field["cells"].sum() for field in fields])
    return float(per_frame), float(per_min)
