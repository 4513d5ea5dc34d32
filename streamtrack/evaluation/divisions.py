"""Compares the divisions and cell cycles of a result with the true ones."""

from collections import defaultdict

import numpy as np
from ctc_metrics.metrics.biological.bc import is_matching

from streamtrack.columns import Ints
from streamtrack.evaluation.matching import Matches, Node

Edge = tuple[Node, Node]
"""A link from a cell to itself in the next frame, or to a child."""
TOLERANCE_FRAMES = 1


class LineageGraph:
    """A table of tracks (see `truth.lineage`), arranged for looking up by label."""

    def __init__(self, tracks: Ints) -> None:
        self.first_frame: dict[int, int] = {}
        self.last_frame: dict[int, int] = {}
        self.children: dict[int, list[int]] = {}
        for label, first, last, parent in tracks.tolist():
            self.first_frame[label] = first
            self.last_frame[label] = last
            if parent:
                self.children.setdefault(parent, []).append(label)
        self.daughters = {parent: children for parent, children in self.children.items() if len(children) > 1}
        """The children of each track that divides. An only child is its parent again, after a gap."""

    def edges(self) -> set[Edge]:
        """Return every link of the graph."""
        edges: set[Edge] = set()
        for label, first in self.first_frame.items():
            edges.update(((frame, label), (frame + 1, label)) for frame in range(first, self.last_frame[label]))
        for parent, children in self.children.items():
            edges.update(((self.last_frame[parent], parent), (self.first_frame[child], child)) for child in children)
        return edges


def matched_divisions(truth: LineageGraph, result: LineageGraph, matches: Matches) -> dict[int, int]:
    """Return the result's mother for each true mother whose division was found, by py-ctcmetrics' test for BC(1)."""
    result_mothers_by_end = defaultdict(list)
    for mother in result.daughters:
        result_mothers_by_end[result.last_frame[mother]].append(mother)

    matched = {}
    for true_mother, true_daughters in truth.daughters.items():
        true_end = truth.last_frame[true_mother]
        for result_end in range(true_end - TOLERANCE_FRAMES, true_end + TOLERANCE_FRAMES + 1):
            for result_mother in result_mothers_by_end[result_end]:
                result_daughters = result.daughters[result_mother]
                if is_matching(
                    np.int64(result_mother),
                    np.int64(true_mother),
                    matches.mapped_ref,
                    matches.mapped_comp,
                    true_daughters,
                    result_daughters,
                    true_end,
                    result_end,
                    [truth.first_frame[daughter] for daughter in true_daughters],
                    [result.first_frame[daughter] for daughter in result_daughters],
                    TOLERANCE_FRAMES,
                ):
                    matched[true_mother] = result_mother
    return matched


def whole_cycles(truth: LineageGraph, result: LineageGraph, divisions: dict[int, int]) -> float | None:
    """Of the true tracks that run from division to division, return the share that one track follows between both.

    `divisions` is what `matched_divisions` returns.
    """
    cycle_count = 0
    right_count = 0
    for mother, daughters in truth.daughters.items():
        for daughter in daughters:
            if daughter not in truth.daughters:
                continue
            cycle_count += 1
            if mother in divisions and divisions.get(daughter) in result.daughters[divisions[mother]]:
                right_count += 1
    return right_count / cycle_count if cycle_count else None
