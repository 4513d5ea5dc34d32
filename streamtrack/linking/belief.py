"""How likely each hypothesis is once its rivals are taken into account."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

import numpy as np

from streamtrack.columns import Ints, run_starts, stable_order, where

ROUNDS = 8
DAMPING = 0.25
"""Undamped, two strong rivals would take turns at winning."""
MAX_GAIN = 60.0
MAX_CLAIM = float(np.exp(30))
"""Beyond this, taking a claim off a sum of claims would leave only rounding errors."""


@dataclass(frozen=True, eq=False)
class Rivalry:
    """Which hypotheses want the same slots.

    The hypotheses of one group leave from the same end. They exclude each other, and count as the states of one
    variable. Otherwise a link and a division that share two slots would count against each other twice.
    A claim is a group's wish for a slot that another group wants too.
    """

    group: Ints
    """Of each hypothesis."""
    hypothesis: Ints
    claim: Ints
    """Hypothesis `hypothesis[k]` takes the slot of claim `claim[k]`."""
    claim_group: Ints
    claim_slot: Ints

    @classmethod
    def of(cls, group: Ints, user: Ints, slot: Ints) -> Self:
        """Hypothesis `user[k]` takes `slot[k]`."""
        claimant = group[user]
        slots = int(slot.max()) + 1
        any_claimant = np.empty(slots, np.int64)
        any_claimant[slot] = claimant
        contested = np.zeros(slots, bool)
        contested[slot[where(any_claimant[slot] != claimant)]] = True
        kept = where(contested[slot])
        key = slot[kept] * (int(group.max()) + 1) + claimant[kept]
        order = stable_order(key)
        kept = kept[order]
        new_claim = run_starts(key[order])
        first = kept[where(new_claim)]
        return cls(group, user[kept], new_claim.cumsum() - 1, claimant[first], run_starts(slot[first]).cumsum())


def log_odds(gain: Any, rivalry: Any, xp: ModuleType = np, add_up: Callable[..., Any] = np.bincount) -> Any:
    """Of each hypothesis, were each packing drawn in proportion to exp(total gain), by belief propagation.

        claim = Σ w of the group's hypotheses that take the slot, uncrowded there / (1 + Σ w of its others)
        crowding = 1 + the other groups' claims on that slot
        w = exp(gain) / Π crowding at each of its slots

    Training runs the same steps with gradients. It gives torch as `xp`, a `Rivalry` of tensors, and its own bincount.
    """
    log_w = gain = gain.clip(None, MAX_GAIN)
    crowding = xp.zeros_like(rivalry.claim_group, dtype=gain.dtype)
    for number in range(ROUNDS if len(rivalry.claim) else 0):
        w = xp.exp(log_w)
        taking = add_up(rivalry.claim, w[rivalry.hypothesis])
        others = abs(add_up(rivalry.group, w)[rivalry.claim_group] - taking) + 1
        claim = (taking * xp.exp(crowding) / others).clip(None, MAX_CLAIM)
        now = xp.log1p(add_up(rivalry.claim_slot, claim)[rivalry.claim_slot] - claim)
        crowding = now + DAMPING * (crowding - now) if number < ROUNDS - 1 else now
        log_w = gain - add_up(rivalry.hypothesis, crowding[rivalry.claim], len(gain))
    w = xp.exp(log_w)
    return log_w - xp.log1p(abs(add_up(rivalry.group, w)[rivalry.group] - w))
