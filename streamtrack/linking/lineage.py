"""Turns the window's nodes and a choice of hypotheses into tracks, rows and track boundaries."""

from dataclasses import replace

import numpy as np

from streamtrack.columns import Floats, Ints, ranks_within
from streamtrack.linking.choice import Choice
from streamtrack.linking.hypotheses import Joins
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.updates import Boundaries, Rows


def imagine(nodes: Nodes, joins: Joins, choice: Choice, fresh: int, next_id: int) -> tuple[Nodes, int]:
    """The nodes as they would be if the whole choice were committed, and the next unused track id.

    Nodes from index `fresh` on are uncommitted. One that starts a track has an id set aside for it in
    `nodes`, which it keeps from step to step and which no other cell ever gets.
    """
    before, sister = nodes.before.copy(), nodes.sister.copy()
    confidence = np.where(before == NONE, choice.start_confidence, nodes.confidence)
    taken, belief = joins[choice.joined], choice.confidence[choice.joined]
    before[taken.first], sister[taken.first], confidence[taken.first] = taken.end, taken.second, belief
    divides = taken.second != NONE
    second = taken.second[divides]
    before[second], sister[second], confidence[second] = (taken.end[divides], taken.first[divides], belief[divides])
    false = np.zeros(len(nodes) + 1, bool)
    false[choice.false_heads] = True
    dropped = nodes.dropped | false[nodes.head]

    follows = (before != NONE) & (sister == NONE)
    follows[:fresh] = False
    unnamed = np.flatnonzero(~follows & ~dropped & (nodes.track_id == 0))
    nodes.track_id[unnamed] = np.arange(next_id, next_id + len(unnamed))
    root = np.where(follows, before, np.arange(len(nodes)))
    for _ in range(int(nodes.frame[-1] - nodes.frame[0]).bit_length() if len(nodes) else 0):
        root = root[root]
    track_id = nodes.track_id[root]
    parent_id = nodes.parent_id.copy()
    born = np.flatnonzero(sister[fresh:] != NONE) + fresh
    parent_id[born] = track_id[before[born]]
    imagined = replace(
        nodes,
        before=before,
        sister=sister,
        dropped=dropped,
        confidence=confidence,
        track_id=track_id,
        parent_id=parent_id[root],
    )
    return imagined, next_id + len(unnamed)


def rows_after(nodes: Nodes, frontier: int) -> Rows:
    """A row for each kept node after the frontier, and an estimated one for each frame of each gap."""
    fresh = nodes.first_of(frontier + 1)
    index = np.flatnonzero(~nodes.dropped[fresh:]) + fresh
    rows = Rows(
        nodes.frame,
        nodes.track_id,
        nodes.parent_id,
        nodes.centre_px,
        nodes.covariance_px2,
        nodes.detection[:, None],
        nodes.confidence,
    )
    before = nodes.before[index]
    after_gap = index[(before != NONE) & (nodes.frame[index] - nodes.frame[before] > 1)]
    if len(after_gap):
        estimated = _bridge(nodes, after_gap)
        index = np.concatenate([index, len(nodes) + np.flatnonzero(estimated.frame > frontier)])
        rows = Rows.concat([rows, estimated])
    return rows[index[np.argsort((rows.frame[index] - frontier << 32) + rows.track_id[index])]]


def _bridge(nodes: Nodes, after_gap: Ints) -> Rows:
    """Interpolate without the drift. Across a division, the mother stays put until a daughter is seen."""
    missed = nodes.frame[after_gap] - nodes.frame[nodes.before[after_gap]] - 1
    later = after_gap.repeat(missed)
    earlier, sister = nodes.before[later], nodes.sister[later]
    frame = nodes.frame[earlier] + 1 + ranks_within(missed)
    mothers = (sister != NONE) & (frame < nodes.frame[sister])
    share = ((frame - nodes.frame[earlier]) / (nodes.frame[later] - nodes.frame[earlier]) * ~mothers)[:, None]
    same_frame = nodes.frame.searchsorted(frame, "right") - 1
    drift = nodes.centre_px[same_frame] - nodes.position_px[same_frame]
    owner = np.where(mothers, earlier, later)
    # A daughter is not half her mother's shape, so only a link blends the two.
    like = np.where(sister == NONE, earlier, owner)
    rows = Rows(
        frame=frame,
        track_id=nodes.track_id[owner],
        parent_id=nodes.parent_id[owner],
        centre_px=(1 - share) * nodes.position_px[earlier] + share * nodes.position_px[later] + drift,
        covariance_px2=(1 - share[:, None]) * nodes.covariance_px2[like] + share[:, None] * nodes.covariance_px2[owner],
        detections=np.full((len(frame), 1), NONE),
        confidence=nodes.confidence[later],
    )
    return rows[~mothers | (later < sister)]


def boundaries(
    rows: Rows, old_frontier: int, frontier: int, first_frame: int, inner: tuple[Floats, Floats], final: bool
) -> tuple[Boundaries, Boundaries]:
    """The starts and ends among committed rows, which begin with the old frontier's own frame.

    `inner` holds two corners of the box outside which a cell counts as being at the frame's edge.
    """
    order = np.argsort(rows.track_id, kind="stable")
    changes = np.ones(len(rows) + 1, bool)
    changes[1:-1] = np.diff(rows.track_id[order]) != 0
    first, last = order[changes[:-1]], order[changes[1:]]
    first = first[rows.frame[first] > old_frontier]
    last = last if final else last[rows.frame[last] < frontier]

    def describe(index: Ints, at_edge: str, inside: str) -> Boundaries:
        centre = rows.centre_px[index, -2:]
        reason = np.full(len(index), inside, "U11")
        reason[((centre < inner[0]) | (centre > inner[1])).any(axis=1)] = at_edge
        return Boundaries(rows.frame[index], rows.track_id[index], rows.parent_id[index], reason)

    started, ended = describe(first, "entered", "appeared"), describe(last, "left", "lost")
    started.reason[started.frame == first_frame] = "first frame"
    started.reason[started.parent_id > 0] = "born"
    ended.reason[ended.frame == frontier] = "run ended"
    ended.reason[np.isin(ended.track_id, started.parent_id, kind="sort")] = "divided"
    return started, ended
