"""How each cell moves.

The functions take the rows in which cells were seen, sorted by track and frame, and each row's place in one unit.
"""

import numpy as np
import pandas as pd

from streamtrack.columns import Floats

LAGS = sorted({base * 2**power for base in (1, 3) for power in range(12)})
"""1, 2, 3, 4, 6, 8, 12 and so on, in frames."""
LAG_SHARE = 0.5
"""Of a track's length. A longer lag would rest on too few steps."""


def paths_of(rows: pd.DataFrame, places: Floats) -> pd.DataFrame:
    """By track id: the length of its `path`, its `displacement`, `directionality` and `persistence`.

    directionality = displacement / path
    persistence = the mean cosine of the angle between one step and the next
    """
    track = rows["track_id"].to_numpy()
    steps = pd.DataFrame(places).groupby(track).diff()
    lengths = pd.Series(np.linalg.norm(steps, axis=1))
    is_from_frame_before = rows["frame"].diff().to_numpy() == 1
    directions = steps.div(lengths.where(is_from_frame_before & (lengths > 0)), axis=0)
    cosines = (directions * directions.shift()).sum(axis=1, skipna=False)
    path = lengths.groupby(track).sum(min_count=1)
    displacement = (steps.groupby(track).sum(min_count=1) ** 2).sum(axis=1, skipna=False) ** 0.5
    return pd.DataFrame(
        {
            "path": path,
            "displacement": displacement,
            "directionality": displacement / path.where(path > 0),
            "persistence": cosines.groupby(track).mean(),
        }
    )


def squared_displacements(rows: pd.DataFrame, places_px: Floats, voxel_um: Floats, times_min: Floats) -> pd.DataFrame:
    """One row per track and lag, with the mean over all pairs of its frames that lie that far apart.

    MSD(lag) = mean of |place(t + lag) - place(t)|²
    """
    track = rows["track_id"].to_numpy(np.int64)
    frame = rows["frame"].to_numpy(np.int64)
    key = (track << 32) + frame
    track_length = rows.groupby("track_id")["frame"].transform("size").to_numpy()
    longest_lag = np.maximum(LAG_SHARE * track_length, 1)
    tables = []
    for lag in LAGS[: np.searchsorted(LAGS, longest_lag.max(initial=1), "right")]:
        later = np.minimum(key.searchsorted(key + lag), len(key) - 1)
        start = np.flatnonzero((key[later] == key + lag) & (lag <= longest_lag))
        moves_px = places_px[later[start]] - places_px[start]
        pairs = pd.DataFrame(
            {
                "lag_min": times_min[frame[start] + lag] - times_min[frame[start]],
                "msd_px2": (moves_px**2).sum(axis=1),
                "msd_um2": ((moves_px * voxel_um) ** 2).sum(axis=1),
            }
        ).groupby(track[start])
        table = pairs.mean().assign(pairs=pairs.size())
        table.insert(0, "lag_frames", lag)
        tables.append(table.rename_axis("track_id").reset_index())
    return pd.concat(tables).sort_values(["track_id", "lag_frames"])
