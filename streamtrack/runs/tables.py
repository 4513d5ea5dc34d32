"""What the tables of cells, tracks and frames have in common."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from streamtrack.columns import Bools, Ints


def with_position(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Put a column `position` with this name first in a table, and return that same table."""
    table.insert(0, "position", pd.Series(name, table.index, str))
    return table


def stacked(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """The rows of one or more tables, as one."""
    all_tables = list(tables)
    filled = [table for table in all_tables if len(table)]
    return pd.concat(filled or all_tables[:1], ignore_index=True)


def are_checked(frames: Any, track_ids: Any, checked: Ints) -> Bools:
    """For each pair of a frame and a track, whether it is among those of `Position.checked`."""
    return np.isin((np.asarray(frames, np.int64) << 32) + np.asarray(track_ids), checked)
