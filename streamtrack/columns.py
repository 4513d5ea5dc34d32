"""Tables held as one array per column, so that no step needs a Python object per cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
State = dict[str, Array]
"""All that a stage remembers, as named arrays: enough to carry on in another process."""


@dataclass(frozen=True, eq=False)
class Columns:
    """Base of tables whose fields are all arrays with one entry per row."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: Array | slice) -> Self:
        columns = vars(self).values()
        if isinstance(rows, slice):
            return type(self)(*[column[rows] for column in columns])
        index = rows.nonzero()[0] if rows.dtype == bool else rows
        return type(self)(*[column.take(index, axis=0) for column in columns])

    @classmethod
    def concat(cls, tables: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*[vars(table).values() for table in tables], strict=True)))


def prefixed(prefix: str, state: State) -> State:
    """Name the arrays of one part so that they can stand beside those of others."""
    return {f"{prefix}.{name}": array for name, array in state.items()}


def section(prefix: str, state: State) -> State:
    """Undo `prefixed`."""
    return {name.partition(".")[2]: array for name, array in state.items() if name.startswith(f"{prefix}.")}


def ranks_within(counts: Ints) -> Ints:
    """Count from 0 within each group: counts [2, 0, 3] give [0, 1, 0, 1, 2]."""
    ranks: Ints = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    return ranks


def renumber(values: Ints) -> tuple[Ints, Ints]:
    """np.unique with its inverse, for small non-negative numbers, without the sort."""
    present = np.bincount(values) > 0
    return np.flatnonzero(present), (present.cumsum() - 1)[values]
