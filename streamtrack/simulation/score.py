"""Compares tracked rows with the simulator's truth."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from streamtrack.columns import Ints
from streamtrack.simulation.movie import Truth
from streamtrack.updates import Rows


@dataclass(frozen=True)
class Tally:
    found: int
    true: int
    false: int

    @property
    def f1(self) -> float:
        return 2 * self.found / total if (total := self.found + self.true + self.false) else 1.0


@dataclass(frozen=True)
class Score:
    cells: Tally
    links: Tally
    divisions: Tally
    """A division is found if its frame, its mother and both daughters are right."""


def score(rows: Rows, truth: Truth, diameter_px: float) -> Score:
    """A row is a true cell if each is the other's nearest in their frame, within half a diameter."""
    names = np.arange(len(rows)) + len(truth)
    if len(rows) and len(truth):
        ours, theirs = (np.column_stack([t.centre_px, t.frame * diameter_px]) for t in (rows, truth))
        distance, nearest = KDTree(theirs).query(ours)
        mutual = np.asarray(KDTree(ours).query(theirs)[1])[nearest] == np.arange(len(rows))
        names = np.where(mutual & (distance < diameter_px / 2), nearest, names)
    pairs = zip(_claims(rows, names), _claims(truth, np.arange(len(truth))), strict=True)
    return Score(*(Tally(len(made & true), len(true), len(made - true)) for made, true in pairs))


def _claims(table: Rows | Truth, names: Ints) -> tuple[set[Any], set[Any], set[Any]]:
    """Its cells, links and divisions, in terms of the rows' names."""
    latest: dict[int, int] = {}
    links, daughters = set(), defaultdict(set)
    for track, parent, name in zip(table.track_id.tolist(), table.parent_id.tolist(), names.tolist(), strict=True):
        if track in latest:
            links.add((latest[track], name))
        elif parent:
            daughters[latest[parent]].add(name)
        latest[track] = name
    return set(names.tolist()), links, {(mother, frozenset(two)) for mother, two in daughters.items()}
