"""Lists where a result differs from the annotations, in the challenge's own terms."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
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


def list_mistakes(
    true: Family, found: Family, matches: Matches, divisions: dict[int, int], true_at: Locate, found_at: Locate
) -> list[Mistake]:
    def mistakes() -> Iterator[tuple[str, int, int, int]]:
        partner: dict[Node, Node] = {}
        for t, (refs, comps) in enumerate(zip(matches.mapped_ref, matches.mapped_comp, strict=True)):
            covers, seen = Counter(comps), set()
            yield from (("missed cell", t, ref, 0) for ref in set(matches.labels_ref[t]) - set(refs))
            yield from (("false cell", t, 0, comp) for comp in set(matches.labels_comp[t]) - set(comps))
            for ref, comp in zip(refs, comps, strict=True):
                if covers[comp] == 1:
                    partner[t, comp] = (t, ref)
                elif comp in seen:
                    yield "merged cells", t, ref, comp
                seen.add(comp)
        # A link is only blamed where both its cells were found.
        made = {(partner[a], partner[b]): b for a, b in found.edges() if a in partner and b in partner}
        wanted, present = true.edges(), set(partner.values())
        yield from (("wrong link", *b, made[a, b][1]) for a, b in made.keys() - wanted)
        yield from (("missed link", *b, 0) for a, b in wanted - made.keys() if a in present and b in present)
        yield from (("missed division", true.span[k][1], k, 0) for k in true.mothers.keys() - divisions.keys())
        yield from (("false division", found.span[k][1], 0, k) for k in found.mothers.keys() - divisions.values())

    listed = []
    for kind, frame, ref, comp in mistakes():
        y, x = (true_at((frame, ref)) if ref else found_at((frame, comp)))[-2:].round(1).tolist()
        listed.append(Mistake(frame, kind, y, x, ref, comp))
    return sorted(listed)
