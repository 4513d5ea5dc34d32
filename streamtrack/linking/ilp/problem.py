"""The window's hypotheses as a set packing problem, and its solution.

Each hypothesis is a variable. Each node has two constraints: at most one hypothesis may arrive at it, and at most one
may leave it. A link or a division leaves its end and arrives at its starts. A false tracklet arrives at its own head
and leaves its own tail. A repair leaves its ends, arrives at its starts, and fills every open constraint inside.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Bools, Floats, Ints, where
from streamtrack.linking.hypotheses import Joins, Repairs
from streamtrack.linking.ilp.solver import solve
from streamtrack.linking.nodes import NONE, OPEN_START
from streamtrack.linking.window import Window

NO_NODES = np.zeros(0, np.int64)


def arriving(node: Ints) -> Ints:
    """Return the constraints on what arrives at these nodes."""
    return 2 * node


def leaving(node: Ints) -> Ints:
    """Return the constraints on what leaves these nodes."""
    return 2 * node + 1


def node_of(constraint: Ints) -> Ints:
    """Return the nodes that these constraints belong to."""
    return constraint // 2


@dataclass(frozen=True, eq=False)
class Problem:
    """The variables and the constraints. Variables are numbered through the joins, the repairs and the suspects."""

    joins: Joins
    repairs: Repairs
    ends: Ints
    starts: Ints
    """The nodes whose successor is open, and those whose predecessor is."""
    suspect_heads: Ints
    suspect_tails: Ints
    """The first and the last nodes of the tracklets that may be false."""
    variable: Ints
    constraint: Ints
    """Variable `variable[k]` appears in constraint `constraint[k]`."""

    @classmethod
    def of(cls, window: Window, least_open: float = 0.0) -> Self:
        """Pose the whole window. A tracklet is suspect if the belief that it follows nothing reaches `least_open`."""
        nodes = window.nodes
        joins = window.joins
        repairs = window.repairs
        first_at_frontier = nodes.first_of(window.clock.frontier)
        first_open = nodes.first_of(window.clock.frontier + 1)
        starts = first_open + where((nodes.predecessor[first_open:] == NONE) & ~nodes.dropped[first_open:])
        is_taken = nodes.has_successor[first_at_frontier:] | nodes.dropped[first_at_frontier:]
        ends = first_at_frontier + where(~is_taken)
        is_open = np.zeros(2 * len(nodes) + 2, bool)  # the constraints of NONE are the spare last two
        is_open[arriving(starts)] = True
        is_open[leaving(ends)] = True
        heads = nodes.head[ends]
        is_suspect = is_open[arriving(heads)] & (nodes.beliefs[heads, OPEN_START] >= least_open)
        heads = heads[is_suspect]
        tails = ends[is_suspect]

        join = np.arange(len(joins))
        suspect = len(joins) + len(repairs) + np.arange(len(tails))
        entries = [
            (join, leaving(joins.end)),
            (join, arriving(joins.first)),
            (join, arriving(joins.second)),
            (suspect, leaving(tails)),
            (suspect, arriving(heads)),
        ]
        if len(repairs):
            left = np.hstack([repairs.ends, repairs.inside])
            reached = np.hstack([repairs.starts, repairs.inside])
            repair = len(joins) + np.arange(len(repairs)).repeat(left.shape[1])
            entries += [(repair, leaving(left.ravel())), (repair, arriving(reached.ravel()))]
        variable, constraint = map(np.concatenate, zip(*entries, strict=True))
        kept = where(is_open[constraint])
        return cls(joins, repairs, ends, starts, heads, tails, variable[kept], constraint[kept])

    @classmethod
    def of_joins(cls, joins: Joins) -> Self:
        """Pose the rivalry among some joins alone."""
        join = np.arange(len(joins))
        divisions = where(joins.is_division)
        variable = np.concatenate([join, join, divisions])
        constraint = np.concatenate([leaving(joins.end), arriving(joins.first), arriving(joins.second[divisions])])
        return cls(joins, Repairs.none(), NO_NODES, NO_NODES, NO_NODES, NO_NODES, variable, constraint)

    def __len__(self) -> int:
        return len(self.joins) + len(self.repairs) + len(self.suspect_tails)

    @property
    def join_variables(self) -> slice:
        """The variables that stand for the joins."""
        return slice(0, len(self.joins))

    @property
    def repair_variables(self) -> slice:
        """The variables that stand for the repairs."""
        return slice(len(self.joins), len(self.joins) + len(self.repairs))

    @property
    def suspect_variables(self) -> slice:
        """The variables that say that a suspect tracklet is false."""
        first = self.repair_variables.stop
        return slice(first, first + len(self.suspect_tails))

    def constraint_counts(self) -> Ints:
        """For each variable, the number of constraints that it appears in."""
        return np.bincount(self.variable, minlength=len(self))

    def origins(self) -> Ints:
        """Return for each variable a node that it leaves. Variables with the same one exclude each other."""
        return np.concatenate([self.joins.end, self.repairs.ends[:, 0], self.suspect_tails])


@dataclass(frozen=True, eq=False)
class Objective:
    """What a method makes of a problem's variables.

    It may leave out the entries of hopeless variables, and append variables of its own, which fill constraints and
    have no other effect.
    """

    gain: Floats
    confidence: Floats
    variable: Ints
    constraint: Ints


@dataclass(frozen=True, eq=False)
class Solution:
    """Which of the window's hypotheses are chosen, and how sure each is."""

    join_is_chosen: Bools
    join_confidence: Floats
    repair_is_chosen: Bools
    repair_confidence: Floats
    false_heads: Ints
    """The first nodes of the tracklets that are dropped as false."""
    starts: Ints
    start_confidence: Floats
    """For each of the problem's starts, that no hypothesis arrives at it."""
    fallback: str
    """Why the solution may not be the best one, or "" if it is."""
    hypothesis_count: int
    died: Ints
    fused: Ints
    """The last nodes of the tracks that end in these ways."""


def solve_problem(window: Window, problem: Problem, objective: Objective, work: float) -> Solution:
    """Choose the hypotheses with the greatest total gain. `work` limits the solver."""
    is_chosen, fallback = solve(objective.gain, objective.variable, objective.constraint, work)
    confidence = objective.confidence
    filled = np.bincount(problem.constraint, confidence[problem.variable], 2 * len(window.nodes))
    # A tracklet that is still there may yet prove itself. It explains nothing else, but it is shown.
    is_over = (window.nodes.frame[problem.suspect_tails] < window.clock.newest) | window.clock.ended
    return Solution(
        join_is_chosen=is_chosen[problem.join_variables],
        join_confidence=confidence[problem.join_variables],
        repair_is_chosen=is_chosen[problem.repair_variables],
        repair_confidence=confidence[problem.repair_variables],
        false_heads=problem.suspect_heads[is_chosen[problem.suspect_variables] & is_over],
        starts=problem.starts,
        start_confidence=np.maximum(1 - filled[arriving(problem.starts)], 0.0),
        fallback=fallback,
        hypothesis_count=len(problem),
        died=NO_NODES,
        fused=NO_NODES,
    )
