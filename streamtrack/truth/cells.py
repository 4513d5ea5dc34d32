"""The table of annotated cells: where each cell is in each frame."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Columns, Floats, Ints

KINDS = ("box", "ellipse", "click")
"""The ways in which a cell can be annotated. `Cells.kind` holds indices into this."""
BOX, ELLIPSE, CLICK = range(len(KINDS))


@dataclass(frozen=True, eq=False)
class Cells(Columns):
    """Annotated cells, with one row for each cell in each frame."""

    frame: Ints
    """Frames count from 0."""
    track_id: Ints
    centre_px: Floats
    """(N, 2): y and x."""
    covariance_px2: Floats
    """(N, 2, 2): the covariance of the filled ellipse. A box has its inscribed ellipse, and a click a nominal disc."""
    kind: Ints
    """BOX, ELLIPSE or CLICK."""

    @classmethod
    def none(cls) -> Self:
        """Return a table without rows."""
        no_numbers = np.zeros(0, np.int64)
        return cls(no_numbers, no_numbers, np.zeros((0, 2)), np.zeros((0, 2, 2)), no_numbers)

    def in_order(self) -> Self:
        """Return the rows sorted by frame, and within a frame by track."""
        return self[np.lexsort((self.track_id, self.frame))]

    def in_frame(self, frame: int) -> Self:
        """Return the rows of one frame. The table must be sorted by frame."""
        start, stop = self.frame.searchsorted([frame, frame + 1])
        return self[start:stop]
