"""A result's graph laid over the true one, once their cells are matched: what differs, and what that costs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from streamtrack.columns import Ints
from streamtrack.evaluation.matching import Matches
from streamtrack.evaluation.mistakes import Family, Locate, Mistake, Node, matched_divisions, whole_cycles

SPLIT, MISSED, FALSE, EXTRA_EDGE, MISSING_EDGE, WRONG_KIND = 5, 10, 1, 1, 1.5, 1
"""What the Cell Tracking Challenge charges for each step that turns the result into the truth."""


@dataclass(frozen=True)
class Evaluation:
    scores: dict[str, Any]
    """Flat. Scores are fractions, counts are whole numbers, and None means that there is nothing to score."""
    mistakes: list[Mistake]


class Comparison:
    """The tables hold label, first frame, last frame and parent, and a label is in every frame of its span."""

    def __init__(self, true_table: Ints, found_table: Ints, matches: Matches) -> None:
        self._true, self._found = true, found = Family(true_table), Family(found_table)
        self._true_cells = sum(map(len, matches.labels_ref))
        self._divisions = matched_divisions(true, found, matches)
        self._cells: list[tuple[str, int, int, int]] = []
        partner: dict[Node, Node] = {}
        for t, (refs, comps) in enumerate(zip(matches.mapped_ref, matches.mapped_comp, strict=True)):
            covers, seen = Counter(comps), set()
            self._cells += [("missed cell", t, ref, 0) for ref in set(matches.labels_ref[t]) - set(refs)]
            self._cells += [("false cell", t, 0, comp) for comp in set(matches.labels_comp[t]) - set(comps)]
            for ref, comp in zip(refs, comps, strict=True):
                if covers[comp] == 1:
                    partner[t, comp] = (t, ref)
                elif comp in seen:
                    self._cells.append(("merged cells", t, ref, comp))
                seen.add(comp)
        # A link is only blamed where both its cells were found.
        self._made = {(partner[a], partner[b]): (a, b) for a, b in found.edges() if a in partner and b in partner}
        self._wanted, self._present = true.edges(), set(partner.values())

    def graph_scores(self) -> dict[str, Any]:
        """TRA = 1 - min(AOGM, AOGM₀) / AOGM₀, where AOGM₀ is the cost of building the truth from nothing.

        DET is the same for the cells alone, and LNK for the edges alone.
        """
        kinds = Counter(kind for kind, *_ in self._cells)
        kept = [(true, found) for true, found in self._made.items() if true in self._wanted]
        # An edge within a track keeps its label, and one from a parent does not.
        wrong_kind = sum((a[1] == b[1]) != (c[1] == d[1]) for (a, b), (c, d) in kept)
        cells = SPLIT * kinds["merged cells"] + MISSED * kinds["missed cell"] + FALSE * kinds["false cell"]
        edges = EXTRA_EDGE * (len(self._made) - len(kept)) + MISSING_EDGE * (len(self._wanted) - len(kept))
        edges += WRONG_KIND * wrong_kind
        all_cells, all_edges = MISSED * self._true_cells, MISSING_EDGE * len(self._wanted)
        costs = {"DET": (cells, all_cells), "LNK": (edges, all_edges), "TRA": (cells + edges, all_cells + all_edges)}
        scores = {name: 1 - min(cost, most) / most if most else None for name, (cost, most) in costs.items()}
        return scores | {"AOGM": float(cells + edges)}

    def division_scores(self) -> dict[str, Any]:
        right, real, claimed = len(self._divisions), len(self._true.mothers), len(self._found.mothers)
        return {
            "division_precision": right / claimed if claimed else None,
            "division_recall": right / real if real else None,
            "division_F1": 2 * right / (real + claimed) if real else None,
            "whole_cycles": whole_cycles(self._true, self._found, self._divisions),
            "true_divisions": real,
            "found_divisions": claimed,
        }

    def mistakes(self, true_at: Locate, found_at: Locate) -> list[Mistake]:
        listed = []
        for kind, frame, ref, comp in self._differences():
            y, x = (true_at((frame, ref)) if ref else found_at((frame, comp)))[-2:].round(1).tolist()
            listed.append(Mistake(frame, kind, y, x, ref, comp))
        return sorted(listed)

    def _differences(self) -> Iterator[tuple[str, int, int, int]]:
        true, found, made, wanted, divisions = self._true, self._found, self._made, self._wanted, self._divisions
        yield from self._cells
        yield from (("wrong link", *b, made[a, b][1][1]) for a, b in made.keys() - wanted)
        yield from (("missed link", *b, 0) for a, b in wanted - made.keys() if {a, b} <= self._present)
        yield from (("missed division", true.span[k][1], k, 0) for k in true.mothers.keys() - divisions.keys())
        yield from (("false division", found.span[k][1], 0, k) for k in found.mothers.keys() - divisions.values())
