"""The challenge's terms for where a result differs from the annotations: mistakes, edges and matched divisions."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from ctc_metrics.metrics.biological.bc import is_matching

from streamtrack.columns import Floats, Ints
from streamtrack.evaluation.matching import Matches

Node = tuple[int, int]
"""Frame and label."""
Locate = Callable[[Node], Floats]
TOLERANCE_FRAMES = 1


@dataclass(frozen=True, order=True)
class Mistake:
    frame: int
    kind: str
    """missed cell, false cell, merged cells, missed link, wrong link, missed division or false division"""
    y_px: float
    x_px: float
    true_id: int
    track_id: int
    """Either id is 0 where there is none."""


class Family:
    """Lookups in a table of label, first frame, last frame and parent."""

    def __init__(self, table: Ints) -> None:
        self.span = {label: (first, last) for label, first, last, _ in table.tolist()}
        children = defaultdict(list)
        for label, _, _, parent in table.tolist():
            children[parent].append(label)
        self.children = {parent: own for parent, own in children.items() if parent}
        self.mothers = {parent: own for parent, own in self.children.items() if len(own) > 1}

    def edges(self) -> set[tuple[Node, Node]]:
        within = {((t, k), (t + 1, k)) for k, (first, last) in self.span.items() for t in range(first, last)}
        born = ((p, k) for p, own in self.children.items() for k in own)
        return within | {((self.span[p][1], p), (self.span[k][0], k)) for p, k in born}


def matched_divisions(true: Family, found: Family, matches: Matches) -> dict[int, int]:
    """{true mother: found mother}, by py-ctcmetrics' test for BC(1)."""
    ending = defaultdict(list)
    for mother in found.mothers:
        ending[found.span[mother][1]].append(mother)
    pairs = {}
    for mother, daughters in true.mothers.items():
        end = true.span[mother][1]
        for frame in range(end - TOLERANCE_FRAMES, end + TOLERANCE_FRAMES + 1):
            for other in ending[frame]:
                own = found.mothers[other]
                if is_matching(
                    *(np.int64(other), np.int64(mother), matches.mapped_ref, matches.mapped_comp, daughters, own),
                    *(end, frame, [true.span[k][0] for k in daughters], [found.span[k][0] for k in own]),
                    TOLERANCE_FRAMES,
                ):
                    pairs[mother] = other
    return pairs


def whole_cycles(true: Family, found: Family, divisions: dict[int, int]) -> float | None:
    """Of the true tracks that run from division to division, the share that one track follows between both."""
    cycles = [(mother, k) for mother, own in true.mothers.items() for k in own if k in true.mothers]
    right = sum(mother in divisions and divisions.get(k) in found.mothers[divisions[mother]] for mother, k in cycles)
    return right / len(cycles) if cycles else None


def stretches(mistakes: list[Mistake]) -> list[tuple[Mistake, int]]:
    """Those that repeat in consecutive frames with the same kind and ids, as the first and the last one's frame."""
    last: dict[Mistake, int] = {}
    running: dict[tuple[str, int, int], Mistake] = {}
    for own in sorted(mistakes):
        key = own.kind, own.true_id, own.track_id
        if key not in running or last[running[key]] != own.frame - 1:
            running[key] = own
        last[running[key]] = own.frame
    return list(last.items())
