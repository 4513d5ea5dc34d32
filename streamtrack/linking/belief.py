"""How likely each hypothesis is once its rivals are taken into account."""

import numpy as np
from scipy.special import expit

from streamtrack.columns import Floats, Ints, run_starts, stable_order, where

ROUNDS = 6
MAX_CLAIM = np.array(np.exp(30))
"""Beyond this, taking a claim off a sum of claims would leave only rounding errors."""
_ZERO, _ONE, _DAMPING = np.array(0.0), np.array(1.0), np.array(0.3)
"""As arrays, since numpy takes as long to convert a number as to add a few hundred."""


def log_odds(gain: Floats, group: Ints, user: Ints, slot: Ints) -> Floats:
    """Of each hypothesis, were each packing drawn in proportion to exp(total gain).

    Approximated by belief propagation. The hypotheses of one group, which leave from the same end, exclude each
    other, and are taken as the states of one variable. Otherwise a link and a division that share two slots
    would count against each other twice. A group's claim on a slot is the odds of its taking that slot:

        claim = Σ w of its hypotheses that take the slot, uncrowded there / (1 + Σ w of its others)
        crowding = 1 + the other groups' claims on that slot
        w = exp(gain) / Π crowding at each of its slots
    """
    gain = np.minimum(gain, 60.0)
    user, pair, pair_group, pair_slot = _rival_claims(group, user, slot)
    log_w, crowding = gain, np.zeros(len(pair_group))
    for round_ in range(ROUNDS if len(user) else 0):
        w = np.exp(log_w)
        taking = np.bincount(pair, w[user])
        others = np.maximum(np.bincount(group, w)[pair_group] - taking, _ZERO) + _ONE
        claim = np.minimum(taking * np.exp(crowding) / others, MAX_CLAIM)
        now = np.log(np.bincount(pair_slot, claim)[pair_slot] - claim + _ONE)
        # Undamped, two strong rivals would take turns at winning.
        crowding = now + _DAMPING * (crowding - now) if round_ < ROUNDS - 1 else now
        log_w = gain - np.bincount(user, crowding[pair], len(gain))
    w = np.exp(log_w)
    odds: Floats = log_w - np.log(np.maximum(np.bincount(group, w)[group] - w, _ZERO) + _ONE)
    return odds


def _rival_claims(group: Ints, user: Ints, slot: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """The uses of slots that several groups want: each one's user and claim, and each claim's group and slot."""
    claimant = group[user]
    slots = int(slot.max()) + 1
    some, wanted = np.empty(slots, np.int64), np.zeros(slots, bool)
    some[slot] = claimant
    wanted[slot[where(some[slot] != claimant)]] = True
    kept = where(wanted[slot])
    key = slot[kept] * (int(group.max()) + 1) + claimant[kept]
    order = stable_order(key)
    kept, begins = kept[order], run_starts(key[order])
    first = kept[where(begins)]
    return user[kept], begins.cumsum() - 1, claimant[first], run_starts(slot[first]).cumsum()


def probability(odds: Floats) -> Floats:
    """From log odds."""
    chance: Floats = expit(odds)
    return chance
