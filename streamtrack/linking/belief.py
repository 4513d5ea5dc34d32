"""How likely each hypothesis is once its rivals are taken into account."""

import numpy as np

from streamtrack.columns import Floats, Ints

ROUNDS = 6
MAX_LOG_CLAIM = 30
"""Beyond this, taking a claim off a sum of claims would leave only rounding errors."""


def log_odds(gain: Floats, group: Ints, user: Ints, slot: Ints) -> Floats:
    """Of each hypothesis, were each packing drawn in proportion to exp(total gain).

    Approximated by belief propagation. The hypotheses of one group, which leave from the same end, exclude each
    other, and are taken as the states of one variable. Otherwise a link and a division that share two slots
    would count against each other twice. A group's claim on a slot is the odds of its taking that slot:

        claim = Σ w of its hypotheses that take the slot, uncrowded there / (1 + Σ w of its others)
        crowding = 1 + the other groups' claims on that slot
        w = exp(gain) / Π crowding at each of its slots
    """
    keys, pair = np.unique(group[user] << 32 | slot, return_inverse=True)
    pair_group, pair_slot = keys >> 32, keys & 0xFFFFFFFF
    gain, crowding = np.minimum(gain, 60), np.zeros(len(keys))
    w = np.exp(gain)
    for round_ in range(ROUNDS):
        taking = np.bincount(pair, w[user])
        others = 1 + np.maximum(np.bincount(group, w)[pair_group] - taking, 0)
        claim = np.minimum(taking * np.exp(crowding) / others, np.exp(MAX_LOG_CLAIM))
        now = np.log1p(np.bincount(pair_slot, claim)[pair_slot] - claim)
        # Undamped, two strong rivals would take turns at winning.
        crowding = 0.3 * crowding + 0.7 * now if round_ < ROUNDS - 1 else now
        log_w = gain - np.bincount(user, crowding[pair], len(gain))
        w = np.exp(log_w)
    odds: Floats = log_w - np.log1p(np.maximum(np.bincount(group, w)[group] - w, 0))
    return odds


def probability(odds: Floats) -> Floats:
    """From log odds; never quite 0."""
    chance: Floats = 1 / (1 + np.exp(np.minimum(-odds, 30)))
    return chance
