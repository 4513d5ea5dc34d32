"""Groups the rows of a table by the values of some of its columns."""

import numpy as np
import pandas as pd

from streamtrack.columns import Array, Ints


def group_numbers(*columns: Array) -> Ints:
    """Number the rows from 0, so that those which agree in all these columns share a number."""
    group = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes, distinct = pd.factorize(column)
        group = pd.factorize(group * len(distinct) + codes)[0]
    return group


def count_groups(*columns: Array) -> int:
    """Return how many different rows these columns have."""
    return int(group_numbers(*columns).max()) + 1


def rows_by_group(group: Ints) -> list[Ints]:
    """Return the rows of each group, in order."""
    order = np.argsort(group, kind="stable")
    return np.split(order, group[order].searchsorted(range(1, group.max() + 1)))


def are_concurrent(position: Ints, split: Ints, moments: Array, are_times: bool) -> bool:
    """Whether the groups into which positions are `split` are there at the same time, and not one after the other.

    They are if they share a moment. If the moments `are_times`, each group may also have its own, and they take turns.
    """
    moment_count = count_groups(position, moments)
    if count_groups(split, moments) > moment_count:
        return True
    turns = 1 + np.count_nonzero(np.diff(split[np.lexsort((moments, position))]))
    return bool(are_times and turns >= 2 * count_groups(split) and turns > 0.75 * moment_count)
