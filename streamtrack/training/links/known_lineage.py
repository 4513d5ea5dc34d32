"""A movie with a known lineage, and what that lineage says of the linker's hypotheses."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from streamtrack.columns import Bools, Floats, Ints
from streamtrack.detections import Detections
from streamtrack.linking.nodes import NONE, Nodes, edge_distance_px
from streamtrack.linking.problem import Problem
from streamtrack.linking.solver import solve
from streamtrack.settings import Settings

UNKNOWN = -1
"""In place of a true track, for a detection where the truth does not look."""


@dataclass(frozen=True, eq=False)
class Lesson:
    """Detections with their truth."""

    frames: list[Detections]
    members: list[Ints]
    """For each frame, (K, 2): each detection with each true track that it shows. A false one has none."""
    parents: dict[int, int]
    """Of the true tracks that were born in a division."""
    fragments: dict[int, int] = field(default_factory=dict)
    """For each true track that is a piece of a dead cell, that cell's track."""
    settings: Settings = field(default_factory=Settings)
    times_s: list[float] | None = None

    def part(self, frames: slice) -> Self:
        """Some of the frames, as a lesson of their own."""
        times_s = self.times_s and self.times_s[frames]
        return replace(self, frames=self.frames[frames], members=self.members[frames], times_s=times_s)

    def only(self, shown: Sequence[Bools]) -> Self:
        """With some of each frame's detections."""
        frames, all_members = [], []
        for found, members, kept in zip(self.frames, self.members, shown, strict=True):
            members = members[kept[members[:, 0]]]
            frames.append(found.subset(np.flatnonzero(kept)))
            all_members.append(np.column_stack([kept.cumsum()[members[:, 0]] - 1, members[:, 1]]))
        return replace(self, frames=frames, members=all_members)


