"""How each cell moves.

The functions take the rows in which cells were seen, sorted by track and frame, and each row's place in one unit.
"""

import numpy as np
import pandas as pd

from streamtrack.columns import Floats, Ints, add_up

LAGS = sorted({base * 2**power for base in (1, 3) for power in range(12)})
"""1, 2, 3, 4, 6, 8, 12 and so on, in frames."""
LAG_SHARE = 0.5
"""The longest lag, as a share of a track's length. A longer one would rest on too few steps."""


def paths_of(rows: pd.DataFrame, places: Floats) -> pd.DataFrame:
    """By track id: the length of its `path`, its `displacement`, `directionality` and `persistence`.

    directionality = displacement / path
    persistence = the mean cosine of the angle between one step and the next
    """
    track_ids, track, row_counts = np.unique(rows["track_id"].to_numpy(), return_inverse=True, return_counts=True)
    is_within_track = track[1:] == track[:-1]
    steps = np.diff(places, axis=0)
    lengths = np.linalg.norm(steps, axis=1)
    path = add_up(track[1:][is_within_track], lengths[is_within_track], len(track_ids))
    last_row = row_counts.cumsum() - 1
    displacement = np.linalg.norm(places[last_row] - places[last_row - row_counts + 1], axis=1)
    path[row_counts == 1] = np.nan
    displacement[row_counts == 1] = np.nan

    # A step across a gap has no direction that could be compared with the next.
    has_direction = is_within_track & (np.diff(rows["frame"].to_numpy()) == 1) & (lengths > 0)
    turns = np.flatnonzero(has_direction[:-1] & has_direction[1:])
    dot_products = (steps[turns] * steps[turns + 1]).sum(axis=1)
    cosines = dot_products / (lengths[turns] * lengths[turns + 1])
    columns = {
        "path": path,
        "displacement": displacement,
        "directionality": displacement / np.where(path > 0, path, np.nan),
        "persistence": _means(track[turns], cosines, len(track_ids)),
    }
    return pd.DataFrame(columns, index=track_ids)


def squared_displacements(rows: pd.DataFrame, places_px: Floats, voxel_um: Floats, times_min: Floats) -> pd.DataFrame:
    """One row per track and lag, with the mean over all pairs of its frames that lie that far apart.

    MSD(lag) = mean of |place(t + lag) - place(t)|²
    """
    track_ids, track, row_counts = np.unique(rows["track_id"].to_numpy(), return_inverse=True, return_counts=True)
    frame = rows["frame"].to_numpy(np.int64)
    key = (track.astype(np.int64) << 32) + frame
    longest_lag = np.maximum(LAG_SHARE * row_counts[track], 1)
    lags = LAGS[: np.searchsorted(LAGS, longest_lag.max(initial=1), "right")]
    pair_counts = np.zeros((len(track_ids), len(lags)), np.int64)
    means = {name: np.zeros(pair_counts.shape) for name in ("lag_min", "msd_px2", "msd_um2")}
    for column, lag in enumerate(lags):
        earlier = np.flatnonzero(lag <= longest_lag)
        later = np.minimum(key.searchsorted(key[earlier] + lag), len(key) - 1)
        is_pair = key[later] == key[earlier] + lag
        earlier = earlier[is_pair]
        later = later[is_pair]
        squared_px2 = (places_px[later] - places_px[earlier]) ** 2
        by_pair = {
            "lag_min": times_min[frame[later]] - times_min[frame[earlier]],
            "msd_px2": squared_px2.sum(axis=1),
            "msd_um2": squared_px2 @ voxel_um**2,
        }
        pair_counts[:, column] = np.bincount(track[earlier], minlength=len(track_ids))
        for name, values in by_pair.items():
            means[name][:, column] = _means(track[earlier], values, len(track_ids))
    has_pairs = pair_counts > 0
    track_index, lag_index = has_pairs.nonzero()
    return pd.DataFrame(
        {
            "track_id": track_ids[track_index],
            "lag_frames": np.array(lags)[lag_index],
            **{name: values[has_pairs] for name, values in means.items()},
            "pairs": pair_counts[has_pairs],
        }
    )


def _means(index: Ints, values: Floats, count: int) -> Floats:
    """For each number below `count`, the mean of the values that have it as their index. NaN if there are none."""
    counts = np.bincount(index, minlength=count)
    return add_up(index, values, count) / np.where(counts > 0, counts, np.nan)
