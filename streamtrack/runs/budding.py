"""Follows a budding mother through her tracks.

A new bud ends its mother's track, and both go on as daughters of that track. The larger of the two is the mother.
"""

from collections.abc import Callable

import numpy as np

from streamtrack.columns import Ints
from streamtrack.updates import Rows

BATCH_FRAMES = 100


class BuddingMothers:
    """Knows which tracks are one cell. It reads each frame's rows once, and only as far as it is asked."""

    def __init__(self, read_rows: Callable[[int, int], Rows]) -> None:
        """`read_rows(start, stop)` gives the rows of those frames, in order."""
        self._read_rows = read_rows
        self._next_frame = 1
        self._mothers: dict[int, tuple[int, int]] = {}
        """For each track that continues a mother: the id of her first track, and her number of buds so far."""

    def columns(self, track_ids: Ints, last_frame: int) -> dict[str, Ints]:
        """The columns `cell_id` and `buds`, for tracks that begin no later than `last_frame`."""
        for start in range(self._next_frame, last_frame + 1, BATCH_FRAMES):
            self._next_frame = min(start + BATCH_FRAMES, last_frame + 1)
            self._follow(self._read_rows(start - 1, self._next_frame))
        distinct, index = np.unique(track_ids, return_inverse=True)
        cells = np.array([self._cell(track_id) for track_id in distinct.tolist()], np.int64).reshape(-1, 2)
        return {"cell_id": cells[index, 0], "buds": cells[index, 1]}

    def _cell(self, track_id: int) -> tuple[int, int]:
        return self._mothers.get(track_id, (track_id, 0))

    def _follow(self, rows: Rows) -> None:
        """Find the mother of each budding for which these rows hold both the frame before and the frame after."""
        first_rows = rows[np.unique(rows.track_id, return_index=True)[1]]
        backwards = rows[::-1]
        last_rows = backwards[np.unique(backwards.track_id, return_index=True)[1]]
        newborn = first_rows[np.isin(first_rows.parent_id, last_rows.track_id)]
        parents = last_rows[last_rows.track_id.searchsorted(newborn.parent_id)]

        size = np.linalg.det(newborn.covariance_px2)
        distance_px = np.linalg.norm(newborn.centre_px - parents.centre_px, axis=1)
        # Bare points all have one size. Then the mother is the one that stayed in her place.
        newborn = newborn[np.lexsort((distance_px, -size, newborn.parent_id))]
        _, largest, daughter_counts = np.unique(newborn.parent_id, return_index=True, return_counts=True)
        mothers = newborn[largest]
        for row in np.argsort(mothers.frame).tolist():
            cell_id, buds = self._cell(int(mothers.parent_id[row]))
            # A correction may have deleted the bud.
            new_buds = int(daughter_counts[row]) - 1
            self._mothers[int(mothers.track_id[row])] = cell_id, buds + new_buds
