"""The table of tracks: who descends from whom, and for how long each lived."""

from typing import TYPE_CHECKING

import numpy as np

from streamtrack.columns import Floats, Ints

if TYPE_CHECKING:
    import pandas as pd


def ancestry(ids: Ints, parents: Ints) -> tuple[Ints, Ints]:
    """For tracks in the order of their ids: the index of each one's founder, and how many divisions ago that was."""
    root = np.where(parents > 0, ids.searchsorted(parents), np.arange(len(ids)))
    generation = (parents > 0).astype(np.int64)
    while (root != root[root]).any():  # each round doubles how far back a track can see
        generation, root = generation + generation[root], root[root]
    return root, generation


def with_families(tracks: "pd.DataFrame", times_s: Floats) -> "pd.DataFrame":
    """`times_s` has an entry for each frame. A cycle runs from a cell's first frame to her daughters' first."""
    ids, parents = tracks["track_id"].to_numpy(np.int64), tracks["parent_id"].to_numpy(np.int64)
    root, generation = ancestry(ids, parents)
    complete = ((tracks["start_reason"] == "born") & (tracks["end_reason"] == "divided")).to_numpy(bool)
    first = tracks["first_frame"].to_numpy(np.int64)
    after = np.where(complete, tracks["last_frame"].to_numpy(np.int64, na_value=0) + 1, first)
    times_s = np.append(times_s, np.nan)
    passed_s = times_s.take(after, mode="clip") - times_s.take(first, mode="clip")
    return tracks.assign(
        lineage_id=ids[root],
        generation=generation,
        complete_cycle=complete,
        cycle_frames=np.where(complete, after - first, np.nan),
        cycle_min=np.where(complete, passed_s / 60, np.nan),
    )
