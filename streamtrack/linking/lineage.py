"""Turns a choice of hypotheses into tracks, commits their older part, and says where they start and end."""

from dataclasses import replace

import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.linking.clock import Clock
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.linking.problem import Choice
from streamtrack.linking.window import Window
from streamtrack.updates import Boundaries, Rows


def imagine(window: Window, choice: Choice, next_id: int) -> tuple[Nodes, int]:
    """The nodes as they would be if the whole choice were committed, and the next unused track id.

    A node that starts a track has an id set aside for it in the window, which it keeps from step to step
    and which no other cell ever gets.
    """
    nodes, joins, fresh = window.nodes, window.joins, window.nodes.first_of(window.clock.frontier + 1)
    # NONE writes to the spare last entry of each.
    before, sister = np.append(nodes.before, NONE), np.append(nodes.sister, NONE)
    confidence = np.append(np.where(nodes.before == NONE, choice.start_confidence, nodes.confidence), 0)
    taken = np.flatnonzero(choice.joined)
    end, first, second, belief = (
        joins.end[taken],
        joins.first[taken],
        joins.second[taken],
        choice.join_confidence[taken],
    )
    for one, other in ((first, second), (second, first)):
        before[one], sister[one], confidence[one] = end, other, belief
    false = np.zeros(len(nodes) + 1, bool)
    false[choice.false_heads] = True
    dropped, absorbed_by = nodes.dropped | false[nodes.head], nodes.absorbed_by
    if choice.repaired.any():
        repairs, absorbed_by = window.repairs[choice.repaired], absorbed_by.copy()
        before[repairs.starts] = repairs.ends
        confidence[repairs.starts] = choice.repair_confidence[choice.repaired, None]
        row, column = np.nonzero(repairs.inside != NONE)
        dropped[repairs.inside[row, column]], absorbed_by[repairs.inside[row, column]] = True, repairs.starts[row]
    before, sister, confidence = before[:-1], sister[:-1], confidence[:-1]

    follows = (before != NONE) & (sister == NONE)
    follows[:fresh] = False
    # A cell that the matching lost still has a speed, by the link that the solution gives it.
    found = np.flatnonzero(follows & (nodes.matched == NONE))
    ticks = (nodes.tick[found] - nodes.tick[before[found]])[:, None]
    nodes.velocity_px[found] = (nodes.position_px[found] - nodes.position_px[before[found]]) / ticks
    unnamed = np.flatnonzero(~follows & ~dropped & (nodes.track_id == 0))
    nodes.track_id[unnamed] = np.arange(next_id, next_id + len(unnamed))
    root = np.where(follows, before, np.arange(len(nodes)))
    for _ in range((window.clock.newest - window.clock.frontier).bit_length()):
        root = root[root]
    track_id = nodes.track_id[root]
    nodes.parent_id[fresh:], nodes.track_start[fresh:] = 0, nodes.frame[fresh:]
    born = np.flatnonzero(sister[fresh:] != NONE) + fresh
    nodes.parent_id[born] = track_id[before[born]]
    nodes.parent_id[:], nodes.track_start[:] = nodes.parent_id[root], nodes.track_start[root]
    changes = {"before": before, "sister": sister, "dropped": dropped, "absorbed_by": absorbed_by}
    return Nodes(**vars(nodes) | changes | {"confidence": confidence, "track_id": track_id}), next_id + len(unnamed)


def settle(window: Window, imagined: Nodes, frontier: int) -> int:
    """Commit what the frames up to `frontier` rest on: their own nodes, and whatever leads out of earlier ones.

    Returns how many of their nodes are false.
    """
    nodes = window.nodes
    fresh, stop = nodes.first_of(window.clock.frontier + 1), nodes.first_of(frontier + 1)
    nodes.track_id[fresh:stop] = imagined.track_id[fresh:stop]
    reached = np.flatnonzero((imagined.before != nodes.before) & (imagined.before < nodes.first_of(frontier)))
    nodes.before[reached], nodes.sister[reached] = imagined.before[reached], imagined.sister[reached]
    nodes.confidence[reached] = imagined.confidence[reached]
    newly = np.flatnonzero(imagined.dropped != nodes.dropped)
    host = imagined.absorbed_by[newly, 0]
    newly = newly[np.where(host == NONE, nodes.head[newly] < stop, nodes.before[host] != NONE)]
    nodes.dropped[newly], nodes.absorbed_by[newly] = True, imagined.absorbed_by[newly]
    window.clock = replace(window.clock, frontier=frontier)
    return int(np.count_nonzero(nodes.dropped[fresh:stop] & (nodes.absorbed_by[fresh:stop, 0] == NONE)))


def boundaries(rows: Rows, clock: Clock, frontier: int, inner: tuple[Floats, Floats]) -> tuple[Boundaries, Boundaries]:
    """The starts and ends among committed rows, which run from the clock's frontier to the new one."""
    order = np.argsort(rows.track_id, kind="stable")
    ordered = rows.track_id[order]
    changes = np.ones(len(rows) + 1, bool)
    changes[1:-1] = ordered[1:] != ordered[:-1]
    first, last = order[changes[:-1]], order[changes[1:]]
    first = first[rows.frame[first] > clock.frontier]
    last = last if clock.ended else last[rows.frame[last] < frontier]

    def describe(index: Ints, at_edge: str, inside: str) -> Boundaries:
        reason, centre = np.full(len(index), inside, "U11"), rows.centre_px.take(index, axis=0)
        if len(index):
            reason[((centre[:, -2:] < inner[0]) | (centre[:, -2:] > inner[1])).any(axis=1)] = at_edge
        ids = rows.track_id[index], rows.parent_id[index]
        return Boundaries(rows.frame[index], *ids, reason, centre, rows.confidence[index])

    started, ended = describe(first, "entered", "appeared"), describe(last, "left", "lost")
    started.reason[started.frame == clock.first] = "first frame"
    ended.reason[ended.frame == frontier] = "run ended"
    if started.parent_id.any():
        started.reason[started.parent_id > 0] = "born"
        ended.reason[ended.track_id.searchsorted(started.parent_id[started.parent_id > 0])] = "divided"
    return started, ended
