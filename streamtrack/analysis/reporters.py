"""Reporter levels: above background, as a ratio of nucleus to ring, and aligned to birth and division."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from streamtrack.analysis.dark import DarkLevels
from streamtrack.columns import Floats, Ints, add_up

ALIGNMENTS = {"birth": "since_birth", "division": "since_division"}
TRACE_KEYS = ["channel", "aligned_to", "offset_frames"]
TRACE_COLUMNS = [*TRACE_KEYS, "offset_min", "cells", "signal", "ratio"]


def with_signals(rows: pd.DataFrame, channels: Sequence[str]) -> pd.DataFrame:
    """Add each channel's `signal_`, which is its mean less its local background."""
    signals = {f"signal_{channel}": rows[f"mean_{channel}"] - rows[f"background_{channel}"] for channel in channels}
    return rows.assign(**signals)


def with_ratios(rows: pd.DataFrame, channels: Sequence[str], dark_levels: DarkLevels) -> pd.DataFrame:
    """Add each channel's `dark_` and `ratio_` to rows of whole frames.

    ratio = (mean - dark) / (ring - dark)
    """
    columns = {}
    for channel in channels:
        dark = pd.Series(dark_levels.of(rows, channel), rows.index)
        columns[f"dark_{channel}"] = dark
        columns[f"ratio_{channel}"] = _ratio(rows[f"mean_{channel}"] - dark, rows[f"ring_{channel}"] - dark)
    return rows.assign(**columns)


def with_ages(rows: pd.DataFrame, tracks: pd.DataFrame, times_min: Floats) -> pd.DataFrame:
    """Add the time since the track's birth, and since its division, which is negative. Both are empty if not seen."""
    by_id = tracks.set_index("track_id")
    moments = {
        "since_birth": by_id["first_frame"][by_id["start_reason"] == "born"],
        "since_division": by_id["last_frame"][by_id["end_reason"] == "divided"] + 1,
    }
    columns = {}
    for name, frames in moments.items():
        moment_min = pd.Series(times_min[frames], frames.index)
        columns[f"{name}_frames"] = rows["frame"] - rows["track_id"].map(frames).astype(float)
        columns[f"{name}_min"] = rows["track_id"].map(moment_min).rsub(times_min[rows["frame"]])
    return rows.assign(**columns)


def level_columns(channels: Sequence[str]) -> list[str]:
    """The names of the columns `signal_` and `ratio_` of these channels."""
    return [f"{kind}_{channel}" for channel in channels for kind in ("signal", "ratio")]


def trace_sums(rows: pd.DataFrame, channels: Sequence[str]) -> list[pd.DataFrame]:
    """Sums over cells of one age, which `aligned_traces` turns into means."""
    sums = []
    for channel in channels:
        signal = rows[f"signal_{channel}"].to_numpy()
        dark = rows[f"dark_{channel}"].to_numpy()
        ring = rows[f"ring_{channel}"].to_numpy() - dark
        nucleus = np.where(np.isnan(ring), np.nan, rows[f"mean_{channel}"].to_numpy() - dark)
        for moment, name in ALIGNMENTS.items():
            levels = {"offset_min": rows[f"{name}_min"].to_numpy(), "signal": signal, "nucleus": nucleus, "ring": ring}
            offset_frames = rows[f"{name}_frames"].to_numpy()
            is_counted = ~np.isnan(offset_frames) & ~np.isnan(signal)
            offsets, index, cell_counts = np.unique(offset_frames[is_counted], return_inverse=True, return_counts=True)
            totals = {kind: _known_sums(index, values[is_counted]) for kind, values in levels.items()}
            keys = {"channel": channel, "aligned_to": moment, "offset_frames": offsets, "cells": cell_counts}
            sums.append(pd.DataFrame(keys | totals))
    return sums


def _known_sums(index: Ints, values: Floats) -> Floats:
    """For each index, the sum of those of its values that are known. NaN if none is."""
    is_known = ~np.isnan(values)
    return np.where(add_up(index, is_known) > 0, add_up(index, np.where(is_known, values, 0)), np.nan)


def aligned_traces(sums: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """For each channel, and each frame after birth or before division: the mean `signal`, and the `ratio` of means."""
    if not sums:
        return pd.DataFrame(columns=TRACE_COLUMNS)
    totals = pd.concat(sums).groupby(TRACE_KEYS, as_index=False).sum(min_count=1)
    means = totals.assign(
        offset_frames=totals["offset_frames"].astype(int),
        offset_min=totals["offset_min"] / totals["cells"],
        signal=totals["signal"] / totals["cells"],
        ratio=_ratio(totals["nucleus"], totals["ring"]),
    )
    return means[TRACE_COLUMNS]


def _ratio(nucleus: "pd.Series[float]", ring: "pd.Series[float]") -> "pd.Series[float]":
    return nucleus / ring.where(ring > 0, np.nan)
