"""Lays a result's graph over the true one, once their cells are matched: what differs, and what that costs."""

from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from streamtrack.columns import Ints
from streamtrack.evaluation.divisions import Edge, LineageGraph, matched_divisions, whole_cycles
from streamtrack.evaluation.matching import Matches, Node, Scores


class Kind(StrEnum):
    """The ways in which a result can differ from the ground truth."""

    MISSED_CELL = "missed cell"
    FALSE_CELL = "false cell"
    MERGED_CELLS = "merged cells"
    MISSED_LINK = "missed link"
    WRONG_LINK = "wrong link"
    MISSED_DIVISION = "missed division"
    FALSE_DIVISION = "false division"


class Difference(NamedTuple):
    """One difference between the graphs. A label is 0 where that side has no cell."""

    kind: Kind
    frame: int
    true_label: int
    result_label: int


# What the Cell Tracking Challenge charges for each step that turns the result into the ground truth.
CELL_COSTS = {Kind.MERGED_CELLS: 5, Kind.MISSED_CELL: 10, Kind.FALSE_CELL: 1}
EXTRA_EDGE_COST = 1
MISSING_EDGE_COST = 1.5
WRONG_EDGE_KIND_COST = 1


class Comparison:
    """Compares two tables of tracks (see `truth.lineage`), in which each label is in every frame of its span."""

    def __init__(self, true_tracks: Ints, result_tracks: Ints, matches: Matches) -> None:
        self._truth = LineageGraph(true_tracks)
        self._result = LineageGraph(result_tracks)
        self._divisions = matched_divisions(self._truth, self._result, matches)
        self._true_cell_count = sum(len(labels) for labels in matches.labels_ref)
        self._cell_differences = list(_cell_differences(matches))
        self._true_edges = self._truth.edges()

        true_cell_of = _sole_matches(matches)
        self._matched_true_cells = set(true_cell_of.values())
        self._result_edges: dict[Edge, Edge] = {}
        """The result's edges whose cells are both matched, each under the pair of true cells that it joins."""
        for start, end in self._result.edges():
            if start in true_cell_of and end in true_cell_of:
                self._result_edges[true_cell_of[start], true_cell_of[end]] = (start, end)

    def graph_scores(self) -> Scores:
        """Compute the challenge's measures. AOGM is the cost of turning the result into the ground truth.

        TRA = 1 - min(AOGM, AOGM₀) / AOGM₀, where AOGM₀ is the cost of building the ground truth from nothing.
        DET is the same for the cells alone, and LNK for the edges alone.
        """
        right_edges = self._result_edges.keys() & self._true_edges
        wrong_kind_count = sum(_is_to_child(edge) != _is_to_child(self._result_edges[edge]) for edge in right_edges)
        edge_cost = (
            EXTRA_EDGE_COST * (len(self._result_edges) - len(right_edges))
            + MISSING_EDGE_COST * (len(self._true_edges) - len(right_edges))
            + WRONG_EDGE_KIND_COST * wrong_kind_count
        )
        cell_cost = sum(CELL_COSTS[difference.kind] for difference in self._cell_differences)
        cost_of_all_cells = CELL_COSTS[Kind.MISSED_CELL] * self._true_cell_count
        cost_of_all_edges = MISSING_EDGE_COST * len(self._true_edges)
        return {
            "DET": _share_saved(cell_cost, cost_of_all_cells),
            "LNK": _share_saved(edge_cost, cost_of_all_edges),
            "TRA": _share_saved(cell_cost + edge_cost, cost_of_all_cells + cost_of_all_edges),
            "AOGM": float(cell_cost + edge_cost),
        }

    def division_scores(self) -> Scores:
        """Compute the precision, recall and F1 of the divisions, and the share of whole cell cycles that are right."""
        right_count = len(self._divisions)
        true_count = len(self._truth.daughters)
        result_count = len(self._result.daughters)
        return {
            "division_precision": right_count / result_count if result_count else None,
            "division_recall": right_count / true_count if true_count else None,
            "division_F1": 2 * right_count / (true_count + result_count) if true_count else None,
            "whole_cycles": whole_cycles(self._truth, self._result, self._divisions),
            "true_divisions": true_count,
            "found_divisions": result_count,
        }

    def differences(self) -> Iterator[Difference]:
        """Yield every difference, in no particular order. A link is only blamed where both its cells are matched."""
        yield from self._cell_differences
        for edge in self._result_edges.keys() - self._true_edges:
            _, (frame, true_label) = edge
            _, (_, result_label) = self._result_edges[edge]
            yield Difference(Kind.WRONG_LINK, frame, true_label, result_label)
        for start, end in self._true_edges - self._result_edges.keys():
            if {start, end} <= self._matched_true_cells:
                frame, true_label = end
                yield Difference(Kind.MISSED_LINK, frame, true_label, 0)
        for mother in self._truth.daughters.keys() - self._divisions.keys():
            yield Difference(Kind.MISSED_DIVISION, self._truth.last_frame[mother], mother, 0)
        for mother in self._result.daughters.keys() - self._divisions.values():
            yield Difference(Kind.FALSE_DIVISION, self._result.last_frame[mother], 0, mother)


def _cell_differences(matches: Matches) -> Iterator[Difference]:
    """Yield the missed and the false cells, and each further true cell that one cell of the result covers."""
    for frame, (true_labels, result_labels) in enumerate(zip(matches.mapped_ref, matches.mapped_comp, strict=True)):
        for true_label in set(matches.labels_ref[frame]) - set(true_labels):
            yield Difference(Kind.MISSED_CELL, frame, true_label, 0)
        for result_label in set(matches.labels_comp[frame]) - set(result_labels):
            yield Difference(Kind.FALSE_CELL, frame, 0, result_label)
        seen = set()
        for true_label, result_label in zip(true_labels, result_labels, strict=True):
            if result_label in seen:
                yield Difference(Kind.MERGED_CELLS, frame, true_label, result_label)
            seen.add(result_label)


def _sole_matches(matches: Matches) -> dict[Node, Node]:
    """Return the true cell for each cell of the result that covers exactly one."""
    true_cell_of = {}
    for frame, (true_labels, result_labels) in enumerate(zip(matches.mapped_ref, matches.mapped_comp, strict=True)):
        covered_count = Counter(result_labels)
        for true_label, result_label in zip(true_labels, result_labels, strict=True):
            if covered_count[result_label] == 1:
                true_cell_of[frame, result_label] = (frame, true_label)
    return true_cell_of


def _is_to_child(edge: Edge) -> bool:
    (_, start_label), (_, end_label) = edge
    return start_label != end_label


def _share_saved(cost: float, cost_from_nothing: float) -> float | None:
    if not cost_from_nothing:
        return None
    return 1 - min(cost, cost_from_nothing) / cost_from_nothing
