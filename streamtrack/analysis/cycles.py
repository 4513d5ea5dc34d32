"""Cell cycle times. A track that was cut short still shows that its cycle lasted at least that long."""

import numpy as np
import pandas as pd
from scipy import stats

from streamtrack.columns import Bools, Floats

FEWEST_AT_RISK = 5
"""A median must rest on this many cells that were followed for so long, or on a tenth of all."""
FEWEST_PAIRS = 5
LONG_CYCLE_QUANTILE = 0.95
SISTERS = "sisters"
MOTHER_DAUGHTER = "mother-daughter"


def cycles_of(tracks: pd.DataFrame, times_min: Floats) -> pd.DataFrame:
    """One row per track whose birth was seen, with its age when it divided or was last seen."""
    born = tracks[tracks["start_reason"] == "born"]
    divided = (born["end_reason"] == "divided").to_numpy(bool)
    first = born["first_frame"].to_numpy()
    # A division shows in the daughters' first frame.
    end = np.where(divided, born["last_frame"] + 1, born["last_frame"])
    names = born.filter(["position", "track_id", "parent_id", "cell_id", "buds", "first_frame", "end_reason"])
    return names.assign(divided=divided, age_frames=end - first, age_min=times_min[end] - times_min[first])


def kaplan_meier(ages: Floats, divided: Bools) -> pd.DataFrame:
    """For each `age`: the share of cells that are still `undivided` after it, and how many were `at_risk` at it."""
    if not len(ages):
        return pd.DataFrame({"age": ages, "undivided": np.zeros(0), "at_risk": np.zeros(0, int)})
    curve = stats.ecdf(stats.CensoredData.right_censored(ages, ~divided)).sf
    at_risk = len(ages) - np.sort(ages).searchsorted(curve.quantiles)
    return pd.DataFrame({"age": curve.quantiles, "undivided": curve.probabilities, "at_risk": at_risk})


def median_cycle(ages: Floats, divided: Bools, interval: float) -> float:
    """The age at which the Kaplan-Meier curve passes one half. NaN if too few cells were followed for that long.

    Ages are known only to the `interval` between frames. So each step of the curve is spread over one interval,
    which lets the median lie between two frames.
    """
    if not divided.any() or np.isnan(ages).any():
        return np.nan
    curve = kaplan_meier(np.round(ages / interval), divided)
    age, after, at_risk = curve.to_numpy().T
    before = np.append(1, after[:-1])
    # The curve may rest at exactly one half. Then the median lies midway between the step onto it and the step off.
    steps = np.flatnonzero((before > after) & (before > 0.5 - 1e-9) & (after < 0.5 + 1e-9))
    if not len(steps) or at_risk[steps[0]] < min(FEWEST_AT_RISK, len(ages) / 10):
        return np.nan
    share_of_step = (before[steps] - 0.5) / (before[steps] - after[steps])
    return float(interval * np.mean(age[steps] - 0.5 + share_of_step))


def relatives_of(tracks: pd.DataFrame, last_frame: int) -> pd.DataFrame:
    """One row per pair of sisters, or of a mother and a daughter, who both have a complete cycle.

    Cells that were born too late for a long cycle are left out. Only the quick ones among them could be seen to
    divide, which would make sisters seem alike, and the daughters of slow mothers seem quick.
    """
    columns = ["position", "track_id", "parent_id", "cycle_frames", "cycle_min"]
    complete = tracks[tracks["complete_cycle"]]
    long_cycle = float(complete["cycle_frames"].quantile(LONG_CYCLE_QUANTILE))
    complete = complete.loc[complete["first_frame"] + long_cycle <= last_frame, columns]
    relatives = complete.drop(columns="position").add_prefix("other_")
    sisters = complete.merge(relatives, left_on="parent_id", right_on="other_parent_id")
    sisters = sisters[sisters["track_id"] < sisters["other_track_id"]]
    mothers = complete.merge(relatives, left_on="track_id", right_on="other_parent_id")
    pairs = pd.concat([sisters.assign(relation=SISTERS), mothers.assign(relation=MOTHER_DAUGHTER)], ignore_index=True)
    cycles = ["cycle_frames", "other_cycle_frames", "cycle_min", "other_cycle_min"]
    return pairs[["position", "relation", "track_id", "other_track_id", *cycles]]


def correlation(relatives: pd.DataFrame, relation: str) -> float:
    """Spearman's correlation of the cycle times in one kind of pair. NaN with few pairs, or if all are alike."""
    pairs = relatives[relatives["relation"] == relation]
    unit = "frames" if pairs["cycle_min"].isna().any() else "min"
    cycles = pairs[[f"cycle_{unit}", f"other_cycle_{unit}"]].to_numpy(float).round(6)
    if relation == SISTERS:  # neither sister comes first, so each pair counts both ways
        cycles = np.concatenate([cycles, cycles[:, ::-1]])
    if len(pairs) < FEWEST_PAIRS or not np.ptp(cycles, axis=0).all():
        return np.nan
    return float(stats.spearmanr(cycles[:, 0], cycles[:, 1]).statistic)
