"""What `on_update` gets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from streamtrack.columns import Array
from streamtrack.runs.position import Position
from streamtrack.updates import Update

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class FrameUpdate(Update):
    """An `Update` that has been stored, and so also offers its frame's cells, measurements and masks.

    Those are read from the run when they are first asked for. Until the frame is committed, later frames can change
    its track ids, so ask within `on_update` to get those of this update.
    """

    _stored: Position = field(kw_only=True, repr=False)

    @classmethod
    def of(cls, update: Update, stored: Position) -> Self:
        """Join an update to the position that it has been stored in."""
        return cls(**vars(update), _stored=stored)

    @cached_property
    def cells(self) -> "pd.DataFrame":
        """One row for each cell of the frame, with the columns of the run's `table()`, measurements included."""
        (cells,) = self._stored.table_parts(frames=range(max(0, self.frame), self.frame + 1))
        return cells.reset_index(drop=True)

    @cached_property
    def masks(self) -> Array:
        """A label image of the frame, in which each cell's pixels hold its track id."""
        for piece in self._stored.slices(masks=True, start=max(0, self.frame), stop=self.frame + 1):
            return piece.paint(piece.rows.track_id.astype(np.int32))
        return np.zeros((0, 0), np.int32)


OnUpdate = Callable[[FrameUpdate], object] | None
