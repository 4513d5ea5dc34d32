"""The window's hypotheses as a packing problem, and the answer to it.

Node k has two slots: 2k for what leads to it and 2k + 1 for what follows it. A link or a division takes an
end's second slot and the first of each start. A false tracklet takes its head's first and its tail's second.
A repair takes those of its ends and starts, and every loose one inside.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Bools, Floats, Ints, where
from streamtrack.linking.belief import Rivalry
from streamtrack.linking.nodes import NONE, OPEN_START
from streamtrack.linking.solver import solve
from streamtrack.linking.window import Joins, Repairs, Window


@dataclass(frozen=True, eq=False)
class Problem:
    """Hypotheses are numbered through the joins, the repairs, and the tracklets that may be false."""

    joins: Joins
    repairs: Repairs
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
    def of(cls, window: Window, least_open: float = 0.0) -> Self:
        """A tracklet may be false only if the belief that it follows nothing is at least `least_open`."""
        nodes, joins, repairs, frontier = window.nodes, window.joins, window.repairs, window.clock.frontier
        edge, fresh = nodes.first_of(frontier), nodes.first_of(frontier + 1)
        starts = where((nodes.before[fresh:] == NONE) & ~nodes.dropped[fresh:]) + fresh
        ends = where(~(nodes.continued[edge:] | nodes.dropped[edge:])) + edge
        loose = np.zeros(2 * len(nodes) + 2, bool)  # NONE reads the spare last two
        loose[::2][starts] = loose[1::2][ends] = True
        tails = ends[where(loose[::2][nodes.head[ends]])]
        tails = tails[nodes.beliefs[nodes.head[tails], OPEN_START] >= least_open]
        heads = nodes.head[tails]

        number, first_false = np.arange(len(joins) + len(repairs) + len(tails)), len(joins) + len(repairs)
        join, false = number[: len(joins)], number[first_false:]
        users, left, entered = [join, false, join, join, false], [joins.end, tails], [joins.first, joins.second, heads]
        if len(repairs):
            repair = number[len(joins) : first_false].repeat(2 + repairs.inside.shape[1])
            users = [repair, *users, repair]
            left.insert(0, np.concatenate([repairs.ends, repairs.inside], axis=1).ravel())
            entered.append(np.concatenate([repairs.starts, repairs.inside], axis=1).ravel())
        slot = 2 * np.concatenate(left + entered)
        slot[: sum(map(len, left))] += 1
        real = where(loose[slot])
        return cls(joins, repairs, ends, starts, heads, tails, np.concatenate(users)[real], slot[real])

    @classmethod
    def of_joins(cls, joins: Joins, no_repairs: Repairs) -> Self:
        """The rivalry among some joins alone."""
        number = np.arange(len(joins))
        divisions = where(joins.second != NONE)
        user = np.concatenate([number, number, divisions])
        slot = np.concatenate([2 * joins.end + 1, 2 * joins.first, 2 * joins.second[divisions]])
        none = number[:0]
        return cls(joins, no_repairs, none, none, none, none, user, slot)

    def __len__(self) -> int:
        return self.first_false + len(self.tails)

    @property
    def first_false(self) -> int:
        """The number of the first false tracklet."""
        return len(self.joins) + len(self.repairs)

    def rivalry(self) -> Rivalry:
        """The problem as belief propagation needs it."""
        leaves_from = np.concatenate([self.joins.end, self.repairs.ends[:, 0], self.tails])
        return Rivalry.of(leaves_from - leaves_from.min(), self.user, self.slot)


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
    starts: Ints
    start_confidence: Floats
    """For each loose start, that no hypothesis explains it."""
    fallback: str
    hypotheses: int
    """How many there were to choose from."""
    died: Ints
    fused: Ints
    """The last nodes of the tracks that end in these ways."""


def choose(window: Window, problem: Problem, verdict: Verdict, work: float) -> Choice:
    chosen, fallback = solve(verdict.gain, verdict.user, verdict.slot, work)
    belief, joins, false = verdict.confidence, len(window.joins), len(window.joins) + len(window.repairs)
    explained = np.bincount(problem.slot, belief[problem.user], 2 * len(window.nodes))[::2][problem.starts]
    # A tracklet that is still there may yet prove itself. It explains nothing else, but it is shown.
    gone = (window.nodes.frame[problem.tails] < window.clock.newest) | window.clock.ended
    false_heads = problem.heads[chosen[false : false + len(gone)] & gone]
    return Choice(
        chosen[:joins],
        belief[:joins],
        chosen[joins:false],
        belief[joins:false],
        false_heads,
        problem.starts,
        np.maximum(1 - explained, 0.0),
        fallback,
        len(problem),
        died=false_heads[:0],
        fused=false_heads[:0],
    )
