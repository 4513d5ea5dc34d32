"""Belief propagation: how likely each hypothesis is once its rivals are taken into account."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

import numpy as np

from streamtrack.columns import Ints, run_starts, stable_order, where
from streamtrack.linking.ilp.problem import Problem

ROUNDS = 8
DAMPING = 0.25
"""Undamped, two strong rivals would take turns at winning."""
MAX_GAIN = 60.0
MAX_CLAIM = float(np.exp(30))
"""Beyond this, taking a claim off a sum of claims would leave only rounding errors."""


@dataclass(frozen=True, eq=False)
class Rivalry:
    """Which hypotheses want the same constraints.

    The hypotheses of one group leave from the same end. They exclude each other, and count as the states of one
    variable. Otherwise a link and a division that share two constraints would count against each other twice.
    A claim is a group's wish for a constraint that another group wants too.
    """

    group: Ints
    """Of each hypothesis."""
    hypothesis: Ints
    claim: Ints
    """Hypothesis `hypothesis[k]` fills the constraint of claim `claim[k]`."""
    claim_group: Ints
    claim_constraint: Ints

    @classmethod
    def of(cls, group: Ints, hypothesis: Ints, constraint: Ints) -> Self:
        """Find the claims, given that hypothesis `hypothesis[k]` appears in `constraint[k]`."""
        entry_group = group[hypothesis]
        constraint_count = int(constraint.max()) + 1
        any_group = np.empty(constraint_count, np.int64)
        any_group[constraint] = entry_group
        is_contested = np.zeros(constraint_count, bool)
        is_contested[constraint[any_group[constraint] != entry_group]] = True

        entries = where(is_contested[constraint])
        claim_key = constraint[entries] * (int(group.max()) + 1) + entry_group[entries]
        order = stable_order(claim_key)
        entries = entries[order]
        begins_claim = run_starts(claim_key[order])
        first_entries = entries[begins_claim]
        return cls(
            group=group,
            hypothesis=hypothesis[entries],
            claim=begins_claim.cumsum() - 1,
            claim_group=entry_group[first_entries],
            claim_constraint=run_starts(constraint[first_entries]).cumsum(),
        )

    @classmethod
    def of_problem(cls, problem: Problem) -> Self:
        """Find the claims among a problem's variables."""
        origins = problem.origins()
        return cls.of(origins - origins.min(), problem.variable, problem.constraint)


def log_odds(gain: Any, rivalry: Any, xp: ModuleType = np, add_up: Callable[..., Any] = np.bincount) -> Any:
    """Estimate the log odds of each hypothesis, were each packing drawn in proportion to exp(total gain).

        w = exp(gain) / Π crowding at each of its constraints
        claim = Σ w of the group's hypotheses that fill the constraint, uncrowded there / (1 + Σ w of its others)
        crowding = 1 + the other groups' claims on that constraint

    Training runs the same steps with gradients. It gives torch as `xp`, a `Rivalry` of tensors, and its own bincount.
    """
    gain = gain.clip(None, MAX_GAIN)
    log_w = gain
    log_crowding = xp.zeros_like(rivalry.claim_group, dtype=gain.dtype)
    rounds = ROUNDS if len(rivalry.claim) else 0
    for rounds_left in reversed(range(rounds)):
        w = xp.exp(log_w)
        filling = add_up(rivalry.claim, w[rivalry.hypothesis])
        whole_group = add_up(rivalry.group, w)[rivalry.claim_group]
        others = abs(whole_group - filling) + 1  # rounding may take the difference below zero
        claim = (filling * xp.exp(log_crowding) / others).clip(None, MAX_CLAIM)
        all_claims = add_up(rivalry.claim_constraint, claim)[rivalry.claim_constraint]
        undamped = xp.log1p(all_claims - claim)
        log_crowding = undamped + DAMPING * (log_crowding - undamped) if rounds_left else undamped
        log_w = gain - add_up(rivalry.hypothesis, log_crowding[rivalry.claim], len(gain))
    w = xp.exp(log_w)
    rest_of_group = abs(add_up(rivalry.group, w)[rivalry.group] - w)
    return log_w - xp.log1p(rest_of_group)
