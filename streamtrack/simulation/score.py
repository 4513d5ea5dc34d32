"""Compares tracked rows with the simulator's truth."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from streamtrack.columns import Ints
from streamtrack.simulation.movie import Truth
from streamtrack.updates import Rows


class Claims(NamedTuple):
    """What a lineage says, in terms of the numbers of its detections."""

    links: set[tuple[int, int]]
    divisions: set[tuple[int, frozenset[int]]]
    """Each mother's last detection, with the first of each daughter."""

    @classmethod
    def of(cls, edges: Iterable[tuple[int, int]]) -> "Claims":
        """Sort pairs of an earlier and a later detection into links and divisions."""
        successors_of = defaultdict(set)
        for earlier, later in edges:
            successors_of[earlier].add(later)
        links = {(earlier, min(later)) for earlier, later in successors_of.items() if len(later) == 1}
        divisions = {(earlier, frozenset(later)) for earlier, later in successors_of.items() if len(later) > 1}
        return cls(links, divisions)


@dataclass(frozen=True)
class Tally:
    """How many true things there are, how many of those were found, and how many false ones were."""

    found: int
    true: int
    false: int

    @classmethod
    def of(cls, claimed: set[Any], true: set[Any]) -> "Tally":
        """Count how many of some claims are true."""
        return cls(len(claimed & true), len(true), len(claimed - true))

    @property
    def errors(self) -> int:
        """The number that are missed or false."""
        return self.true - self.found + self.false

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall, or 1 if there was nothing to find and nothing was claimed."""
        total = 2 * self.found + self.errors
        return 2 * self.found / total if total else 1.0


@dataclass(frozen=True)
class Score:
    """How a lineage compares with the simulator's."""

    cells: Tally
    links: Tally
    divisions: Tally
    """A division is found if its frame, its mother and both daughters are right."""


def score(rows: Rows, truth: Truth, diameter_px: float, shape: tuple[int, ...] | None = None) -> Score:
    """Score some rows. A row is a true cell if each is the other's nearest in their frame, within half a diameter.

    If the frames' `shape` is given, a row at their edge that matches no true cell is left out. The ground truth lacks
    the cells of which only a sliver is in view.
    """
    true_numbers = np.arange(len(truth))
    numbers = len(truth) + np.arange(len(rows))  # what matches no true cell gets a number of its own
    if len(rows) and len(truth):
        # The frame is one more axis, on which neighbours lie too far apart to match.
        row_points = np.column_stack([rows.centre_px, rows.frame * diameter_px])
        true_points = np.column_stack([truth.centre_px, truth.frame * diameter_px])
        distance_px, nearest_true = KDTree(true_points).query(row_points)
        nearest_row = np.asarray(KDTree(row_points).query(true_points)[1])
        is_mutual = nearest_row[nearest_true] == np.arange(len(rows))
        numbers = np.where(is_mutual & (distance_px < diameter_px / 2), nearest_true, numbers)
    if shape:
        edge_px = np.minimum(rows.centre_px, np.subtract(shape, 1) - rows.centre_px).min(axis=1)
        is_scored = (numbers < len(truth)) | (edge_px > diameter_px / 2)
        rows = rows[is_scored]
        numbers = numbers[is_scored]
    claimed = lineage_claims(rows.track_id, rows.parent_id, numbers)
    true = lineage_claims(truth.track_id, truth.parent_id, true_numbers)
    cells = Tally.of(set(numbers.tolist()), set(true_numbers.tolist()))
    return Score(cells, Tally.of(claimed.links, true.links), Tally.of(claimed.divisions, true.divisions))


def lineage_claims(track_id: Ints, parent_id: Ints, numbers: Ints) -> Claims:
    """List the links and divisions of some numbered detections, which are in the order of their frames.

    An only child counts as its parent again.
    """
    latest_of: dict[int, int] = {}
    edges = []
    for track, parent, number in zip(track_id.tolist(), parent_id.tolist(), numbers.tolist(), strict=True):
        if track in latest_of:
            edges.append((latest_of[track], number))
        elif parent in latest_of:
            edges.append((latest_of[parent], number))
        latest_of[track] = number
    return Claims.of(edges)
