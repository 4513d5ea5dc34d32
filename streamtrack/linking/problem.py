"""The window's hypotheses as a packing problem, and the answer to it.

Node k has two slots: 2k for what leads to it and 2k + 1 for what follows it. A link or a division takes an
end's second slot and the first of each start. A false tracklet takes its head's first and its tail's second.
A repair takes those of its ends and starts, and every loose one inside.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Bools, Floats, Ints
from streamtrack.linking.nodes import NONE
from streamtrack.linking.solver import solve
from streamtrack.linking.window import Window


@dataclass(frozen=True, eq=False)
class Problem:
    """Hypotheses are numbered through the joins, the repairs, and the tracklets that may be false."""

    ends: Ints
    starts: Ints
    """The loose ones, as node indices."""
    heads: Ints
    tails: Ints
    """Of the tracklets that are loose at both ends."""
    user: Ints
    slot: Ints
    """Hypothesis `user[k]` takes `slot[k]`."""

    @classmethod
    def of(cls, window: Window) -> Self:
        nodes, joins, repairs, frontier = window.nodes, window.joins, window.repairs, window.clock.frontier
        loose = np.zeros((len(nodes) + 1, 2), bool)  # NONE reads the spare last row
        loose[:-1, 0] = (nodes.before == NONE) & (nodes.frame > frontier) & ~nodes.dropped
        loose[:-1, 1] = ~nodes.continued & (nodes.frame >= frontier) & ~nodes.dropped
        starts, ends = np.flatnonzero(loose[:, 0]), np.flatnonzero(loose[:, 1])
        tails = ends[loose[nodes.head[ends], 0]]
        heads = nodes.head[tails]

        join, false = np.arange(len(joins)), np.arange(len(tails)) + len(joins) + len(repairs)
        users = [join, join, join, false, false]
        slots = [2 * joins.end + 1, 2 * joins.first, 2 * joins.second, 2 * heads, 2 * tails + 1]
        if len(repairs):
            taken = np.hstack([2 * repairs.ends + 1, 2 * repairs.starts, 2 * repairs.inside, 2 * repairs.inside + 1])
            users.append(np.arange(len(repairs)).repeat(taken.shape[1]) + len(joins))
            slots.append(taken.ravel())
        user, slot = np.concatenate(users), np.concatenate(slots)
        real = loose.ravel()[slot]
        return cls(ends, starts, heads, tails, user[real], slot[real])


@dataclass(frozen=True, eq=False)
class Verdict:
    """A method's opinion of a problem. It may append hypotheses of its own, which explain slots and do nothing."""

    gain: Floats
    confidence: Floats
    user: Ints
    slot: Ints


@dataclass(frozen=True, eq=False)
class Choice:
    joined: Bools
    join_confidence: Floats
    repaired: Bools
    repair_confidence: Floats
    false_heads: Ints
    start_confidence: Floats
    """For each node, that no hypothesis explains its start."""
    fallback: str


def choose(window: Window, problem: Problem, verdict: Verdict, work: float) -> Choice:
    chosen, fallback = solve(verdict.gain, verdict.user, verdict.slot, work)
    belief, joins, false = verdict.confidence, len(window.joins), len(window.joins) + len(window.repairs)
    explained = np.bincount(problem.slot, belief[problem.user], 2 * len(window.nodes))[::2]
    # A tracklet that is still there may yet prove itself. It explains nothing else, but it is shown.
    gone = window.nodes.frame[problem.tails] < window.clock.newest
    false_heads = problem.heads[chosen[false : false + len(gone)] & gone]
    return Choice(
        chosen[:joins],
        belief[:joins],
        chosen[joins:false],
        belief[joins:false],
        false_heads,
        np.maximum(1 - explained, 0),
        fallback,
    )
