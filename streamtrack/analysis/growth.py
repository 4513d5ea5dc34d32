"""Growth from births and deaths alone, so that cells which walk in or out of the field do not count."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from streamtrack.analysis.edge import Interior
from streamtrack.columns import Bools, Floats, Ints

MINUTES_A_DAY = 1440
LEAST_DOUBLINGS = np.log2(1.1)
"""A population grows if it gains a tenth over the movie, or if it is on its way to doubling within `SLOWEST_DAYS`."""
SLOWEST_DAYS = 3
FEWEST_FRAMES = 10
"""A shorter movie without growth is too short to be called arrested."""
FEWEST_NET_DEATHS = 5
"""Fewer may be mistakes of tracking, and do not make a population a shrinking one."""
FEWEST_INNER_DIVISIONS = 10
"""With fewer, leaving out the divisions at the edge would cost more precision than it removes bias."""
LEAST_INNER_SHARE = 0.5
"""In a field that is mostly edge, such as a narrow channel, the inner cells cannot stand for all."""
FLICKER_FRAMES = 2
"""For up to this many frames, a detector may well miss a cell, or see it in two pieces."""


class _Rate(NamedTuple):
    """A rate of growth, in doublings."""

    per_frame: float
    per_min: float


def growth_of(
    tracks: pd.DataFrame, times_min: Floats, frames: range, interior: Interior | None = None, has_edge: bool = True
) -> pd.DataFrame:
    """One row per frame: the `cells` in it, what happened since the frame before, and the `fold_growth` so far.

    fold_growth(t) = ∏ (1 + counted_divisions / counted_cells - deaths / cells), with the cells of the frame before

    The counted cells are those of the `interior`, if that has enough of them, and else all. Without `has_edge`, the
    tracker did not know where the field ends, so it could not tell the cells that left from those that were lost.
    """
    first_frames = tracks["first_frame"].to_numpy(np.int64)
    frames_after = tracks["last_frame"].to_numpy(np.int64) + 1
    start_reasons = tracks["start_reason"].to_numpy(object, copy=True)
    end_reasons = tracks["end_reason"].to_numpy(object, copy=True)

    def by_frame(frame_of_each: Ints) -> Ints:
        return np.bincount(frame_of_each, minlength=frames.stop)[: frames.stop]

    def ending(is_chosen: Bools) -> Ints:
        return by_frame(frames_after[is_chosen])

    cells = np.cumsum(by_frame(first_frames) - by_frame(frames_after))
    divides = end_reasons == "divided"
    is_flicker = (end_reasons == "lost") & (frames_after - first_frames <= FLICKER_FRAMES)
    # A daughter that is lost at once was a piece of her mother. That is neither a division nor a death.
    is_piece = is_flicker & (start_reasons == "born")
    counted_cells = cells
    counted_divisions: Ints = ending(divides) - by_frame(first_frames[is_piece])
    if interior is not None and interior.cells.sum() >= LEAST_INNER_SHARE * cells.sum():
        if np.count_nonzero(divides & interior.ends_inside) >= FEWEST_INNER_DIVISIONS:
            counted_cells = interior.cells
            counted_divisions = ending(divides & interior.ends_inside)
            counted_divisions -= by_frame(first_frames[is_piece & interior.starts_inside])
        if not has_edge:
            start_reasons[(start_reasons == "appeared") & ~interior.starts_inside] = "entered"
            end_reasons[(end_reasons == "lost") & ~interior.ends_inside] = "left"

    columns: dict[str, Any] = {
        "frame": np.arange(frames.stop),
        "time_min": times_min[: frames.stop],
        "cells": cells,
        "divisions": ending(divides),
    }
    for reason in ("died", "fused", "lost", "left"):
        columns[reason] = ending(end_reasons == reason)
    for reason in ("appeared", "entered"):
        columns[reason] = by_frame(first_frames[start_reasons == reason])
    # A cell that is missed in the movie's first or last frames seems to appear or to be lost.
    is_early = first_frames <= frames.start + FLICKER_FRAMES
    is_late = frames_after >= frames.stop - FLICKER_FRAMES
    appears = (start_reasons == "appeared") & ~is_early & ~is_flicker
    is_lost = (end_reasons == "lost") & ~is_late & ~is_flicker
    columns["deaths"] = columns["died"] + ending(is_lost) * _vanished_share(is_lost, appears)
    columns["counted_cells"] = counted_cells
    columns["counted_divisions"] = np.maximum(counted_divisions, 0)
    table = pd.DataFrame(columns).iloc[frames.start :]
    return table.assign(fold_growth=_fold_growth(table))


def growth_numbers(tables: Sequence[pd.DataFrame]) -> dict[str, Any]:
    """The state of growth, its rate and the doubling time, from the `growth_of` one or more fields of view."""
    tables = [table[table["cells"].cumsum() > 0] for table in tables]
    divisions = int(sum(table["divisions"].sum() for table in tables))
    deaths = round(sum(table["deaths"].sum() for table in tables))
    frame_count = max(map(len, tables), default=0)
    tables = [table for table in tables if len(table) > 1]
    rate = _rate(tables, [table["fold_growth"].to_numpy() for table in tables])
    rate_of_divisions = _rate(tables, [_fold_growth(table.assign(deaths=0)) for table in tables])

    if not frame_count:
        state = "no cells"
    elif divisions > deaths and _is_growth(rate, frame_count):
        state = "growing"
    elif deaths - divisions >= FEWEST_NET_DEATHS and rate.per_frame * frame_count < -LEAST_DOUBLINGS:
        state = "shrinking"
    elif _is_growth(rate_of_divisions, frame_count):
        state = "steady"
    elif frame_count >= FEWEST_FRAMES:
        state = "arrested"
    else:
        state = "too short"
    cell_frames = sum(table["cells"].to_numpy()[:-1].sum() for table in tables)
    cell_minutes = sum(table["cells"].to_numpy()[:-1] @ np.diff(table["time_min"]) for table in tables)
    return {
        "divisions": divisions,
        "deaths": deaths,
        "growth": state,
        "doubling_min": 1 / rate.per_min if state == "growing" and rate.per_min > 0 else np.nan,
        "doubling_frames": 1 / rate.per_frame if state == "growing" and rate.per_frame > 0 else np.nan,
        "doublings_per_day": rate.per_min * MINUTES_A_DAY,
        "doublings_per_frame": rate.per_frame,
        "deaths_per_cell_day": deaths * MINUTES_A_DAY / (cell_minutes or np.nan),
        "deaths_per_cell_frame": deaths / (cell_frames or np.nan),
    }


def _vanished_share(is_lost: Bools, appears: Bools) -> float:
    """The share of the lost tracks whose cells have gone. The others broke, and each goes on as one that appears."""
    lost_count = int(is_lost.sum())
    return max(0, lost_count - int(appears.sum())) / max(1, lost_count)


def _is_growth(rate: _Rate, frame_count: int) -> bool:
    is_quick = rate.per_min * MINUTES_A_DAY * SLOWEST_DAYS > 1
    return is_quick or rate.per_frame * frame_count > LEAST_DOUBLINGS


def _fold_growth(table: pd.DataFrame) -> Floats:
    """By how much the population has grown at each frame of a table of growth."""
    # Where there was no cell, none has divided or died. So one may stand in for none.
    cells_before = np.maximum(table["cells"].shift(fill_value=0).to_numpy(), 1)
    counted_before = np.maximum(table["counted_cells"].shift(fill_value=0).to_numpy(), 1)
    factors = 1 + table["counted_divisions"].to_numpy() / counted_before - table["deaths"].to_numpy() / cells_before
    # Half a cell is left of an emptied field, so that growth can go on if new cells walk in.
    return np.asarray(np.cumprod(np.maximum(factors, 0.5 / cells_before)))


def _rate(tables: Sequence[pd.DataFrame], folds: Sequence[Floats]) -> _Rate:
    """The slope of log₂ of the fold growth. Each field counts by its cells."""
    if not tables:
        return _Rate(np.nan, np.nan)
    weights = [table["cells"].sum() for table in tables]

    def mean_slope(clock: str) -> float:
        slopes = []
        for table, fold in zip(tables, folds, strict=True):
            times = table[clock].to_numpy()
            slopes.append(np.cov(times, np.log2(fold))[0, 1] / np.var(times, ddof=1))
        return float(np.average(slopes, weights=weights))

    return _Rate(per_frame=mean_slope("frame"), per_min=mean_slope("time_min"))
