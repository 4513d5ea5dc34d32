"""Links a lesson's detections, and counts what came out right."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.linking.judge import Described, Judge
from streamtrack.linking.linker import Linker
from streamtrack.linking.method import LearnedMethod
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.linking.problem import Problem
from streamtrack.linking.weights import LinkWeights, shipped_weights
from streamtrack.simulation.score import Tally, lineage_claims
from streamtrack.training.links.known_lineage import Lesson
from streamtrack.updates import Rows, Update


@dataclass(frozen=True)
class LinkScore:
    """A link joins two successive sightings of a cell. A division is right with its mother and both daughters."""

    links: Tally
    divisions: Tally
    altered_share: float
    """Of the detections: dropped as false, or repaired as a merge or a split."""
    unproposed_share: float
    """Of the true links and divisions: neither part of a tracklet nor ever a hypothesis."""

    @property
    def errors(self) -> int:
        """Links and divisions that are missed or false."""
        return sum(tally.true - tally.found + tally.false for tally in (self.links, self.divisions))

    def __str__(self) -> str:
        return f"link F1 {self.links.f1:.4f}, division F1 {self.divisions.f1:.3f} ({self.divisions.true} divisions)"


def link_lesson(lesson: Lesson, judge: Judge) -> list[Update]:
    """All that a linker says about a lesson."""
    linker = Linker(lesson.settings, method=LearnedMethod(lesson.settings, judge))
    times_s: Sequence[float | None] = lesson.times_s or [None for _ in lesson.frames]
    updates = [linker.step(found, time_s=time_s) for found, time_s in zip(lesson.frames, times_s, strict=True)]
    return [*updates, linker.finish()]


def score_lesson(lesson: Lesson, weights: LinkWeights | None = None) -> LinkScore:
    """With these weights, or with the shipped ones."""
    offsets = np.cumsum([0, *map(len, lesson.frames)])
    recorder = _Recorder(weights or shipped_weights(), offsets)
    rows = Rows.concat([update.committed for update in link_lesson(lesson, recorder)])
    seen = rows[~rows.estimated]
    links, divisions = lineage_claims(seen.track_id, seen.parent_id, offsets[seen.frame] + seen.detections[:, 0])

    true_links, true_divisions = true_claims(lesson)
    unproposed = len(true_links - links - recorder.links) + len(true_divisions - recorder.divisions)
    return LinkScore(
        links=Tally.of(links, true_links),
        divisions=Tally.of(divisions, true_divisions),
        altered_share=1 - np.count_nonzero(seen.detections[:, 1] == NONE) / max(offsets[-1], 1),
        unproposed_share=unproposed / max(len(true_links) + len(true_divisions), 1),
    )


def true_claims(lesson: Lesson) -> tuple[set[Any], set[Any]]:
    """The true links and divisions. Detections are numbered through the whole movie."""
    offsets = np.cumsum([0, *map(len, lesson.frames)])
    number = np.concatenate([members[:, 0] + offset for members, offset in zip(lesson.members, offsets, strict=False)])
    track = np.concatenate([members[:, 1] for members in lesson.members])
    number, track = number[track > 0], track[track > 0]
    parent = np.array([lesson.parents.get(one, 0) for one in track.tolist()], np.int64)
    return lineage_claims(track, parent, number)


class _Recorder(Judge):
    """Judges as usual, and notes every link and division that it was asked about, by the numbers of the detections."""

    def __init__(self, weights: LinkWeights, offsets: Ints) -> None:
        super().__init__(weights)
        self._offsets = offsets
        self.links: set[tuple[int, int]] = set()
        self.divisions: set[tuple[int, frozenset[int]]] = set()

    def beliefs(self, gain: Floats, problem: Problem, described: dict[str, Described], nodes: Nodes) -> Floats:
        if "new link" in described:
            number = np.append(self._offsets[nodes.frame] + nodes.detection, NONE)
            joins = problem.joins
            for end, first, second in number[np.column_stack([joins.end, joins.first, joins.second])].tolist():
                if second == NONE:
                    self.links.add((end, first))
                else:
                    self.divisions.add((end, frozenset((first, second))))
        return super().beliefs(gain, problem, described, nodes)
