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

    @classmethod
    def of(cls, made: set[Any], true: set[Any]) -> "Tally":
        """Count how many of the claims that were made are true."""
        return cls(len(made & true), len(true), len(made - true))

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
    true_names = np.arange(len(truth))
    links, divisions = lineage_claims(rows.track_id, rows.parent_id, names)
    true_links, true_divisions = lineage_claims(truth.track_id, truth.parent_id, true_names)
    cells = Tally.of(set(names.tolist()), set(true_names.tolist()))
    return Score(cells, Tally.of(links, true_links), Tally.of(divisions, true_divisions))


def lineage_claims(track_id: Ints, parent_id: Ints, names: Ints) -> tuple[set[Any], set[Any]]:
    """The links and the divisions of some sightings in the order of their frames, in terms of their names.

    An only child counts as its parent again.
    """
    latest: dict[int, int] = {}
    links = set()
    daughters = defaultdict(set)
    for track, parent, name in zip(track_id.tolist(), parent_id.tolist(), names.tolist(), strict=True):
        if track in latest:
            links.add((latest[track], name))
        elif parent in latest:
            daughters[latest[parent]].add(name)
        latest[track] = name
    links |= {(mother, min(children)) for mother, children in daughters.items() if len(children) == 1}
    return links, {(mother, frozenset(children)) for mother, children in daughters.items() if len(children) > 1}
