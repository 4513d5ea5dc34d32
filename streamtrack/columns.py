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
        for column in self.__dict__.values():
            return len(column)
        return 0

    def __getitem__(self, rows: Array | slice) -> Self:
        """The rows that a slice, a boolean mask or an array of indices picks."""
        columns = vars(self).items()
        if isinstance(rows, slice):
            return self._of({name: column[rows] for name, column in columns})
        index = rows.nonzero()[0] if rows.dtype.kind == "b" else rows
        return self._of({name: column.take(index, 0) for name, column in columns})

    def with_columns(self, **columns: Array) -> Self:
        """A table in which these columns are replaced. The others are shared with this one."""
        return self._of(vars(self) | columns)

    @classmethod
    def concat(cls, tables: Sequence[Self]) -> Self:
        """The rows of one or more tables, one after another."""
        columns = map(np.concatenate, zip(*[vars(table).values() for table in tables], strict=True))
        return cls._of(dict(zip(cls.__dataclass_fields__, columns, strict=True)))

    @classmethod
    def _of(cls, columns: State) -> Self:
        """Make a table without __init__, which sets frozen fields one by one and takes longer than slicing them."""
        table = object.__new__(cls)
        object.__setattr__(table, "__dict__", columns)
        return table


def prefixed(prefix: str, state: State) -> State:
    """Name the arrays of one part so that they can stand beside those of others."""
    return {f"{prefix}.{name}": array for name, array in state.items()}


def section(prefix: str, state: State) -> State:
    """The arrays of one part, by the names that they had before `prefixed`."""
    return {name.partition(".")[2]: array for name, array in state.items() if name.startswith(f"{prefix}.")}


def ranks_within(counts: Ints) -> Ints:
    """Count from 0 within each group: counts [2, 0, 3] give [0, 1, 0, 1, 2]."""
    firsts = (counts.cumsum() - counts).repeat(counts)
    ranks: Ints = np.arange(len(firsts)) - firsts
    return ranks


def renumber(values: Ints) -> tuple[Ints, Ints]:
    """np.unique with its inverse, for small non-negative numbers, without the sort."""
    present = np.zeros(values.max(initial=-1) + 1, bool)
    present[values] = True
    distinct = where(present)
    number = np.empty(len(present), np.int64)
    number[distinct] = np.arange(len(distinct))
    return distinct, number[values]


def add_up(index: Ints, values: Array, count: int = 0) -> Floats:
    """For each number from 0, the sum of the values that have it as their index. There are at least `count` sums."""
    return np.bincount(index, values, count).astype(float, copy=False)


def where(mask: Bools) -> Ints:
    """np.flatnonzero of one axis, at a fifth of its cost per call."""
    return mask.nonzero()[0]


def stable_order(keys: Array) -> Ints:
    """A stable argsort. Only numpy's unstable sorts use vector instructions, so they do the work where they can."""
    if len(keys) > 300:
        bits = len(keys).bit_length()
        if keys.dtype != np.int64:
            order = keys.argsort()
            if run_starts(keys[order]).all():
                return order
        elif not np.bitwise_or.reduce(keys) >> (63 - bits):  # there is room for each key's index below it
            packed = keys << bits | np.arange(len(keys))
            packed.sort()
            return packed & ((1 << bits) - 1)
    return keys.argsort(kind="stable")


def run_starts(values: Array) -> Bools:
    """Which values differ from the one before. The first does."""
    starts = np.empty(len(values), bool)
    starts[:1] = True
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts
