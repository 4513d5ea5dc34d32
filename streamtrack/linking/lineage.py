"""Turns a choice of hypotheses into tracks, commits their older part, and says where they start and end."""

import numpy as np

from streamtrack.columns import Ints, run_starts, stable_order, where
from streamtrack.linking.clock import Clock
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.linking.problem import Choice
from streamtrack.linking.window import Window
from streamtrack.updates import Boundaries, Rows

REASONS = np.array(
    ["appeared", "entered", "first frame", "born", "lost", "left", "run ended", "divided", "died", "fused"]
)
"""Four for starts and the rest for ends, each overruling those before it."""


def imagine(window: Window, choice: Choice, next_id: int) -> tuple[Nodes, int]:
    """The nodes as they would be if the whole choice were committed, and the next unused track id.

    A node that starts a track has an id set aside for it in the window, which it keeps from step to step
    and which no other cell ever gets.
    """
    nodes, joins, fresh = window.nodes, window.joins, window.nodes.first_of(window.clock.frontier + 1)
    before, sister, confidence = nodes.before.copy(), nodes.sister.copy(), nodes.confidence.copy()
    confidence[choice.starts] = choice.start_confidence
    taken = where(choice.joined)
    end, first, second = joins.end[taken], joins.first[taken], joins.second[taken]
    before[first], sister[first], confidence[first] = end, second, choice.join_confidence[taken]
    if len(k := where(second != NONE)):
        first, second = first[k], second[k]
        before[second], sister[second], confidence[second] = end[k], first, confidence[first]
    dropped, absorbed_by = nodes.dropped.copy(), nodes.absorbed_by
    if len(choice.false_heads):
        false = np.zeros(len(nodes) + 1, bool)  # NONE reads the spare last entry
        false[choice.false_heads] = True
        dropped[fresh:] |= false[nodes.head[fresh:]]
    if len(taken := where(choice.repaired)):
        repairs, absorbed_by = window.repairs[taken], absorbed_by.copy()
        row, column = (repairs.starts != NONE).nonzero()
        starts = repairs.starts[row, column]
        before[starts], confidence[starts] = repairs.ends[row, column], choice.repair_confidence[taken[row]]
        row, column = (repairs.inside != NONE).nonzero()
        inside = repairs.inside[row, column]
        dropped[inside], absorbed_by[inside] = True, repairs.starts.take(row, axis=0)

    follows = (before[fresh:] != NONE) & (sister[fresh:] == NONE)
    firsts = where(~follows) + fresh
    unnamed = firsts[(nodes.track_id[firsts] == 0) & ~dropped[firsts]]
    nodes.track_id[unnamed] = np.arange(next_id, next_id + len(unnamed))
    # Each open node's root is the first node of its track, or else a committed one.
    towards = np.concatenate([np.arange(fresh), before[fresh:]])
    towards[firsts] = firsts
    root = towards[fresh:]
    for _ in range((window.clock.newest - window.clock.frontier).bit_length()):
        root[:] = towards[root]
    track_id = np.concatenate([nodes.track_id[:fresh], nodes.track_id[root]])
    nodes.parent_id[firsts] = track_id[before[firsts]] * (sister[firsts] != NONE)
    nodes.track_start[firsts] = nodes.frame[firsts]
    nodes.parent_id[fresh:], nodes.track_start[fresh:] = nodes.parent_id[root], nodes.track_start[root]
    imagined = nodes.with_columns(
        before=before, sister=sister, dropped=dropped, absorbed_by=absorbed_by, confidence=confidence, track_id=track_id
    )
    return imagined, next_id + len(unnamed)


def settle(window: Window, imagined: Nodes, frontier: int) -> int:
    """Commit what the frames up to `frontier` rest on: their own nodes, and whatever leads out of earlier ones.

    Returns how many of their nodes are false.
    """
    nodes = window.nodes
    fresh, stop = nodes.first_of(window.clock.frontier + 1), nodes.first_of(frontier + 1)
    nodes.track_id[fresh:stop] = imagined.track_id[fresh:stop]
    before = imagined.before[fresh:]
    if len(reached := where((before != nodes.before[fresh:]) & (before < nodes.first_of(frontier))) + fresh):
        nodes.before[reached], nodes.sister[reached] = imagined.before[reached], imagined.sister[reached]
        nodes.confidence[reached] = imagined.confidence[reached]
    if len(newly := where(imagined.dropped != nodes.dropped)):
        host = imagined.absorbed_by[:, 0][newly]
        newly = newly[np.where(host == NONE, nodes.head[newly] < stop, nodes.before[host] != NONE)]
        nodes.dropped[newly], nodes.absorbed_by[newly] = True, imagined.absorbed_by.take(newly, axis=0)
    window.clock.frontier = frontier
    return int(np.count_nonzero(nodes.dropped[fresh:stop] & (nodes.absorbed_by[fresh:stop, 0] == NONE)))


def boundaries(
    rows: Rows, clock: Clock, frontier: int, shape: Ints, margin_px: float, died: Ints, fused: Ints
) -> tuple[Boundaries, Boundaries]:
    """The starts and ends among committed rows, which run from the clock's frontier to the new one.

    `died` and `fused` are the ids of the tracks that end in those ways.
    """
    order = stable_order(rows.track_id)
    begins = run_starts(rows.track_id[order])
    first, last = order[begins], order[np.concatenate([begins[1:], begins[:1]])]
    first = first[rows.frame[first] > clock.frontier]
    index = np.concatenate([first, last if clock.ended else last[rows.frame[last] < frontier]])
    frame, track_id, parent_id = rows.frame[index], rows.track_id[index], rows.parent_id[index]
    centre, reason, count = rows.centre_px.take(index, axis=0), np.zeros(len(index), np.int64), len(first)
    if len(index):
        if len(shape):
            outside = np.minimum(centre[:, -2:], shape[-2:] - 1 - centre[:, -2:]) < margin_px
            reason += outside[:, 0] | outside[:, 1]
        reason[:count][frame[:count] == clock.first] = 2
        reason[count:][frame[count:] == frontier] = 2
        if len(born := where(parent_id[:count] > 0)):
            reason[born] = reason[count + track_id[count:].searchsorted(parent_id[born])] = 3
        reason[count:] += 4
        for number, tracks in ((8, died), (9, fused)):
            if len(tracks):
                reason[count:][np.isin(track_id[count:], tracks) & (frame[count:] < frontier)] = number
    both = Boundaries(frame, track_id, parent_id, REASONS[reason], centre, rows.confidence[index])
    return both[:count], both[count:]
