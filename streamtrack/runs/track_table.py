"""The table of tracks: who descends from whom, and for how long each lived."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from streamtrack.columns import Floats
from streamtrack.runs.budding import BuddingMothers
from streamtrack.runs.families import ancestry
from streamtrack.runs.tables import are_checked, with_position

if TYPE_CHECKING:
    from streamtrack.runs.position import Position

STORED_COLUMNS = {
    "track_id": "int64",
    "parent_id": "int64",
    "first_frame": "int64",
    "start_reason": "str",
    "last_frame": "Int64",
    "end_reason": "str",
}


def track_table(position: "Position") -> pd.DataFrame:
    """One row per track whose start is committed. Its end is empty until that is committed too."""
    tracks = pd.DataFrame(position.records(), columns=list(STORED_COLUMNS)).astype(STORED_COLUMNS)
    track_ids = tracks["track_id"].to_numpy()
    founder, generation = ancestry(track_ids, tracks["parent_id"].to_numpy())
    tracks = tracks.assign(lineage_id=track_ids[founder], generation=generation)
    tracks = _with_cycles(tracks, position.times_s())

    checked = position.checked()
    frame_after = (tracks["last_frame"] + 1).to_numpy(np.int64, na_value=-1)
    tracks["start_checked"] = are_checked(tracks["first_frame"], track_ids, checked)
    tracks["end_checked"] = are_checked(frame_after, track_ids, checked)
    if position.metadata().is_budding:
        latest_start = int(tracks["first_frame"].to_numpy().max(initial=0))
        tracks = tracks.assign(**BuddingMothers(position.rows).columns(track_ids, latest_start))
    return with_position(tracks, position.name)


def _with_cycles(tracks: pd.DataFrame, times_s: Floats) -> pd.DataFrame:
    """Add the length of each complete cycle, which runs from a cell's first frame to her daughters' first."""
    is_complete = ((tracks["start_reason"] == "born") & (tracks["end_reason"] == "divided")).to_numpy(bool)
    birth = tracks["first_frame"].to_numpy()
    division = tracks["last_frame"].to_numpy(np.int64, na_value=0) + 1
    times_s = np.append(times_s, np.nan)  # for any frame after the last
    cycle_s = times_s.take(division, mode="clip") - times_s.take(birth, mode="clip")
    return tracks.assign(
        complete_cycle=is_complete,
        cycle_frames=np.where(is_complete, division - birth, np.nan),
        cycle_min=np.where(is_complete, cycle_s / 60, np.nan),
    )
