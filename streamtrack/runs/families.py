"""Follows tracks back through their mothers to the founders of their lineages."""

import numpy as np

from streamtrack.columns import Ints


def ancestry(ids: Ints, parents: Ints) -> tuple[Ints, Ints]:
    """For tracks in the order of their ids: the index of each one's founder, and how many divisions ago that was."""
    ancestor = np.where(parents > 0, ids.searchsorted(parents), np.arange(len(ids)))
    generation = (parents > 0).astype(np.int64)
    while (ancestor != ancestor[ancestor]).any():  # each round doubles how far back a track can see
        generation = generation + generation[ancestor]
        ancestor = ancestor[ancestor]
    return ancestor, generation