class Answers:
    """Says which statements about a lesson's nodes are true."""

    def __init__(self, lesson: Lesson) -> None:
        self._offsets = np.cumsum([0, *map(len, lesson.frames)])
        # One spare row at the end stands for NONE.
        self._tracks = np.zeros((self._offsets[-1] + 1, 2), np.int64)
        self._partial = np.zeros(self._offsets[-1] + 1, bool)
        for offset, members in zip(self._offsets, lesson.members, strict=False):
            detection, track = members[:, 0] + offset, members[:, 1]
            self._tracks[detection, 1] = track
            self._tracks[detection[::-1], 0] = track[::-1]
            names, counts = np.unique(track, return_counts=True)
            self._partial[detection] = counts[names.searchsorted(track)] > 1
        self._origin = self._by_track(lesson.parents | lesson.fragments)
        self._dead_origin = self._by_track(lesson.fragments)

    def statements(self, kind: str, nodes: Nodes, cells: tuple[Ints, ...]) -> tuple[Bools, Bools]:
        """Whether each statement of one kind is true, and whether the truth knows."""
        numbers = [self._numbers(nodes, index) for index in cells]
        tracks = [self._tracks[number] for number in numbers]
        known = np.min([one[:, 0] for one in tracks], axis=0) != UNKNOWN
        if kind == "match":
            whole = ~self._partial[numbers[0]] & ~self._partial[numbers[1]]
            same_cells = (np.sort(tracks[0]) == np.sort(tracks[1])).all(axis=1)
            return same_cells & whole & (tracks[0][:, 0] > 0) & (tracks[0][:, 0] == tracks[0][:, 1]), known
        if kind == "death":
            fragments = self._dead_origin[np.concatenate(tracks[1:], axis=1)]
            return _share(tracks[0], fragments), known
        union, one, other = tracks
        return _share(union, one) & _share(union, other) & ~_share(one, other), known

    def has_daughters(self, nodes: Nodes, end: Ints, start: Ints) -> Bools:
        """Whether each start is a daughter of its end."""
        return _share(self._tracks[self._numbers(nodes, end)], self._origin[self._tracks[self._numbers(nodes, start)]])

    def hypotheses(self, problem: Problem, nodes: Nodes) -> tuple[Bools, Bools]:
        """Whether each hypothesis is in the packing that is nearest to the truth, and whether the truth knows."""
        merit = np.concatenate(
            [self._joins(problem, nodes), self._repairs(problem, nodes), self._false(problem, nodes)]
        )
        right = solve(merit, problem.user, problem.slot, 0.05)[0]
        blind = self._tracks[self._numbers(nodes, problem.slot // 2), 0] == UNKNOWN
        return right, np.bincount(problem.user, blind, len(right)) == 0

    def _joins(self, problem: Problem, nodes: Nodes) -> Floats:
        joins = problem.joins
        end, first, second = (self._tracks[self._numbers(nodes, k)] for k in (joins.end, joins.first, joins.second))
        same = _share(end, first)
        born = _share(end, self._origin[first])
        # Sisters seen as one at first are best called a division when they part.
        mothers = self._origin[end]
        twins = (end[:, 0] != end[:, 1]) & (mothers[:, 0] == mothers[:, 1]) & (mothers[:, 0] > 0)
        divides = born & _share(end, self._origin[second]) | twins & same & _share(end, second)
        divides &= ~_share(first, second)
        merit = np.where(joins.second == NONE, np.where(same, 1, np.where(born, 0.4, 0)), np.where(divides, 1.6, 0))
        # Of equally true ones, the shorter gap is better, and then the one that keeps more of the cell.
        area_change = np.abs(nodes.log_area[joins.first] - nodes.log_area[joins.end])
        area_change += np.where(joins.second == NONE, 0, nodes.log_area[joins.end] - nodes.log_area[joins.second])
        gap = nodes.frame[joins.first] - nodes.frame[joins.end]
        return np.asarray(merit * (1 - 0.05 * np.minimum(gap, 10) - 0.005 * area_change))

    def _repairs(self, problem: Problem, nodes: Nodes) -> Floats:
        repairs = problem.repairs
        ends, starts, inside = (
            self._tracks[self._numbers(nodes, k)] for k in (repairs.ends, repairs.starts, repairs.inside)
        )
        linked = _share(ends, starts) | (repairs.ends == NONE)
        covers = _share(ends[:, :, None], inside[:, None])
        covers |= (repairs.ends == NONE)[:, :, None] | (repairs.inside == NONE)[:, None]
        right = linked.all(axis=1) & covers.all(axis=(1, 2)) & ~_share(ends[:, 0], ends[:, 1])
        slots = np.bincount(problem.user, minlength=len(problem))[len(problem.joins) : problem.first_false]
        return np.where(right, 0.7 * slots, 0)

    def _false(self, problem: Problem, nodes: Nodes) -> Floats:
        heads, tails = self._numbers(nodes, problem.heads), self._numbers(nodes, problem.tails)
        no_cell = (self._tracks[heads, 0] == 0) & (self._tracks[tails, 0] == 0)
        return np.where(no_cell, 1, np.where(self._partial[heads] & self._partial[tails], 0.02, 0))

    def _numbers(self, nodes: Nodes, index: Ints) -> Ints:
        """Counted through the whole movie."""
        return np.where(index == NONE, NONE, self._offsets[nodes.frame[index]] + nodes.detection[index])

    def _by_track(self, values: dict[int, int]) -> Ints:
        table = np.zeros(self._tracks.max(initial=0) + 2, np.int64)
        for track, value in values.items():
            if track < len(table) - 1:
                table[track] = value
        return table


def _share(a: Ints, b: Ints) -> Bools:
    """Whether two detections, each given as its two true tracks, show the same one."""
    return np.asarray(((a[..., None] == b[..., None, :]) & (a[..., None] > 0)).any(axis=(-1, -2)))


def overlaps(detections: Detections, truth: Ints) -> Ints:
    """Members, from a label image of true outlines or markers: where either covers over half the other."""
    assert detections.masks is not None
    owner = detections.masks.owner.repeat(detections.masks.length).astype(np.int64)
    pairs, shared = np.unique(owner << 32 | truth.ravel()[detections.masks.pixels()], return_counts=True)
    detection, track = pairs >> 32, pairs & 0xFFFFFFFF
    smaller = np.minimum(detections.area_px[detection], np.bincount(truth.ravel())[track])
    members: Ints = np.column_stack([detection, track])[(track > 0) & (2 * shared > smaller)]
    return members


def with_blind_border(members: Ints, detections: Detections, width_px: float) -> Ints:
    """Nothing is known of a detection this near to the frame's edge, if the truth has no cell there."""
    at_edge = edge_distance_px(detections.centre_px, detections.shape or ()) < width_px
    unknown = np.setdiff1d(np.flatnonzero(at_edge), members[:, 0])
    return np.vstack([members, np.column_stack([unknown, np.full(len(unknown), UNKNOWN)])])
