"""Links the detections of a known movie, and counts what came out right."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.linking.ilp.problem import Problem
from streamtrack.linking.learned.method import LearnedMethod
from streamtrack.linking.learned.scorer import Described, Scorer
from streamtrack.linking.linker import Linker
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.linking.weights import LinkWeights, shipped_weights
from streamtrack.simulation.score import Claims, Tally, lineage_claims
from streamtrack.training.links.known_movie import KnownMovie
from streamtrack.updates import Rows, Update


@dataclass(frozen=True)
class LinkScore:
    """A link joins two successive detections of a cell. A division is right with its mother and both daughters."""

    links: Tally
    divisions: Tally
    altered_share: float
    """Of the detections: dropped as false, or repaired as a merge or a split."""
    unproposed_share: float
    """Of the true links and divisions: neither part of a tracklet nor ever a hypothesis."""

    @property
    def errors(self) -> int:
        """The number of links and divisions that are missed or false."""
        return self.links.errors + self.divisions.errors

    def __str__(self) -> str:
        return f"link F1 {self.links.f1:.4f}, division F1 {self.divisions.f1:.3f} ({self.divisions.true} divisions)"


def link_movie(movie: KnownMovie, scorer: Scorer) -> list[Update]:
    """Link a movie's detections, and return all the updates."""
    linker = Linker(movie.settings, method=LearnedMethod(movie.settings, scorer))
    times_s: Sequence[float | None] = movie.times_s or [None for _ in movie.frames]
    updates = [linker.step(frame, time_s=time_s) for frame, time_s in zip(movie.frames, times_s, strict=True)]
    return [*updates, linker.finish()]


def score_movie(movie: KnownMovie, weights: LinkWeights | None = None) -> LinkScore:
    """Link a movie with these weights, or with the shipped ones, and compare the result with its true lineage."""
    offsets = movie.offsets
    scorer = _RecordingScorer(weights or shipped_weights(), offsets)
    rows = Rows.concat([update.committed for update in link_movie(movie, scorer)])
    seen = rows[~rows.estimated]
    claimed = lineage_claims(seen.track_id, seen.parent_id, offsets[seen.frame] + seen.detections[:, 0])

    true = true_claims(movie)
    unproposed_links = true.links - claimed.links - scorer.proposed.links
    unproposed_divisions = true.divisions - scorer.proposed.divisions
    unaltered_count = np.count_nonzero(seen.detections[:, 1] == NONE)
    return LinkScore(
        links=Tally.of(claimed.links, true.links),
        divisions=Tally.of(claimed.divisions, true.divisions),
        altered_share=1 - unaltered_count / max(offsets[-1], 1),
        unproposed_share=len(unproposed_links | unproposed_divisions) / max(len(true.links | true.divisions), 1),
    )


def true_claims(movie: KnownMovie) -> Claims:
    """Return the true links and divisions, with the detections numbered through the whole movie."""
    numbers = [offset + members[:, 0] for members, offset in zip(movie.members, movie.offsets, strict=False)]
    track = np.concatenate([members[:, 1] for members in movie.members])
    is_known = track > 0
    parent = np.array([movie.parents.get(track_id, 0) for track_id in track.tolist()], np.int64)
    return lineage_claims(track[is_known], parent[is_known], np.concatenate(numbers)[is_known])


class _RecordingScorer(Scorer):
    """Scores as usual, and notes every link and division that was proposed, by the numbers of the detections."""

    def __init__(self, weights: LinkWeights, offsets: Ints) -> None:
        super().__init__(weights)
        self._offsets = offsets
        self.proposed = Claims(set(), set())

    def beliefs(self, gain: Floats, problem: Problem, described: dict[str, Described], nodes: Nodes) -> Floats:
        if "new link" in described:
            number = np.append(self._offsets[nodes.frame] + nodes.detection, NONE)
            joins = problem.joins
            for end, first, second in number[np.column_stack([joins.end, joins.first, joins.second])].tolist():
                if second == NONE:
                    self.proposed.links.add((end, first))
                else:
                    self.proposed.divisions.add((end, frozenset((first, second))))
        return super().beliefs(gain, problem, described, nodes)
