"""What a movie's true lineage says of the linker's hypotheses."""

from collections import Counter

import numpy as np

from streamtrack.columns import Bools, Floats, Ints
from streamtrack.linking.ilp.problem import Problem, node_of
from streamtrack.linking.ilp.solver import solve
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.training.links.known_movie import UNKNOWN, KnownMovie

# How true each kind of hypothesis is. The right ones are those of the packing with the greatest sum.
SAME_CELL = 1.0
MOTHER_TO_DAUGHTER = 0.4
DIVISION = 1.6
REPAIR_PER_CONSTRAINT = 0.7
NO_CELL = 1.0
PIECE_OF_A_CELL = 0.02


class Answers:
    """Says which statements about a known movie's nodes are true.

    A detection's `cells` are the two true tracks that it shows: one twice if it is a single cell, and 0 if it is false.
    """

    def __init__(self, movie: KnownMovie) -> None:
        self._offsets = movie.offsets
        # One spare row at the end stands for NONE.
        self._cells_of = np.zeros((self._offsets[-1] + 1, 2), np.int64)
        self._is_piece = np.zeros(self._offsets[-1] + 1, bool)
        for offset, members in zip(self._offsets, movie.members, strict=False):
            detection = offset + members[:, 0]
            track = members[:, 1]
            # Where a detection stands twice, the last assignment holds.
            self._cells_of[detection, 1] = track
            self._cells_of[detection[::-1], 0] = track[::-1]
            _, of_track, pieces = np.unique(track, return_inverse=True, return_counts=True)
            self._is_piece[detection] = pieces[of_track] > 1
        self._origin_of = self._as_table(movie.parents | movie.fragments)
        seen_tracks = np.unique(self._cells_of[self._cells_of > 0])
        child_count = Counter(self._origin_of[seen_tracks].tolist())
        only_children = {track: parent for track, parent in movie.parents.items() if child_count[parent] == 1}
        self._only_childs_origin_of = self._as_table(only_children)
        self._dead_origin_of = self._as_table(movie.fragments)

    def statements(self, kind: str, nodes: Nodes, subjects: tuple[Ints, ...]) -> tuple[Bools, Bools]:
        """Say whether each statement of one kind about these nodes is true, and whether the ground truth knows."""
        cells = [self._cells(nodes, index) for index in subjects]
        is_known = np.min([pair[:, 0] for pair in cells], axis=0) != UNKNOWN
        if kind == "match":
            old, new = cells
            are_whole = ~self._is_piece[self._numbers(nodes, np.array(subjects))].any(axis=0)
            is_one_cell = (old[:, 0] > 0) & (old[:, 0] == old[:, 1])
            return are_whole & is_one_cell & (old == new).all(axis=1), is_known
        if kind == "daughter":
            return self.is_daughter(nodes, *subjects), is_known
        if kind == "chosen link":
            end, start, _ = cells
            is_only_child = _share_a_cell(end, self._only_childs_origin_of[start])
            return _share_a_cell(end, start) | is_only_child, is_known
        if kind == "chosen division":
            return self._is_division(nodes, *subjects), is_known
        if kind == "death":
            cell, *fragments = cells
            return _share_a_cell(cell, self._dead_origin_of[np.hstack(fragments)]), is_known
        whole, first, second = cells
        return _share_a_cell(whole, first) & _share_a_cell(whole, second) & ~_share_a_cell(first, second), is_known

    def is_daughter(self, nodes: Nodes, end: Ints, start: Ints) -> Bools:
        """Say whether each start is a daughter of its end. Sisters seen as one at first count as their mother."""
        end_cells = self._cells(nodes, end)
        start_cells = self._cells(nodes, start)
        mothers = self._origin_of[end_cells]
        is_two_cells = end_cells[:, 0] != end_cells[:, 1]
        are_sisters = is_two_cells & (mothers[:, 0] == mothers[:, 1]) & (mothers[:, 0] > 0)
        is_one_of_them = _share_a_cell(end_cells, start_cells) & (start_cells[:, 0] == start_cells[:, 1])
        is_born_of_end = _share_a_cell(end_cells, self._origin_of[start_cells])
        return np.asarray(is_born_of_end | (are_sisters & is_one_of_them))

    def hypotheses(self, problem: Problem, nodes: Nodes) -> tuple[Bools, Bools]:
        """Say whether each hypothesis is in the packing that is nearest to the truth, and whether the truth knows."""
        merits = self._join_merit(problem, nodes), self._repair_merit(problem, nodes), self._false_merit(problem, nodes)
        is_right = solve(np.concatenate(merits), problem.variable, problem.constraint, work=0.05)[0]
        is_unknown = self._cells(nodes, node_of(problem.constraint))[:, 0] == UNKNOWN
        return is_right, np.bincount(problem.variable, is_unknown, len(is_right)) == 0

    def _is_division(self, nodes: Nodes, mother: Ints, first: Ints, second: Ints) -> Bools:
        are_daughters = self.is_daughter(nodes, mother, first) & self.is_daughter(nodes, mother, second)
        return are_daughters & ~_share_a_cell(self._cells(nodes, first), self._cells(nodes, second))

    def _join_merit(self, problem: Problem, nodes: Nodes) -> Floats:
        joins = problem.joins
        is_same_cell = _share_a_cell(self._cells(nodes, joins.end), self._cells(nodes, joins.first))
        first_is_daughter = self.is_daughter(nodes, joins.end, joins.first)
        are_daughters = self._is_division(nodes, joins.end, joins.first, joins.second)
        merit = np.select(
            [joins.is_link & is_same_cell, joins.is_link & first_is_daughter, joins.is_division & are_daughters],
            [SAME_CELL, MOTHER_TO_DAUGHTER, DIVISION],
        )
        # Of equally true ones, the shorter gap is better, and then the one that keeps more of the cell.
        frames = nodes.frame[joins.first] - nodes.frame[joins.end]
        area_change = np.abs(nodes.log_area[joins.first] - nodes.log_area[joins.end])
        area_change += np.where(joins.is_link, 0, nodes.log_area[joins.end] - nodes.log_area[joins.second])
        return np.asarray(merit * (1 - 0.05 * np.minimum(frames, 10) - 0.005 * area_change))

    def _repair_merit(self, problem: Problem, nodes: Nodes) -> Floats:
        repairs = problem.repairs
        ends = self._cells(nodes, repairs.ends)
        is_padding = repairs.ends == NONE
        leads_to_its_start = _share_a_cell(ends, self._cells(nodes, repairs.starts)) | is_padding
        is_in_each_node = _share_a_cell(ends[:, :, None], self._cells(nodes, repairs.inside)[:, None])
        is_in_each_node |= is_padding[:, :, None] | (repairs.inside == NONE)[:, None]
        ends_differ = ~_share_a_cell(ends[:, 0], ends[:, 1])
        is_right = leads_to_its_start.all(axis=1) & is_in_each_node.all(axis=(1, 2)) & ends_differ
        constraint_count = problem.constraint_counts()[problem.repair_variables]
        return np.where(is_right, REPAIR_PER_CONSTRAINT * constraint_count, 0)

    def _false_merit(self, problem: Problem, nodes: Nodes) -> Floats:
        heads = self._numbers(nodes, problem.suspect_heads)
        tails = self._numbers(nodes, problem.suspect_tails)
        is_no_cell = (self._cells_of[heads, 0] == 0) & (self._cells_of[tails, 0] == 0)
        is_piece = self._is_piece[heads] & self._is_piece[tails]
        return np.select([is_no_cell, is_piece], [NO_CELL, PIECE_OF_A_CELL])

    def _cells(self, nodes: Nodes, index: Ints) -> Ints:
        return self._cells_of[self._numbers(nodes, index)]

    def _numbers(self, nodes: Nodes, index: Ints) -> Ints:
        """The detections of these nodes, counted through the whole movie."""
        return np.where(index == NONE, NONE, self._offsets[nodes.frame[index]] + nodes.detection[index])

    def _as_table(self, by_track: dict[int, int]) -> Ints:
        """An array to be indexed by true tracks. UNKNOWN reads its spare last entry."""
        table = np.zeros(self._cells_of.max(initial=0) + 2, np.int64)
        for track, value in by_track.items():
            if track < len(table) - 1:
                table[track] = value
        return table


def _share_a_cell(first: Ints, second: Ints) -> Bools:
    """Whether two detections, each given as its true tracks along the last axis, show the same one."""
    is_same = (first[..., None] == second[..., None, :]) & (first[..., None] > 0)
    return np.asarray(is_same.any(axis=(-1, -2)))
