"""Turns a solution of the window into tracks, and commits their older part."""

import numpy as np

from streamtrack.columns import where
from streamtrack.linking.hypotheses import Joins, Repairs
from streamtrack.linking.ilp.problem import Solution
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.linking.window import Window


def apply_solution(window: Window, solution: Solution, next_track_id: int) -> tuple[Nodes, int]:
    """Return the nodes as they would be if the whole solution were committed, and the next unused track id."""
    nodes = window.nodes
    solved = nodes.with_columns(
        predecessor=nodes.predecessor.copy(),
        sister=nodes.sister.copy(),
        dropped=nodes.dropped.copy(),
        absorbed_by=nodes.absorbed_by.copy(),
        confidence=nodes.confidence.copy(),
        track_id=nodes.track_id.copy(),
    )
    solved.confidence[solution.starts] = solution.start_confidence
    _apply_joins(solved, window.joins, solution)
    _apply_repairs(solved, window.repairs, solution)
    _drop_false_tracklets(solved, window, solution)
    return solved, _number_tracks(solved, window, next_track_id)


def commit(window: Window, solved: Nodes, frontier: int) -> int:
    """Commit what the frames up to `frontier` rest on: their own nodes, and whatever leads out of earlier ones.

    Returns how many of their nodes are false.
    """
    nodes = window.nodes
    first_open = nodes.first_of(window.clock.frontier + 1)
    first_provisional = nodes.first_of(frontier + 1)
    due = slice(first_open, first_provisional)
    nodes.track_id[due] = solved.track_id[due]

    predecessor = solved.predecessor[first_open:]
    is_new = predecessor != nodes.predecessor[first_open:]
    reached = first_open + where(is_new & (predecessor < nodes.first_of(frontier)))
    if len(reached):
        nodes.predecessor[reached] = solved.predecessor[reached]
        nodes.sister[reached] = solved.sister[reached]
        nodes.confidence[reached] = solved.confidence[reached]

    dropped = where(solved.dropped != nodes.dropped)
    if len(dropped):
        # A false tracklet is committed with its head, and an absorbed node with the repair that it is part of.
        host = solved.absorbed_by[dropped, 0]
        is_due = np.where(host == NONE, nodes.head[dropped] < first_provisional, nodes.predecessor[host] != NONE)
        dropped = dropped[is_due]
        nodes.dropped[dropped] = True
        nodes.absorbed_by[dropped] = solved.absorbed_by[dropped]

    window.clock.frontier = frontier
    is_false = nodes.dropped[due] & (nodes.absorbed_by[due, 0] == NONE)
    return int(np.count_nonzero(is_false))


def _apply_joins(solved: Nodes, joins: Joins, solution: Solution) -> None:
    chosen = where(solution.join_is_chosen)
    first = joins.first[chosen]
    second = joins.second[chosen]
    solved.predecessor[first] = joins.end[chosen]
    solved.sister[first] = second
    solved.confidence[first] = solution.join_confidence[chosen]
    divisions = where(second != NONE)
    if len(divisions):
        first = first[divisions]
        second = second[divisions]
        solved.predecessor[second] = solved.predecessor[first]
        solved.sister[second] = first
        solved.confidence[second] = solved.confidence[first]


def _apply_repairs(solved: Nodes, repairs: Repairs, solution: Solution) -> None:
    chosen = where(solution.repair_is_chosen)
    if not len(chosen):
        return
    repairs = repairs[chosen]
    repair, column = (repairs.starts != NONE).nonzero()
    starts = repairs.starts[repair, column]
    solved.predecessor[starts] = repairs.ends[repair, column]
    solved.confidence[starts] = solution.repair_confidence[chosen[repair]]
    repair, column = (repairs.inside != NONE).nonzero()
    inside = repairs.inside[repair, column]
    solved.dropped[inside] = True
    solved.absorbed_by[inside] = repairs.starts[repair]


def _drop_false_tracklets(solved: Nodes, window: Window, solution: Solution) -> None:
    if not len(solution.false_heads):
        return
    is_false_head = np.zeros(len(solved) + 1, bool)  # NONE reads the spare last entry
    is_false_head[solution.false_heads] = True
    first_open = solved.first_of(window.clock.frontier + 1)
    solved.dropped[first_open:] |= is_false_head[solved.head[first_open:]]


def _number_tracks(solved: Nodes, window: Window, next_track_id: int) -> int:
    """Give each uncommitted node its track's id, parent and first frame. Returns the next unused id.

    A node that starts a track has an id set aside for it in the window, which it keeps from step to step
    and which no other cell ever gets.
    """
    clock = window.clock
    set_aside_id = window.nodes.track_id
    first_open = solved.first_of(clock.frontier + 1)
    goes_on = (solved.predecessor[first_open:] != NONE) & (solved.sister[first_open:] == NONE)
    track_heads = first_open + where(~goes_on)
    unnamed = track_heads[(set_aside_id[track_heads] == 0) & ~solved.dropped[track_heads]]
    set_aside_id[unnamed] = np.arange(next_track_id, next_track_id + len(unnamed))

    # Each open node's root is the first node of its track, or else a committed one. Each round doubles the way gone.
    towards_root = np.concatenate([np.arange(first_open), solved.predecessor[first_open:]])
    towards_root[track_heads] = track_heads
    root = towards_root[first_open:]
    for _ in range((clock.newest - clock.frontier).bit_length()):
        root[:] = towards_root[root]
    solved.track_id[first_open:] = set_aside_id[root]

    # These two columns are shared with the window, where the next frame's features read them.
    is_daughter = solved.sister[track_heads] != NONE
    solved.parent_id[track_heads] = np.where(is_daughter, solved.track_id[solved.predecessor[track_heads]], 0)
    solved.parent_id[first_open:] = solved.parent_id[root]
    solved.track_start[track_heads] = solved.frame[track_heads]
    solved.track_start[first_open:] = solved.track_start[root]
    return next_track_id + len(unnamed)
