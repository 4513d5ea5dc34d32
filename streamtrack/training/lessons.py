"""Turns a movie with known lineage into examples for the link weights, by running the real linker over it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streamtrack.columns import Bools, Floats, Ints
from streamtrack.detections import Detections
from streamtrack.linking.features import Described
from streamtrack.linking.linker import Linker
from streamtrack.linking.method import LearnedMethod
from streamtrack.linking.nodes import NONE
from streamtrack.linking.problem import Problem, Verdict
from streamtrack.linking.solver import solve
from streamtrack.linking.weights import KINDS, LinkWeights
from streamtrack.linking.window import Window
from streamtrack.settings import Settings

UNKNOWN = -1
"""In place of a true track, for a detection where the truth does not look."""


@dataclass(frozen=True, eq=False)
class Lesson:
    frames: list[Detections]
    members: list[Ints]
    """For each frame, (K, 2): each detection with each true track that it shows. A false one has none."""
    parents: dict[int, int]
    """Of the true tracks that were born in a division."""


Examples = dict[str, tuple[Floats, Bools]]
"""For each kind of hypothesis: features, and whether it was right."""


def collect(lessons: Iterable[Lesson], weights: LinkWeights, seed: int, share: float = 0.5) -> Examples:
    """Look at a random `share` of the windows that these weights lead to."""
    found: dict[str, list[tuple[Floats, Bools]]] = defaultdict(list)
    rng = np.random.default_rng(seed)
    for lesson in lessons:
        teacher = _Teacher(lesson, weights, found)
        linker = Linker(method=teacher)
        for detections in lesson.frames:
            teacher.watching = rng.random() < share
            linker.step(detections)
    return {
        kind: (np.concatenate([x for x, _ in found[kind]]), np.concatenate([y for _, y in found[kind]]))
        for kind in KINDS
        if found[kind]
    }


class _Teacher(LearnedMethod):
    """Links as usual, and notes what was asked together with the right answer."""

    def __init__(self, lesson: Lesson, weights: LinkWeights, found: dict[str, list[tuple[Floats, Bools]]]) -> None:
        super().__init__(Settings(), weights)
        self.watching = False
        self._found = found
        self._asked: dict[str, Described] = {}
        self._offsets = np.cumsum([0, *map(len, lesson.frames)])
        self._tracks = np.zeros((self._offsets[-1], 2), np.int64)
        self._partial = np.zeros(self._offsets[-1], bool)
        for offset, members in zip(self._offsets, lesson.members, strict=False):
            detection, track = members[:, 0] + offset, members[:, 1]
            self._tracks[detection, 1], self._tracks[detection[::-1], 0] = track, track[::-1]
            names, counts = np.unique(track, return_counts=True)
            self._partial[detection] = counts[names.searchsorted(track)] > 1
        self._parent = np.zeros(self._tracks.max(initial=0) + 2, np.int64)
        for track_id, parent in lesson.parents.items():
            if track_id < len(self._parent) - 1:
                self._parent[track_id] = parent

    def chance(self, kind: str, described: Described) -> Floats:
        self._asked[kind] = described
        return super().chance(kind, described)

    def judge(self, window: Window, problem: Problem) -> Verdict:
        self._asked = {}
        verdict = super().judge(window, problem)
        if self.watching and self._asked:
            number = self._offsets[window.nodes.frame] + window.nodes.detection
            right = solve(self._merit(window, problem, number), problem.user, problem.slot, 0.05)[0]
            blind = self._tracks[number[problem.slot // 2], 0] == UNKNOWN
            known = np.bincount(problem.user, blind, len(right)) == 0
            for kind, asked in self._asked.items():
                kept = known[asked.hypotheses]
                self._found[kind].append((asked.features[kept], right[asked.hypotheses[kept]]))
        return verdict

    def _merit(self, window: Window, problem: Problem, number: Ints) -> Floats:
        """Gains under which the best packing is the one nearest the truth."""
        nodes, joins, repairs = window.nodes, window.joins, window.repairs
        tracks = np.vstack([self._tracks[number], [0, 0]])  # NONE reads the spare last row
        partial, mothers = np.append(self._partial[number], False), self._parent[tracks]

        def share(a: Ints, b: Ints) -> Bools:
            return np.asarray(((a[..., None] == b[..., None, :]) & (a[..., None] > 0)).any(axis=(-1, -2)))

        end, first, second = joins.end, joins.first, joins.second
        same, born = share(tracks[end], tracks[first]), share(tracks[end], mothers[first])
        # Sisters seen as one at first are best called a division when they part.
        twins = (tracks[end, 0] != tracks[end, 1]) & (mothers[end, 0] == mothers[end, 1]) & (mothers[end, 0] > 0)
        divides = born & share(tracks[end], mothers[second]) | twins & same & share(tracks[end], tracks[second])
        divides &= ~share(tracks[first], tracks[second])
        join = np.where(second == NONE, np.where(same, 1, 0.4 * born), 1.6 * divides)
        join *= 1 - 0.05 * (nodes.frame[first] - nodes.frame[end]) + 0.001 * np.clip(joins.weight, -30, 30)

        linked = share(tracks[repairs.ends], tracks[repairs.starts]) | (repairs.ends == NONE)
        covers = share(tracks[repairs.ends][:, :, None], tracks[repairs.inside][:, None])
        covers |= (repairs.ends == NONE)[:, :, None] | (repairs.inside == NONE)[:, None]
        distinct = ~share(tracks[repairs.ends[:, 0]], tracks[repairs.ends[:, 1]])
        slots = np.bincount(problem.user, minlength=len(joins) + len(repairs))[len(joins) :][: len(repairs)]
        repair = 0.7 * slots * (linked.all(axis=1) & covers.all(axis=(1, 2)) & distinct)

        heads, tails = problem.heads, problem.tails
        false = (tracks[heads, 0] == 0) * (tracks[tails, 0] == 0) + 0.02 * partial[heads] * partial[tails]
        return np.concatenate([join, repair, false])


def overlaps(detections: Detections, truth: Ints) -> Ints:
    """Members, from a label image of true outlines or markers: where either covers over half the other."""
    assert detections.masks is not None
    owner = detections.masks.owner.repeat(detections.masks.length).astype(np.int64)
    pairs, shared = np.unique(owner << 32 | truth.ravel()[detections.masks.pixels()], return_counts=True)
    detection, track = pairs >> 32, pairs & 0xFFFFFFFF
    smaller = np.minimum(detections.area_px[detection], np.bincount(truth.ravel())[track])
    members: Ints = np.column_stack([detection, track])[(track > 0) & (2 * shared > smaller)]
    return members
