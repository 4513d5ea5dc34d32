"""How likely each hypothesis is once its rivals are taken into account."""

import numpy as np

from streamtrack.columns import Floats, Ints

ROUNDS = 4


def log_odds(gain: Floats, user: Ints, slot: Ints) -> Floats:
    """Of each hypothesis, were each packing drawn in proportion to exp(total gain).

    Approximated by belief propagation. A hypothesis's odds are exp(gain) times, for each of its slots,
    the chance that no rival takes it: 1 / (1 + the rivals' odds, each leaving that slot out).
    """
    gain = np.minimum(gain, 60)
    odds, crowding = gain, np.zeros(len(user))
    for round_ in range(ROUNDS):
        claim = np.exp(np.minimum(odds[user] + crowding, 28))  # beyond this, taking a claim off the sum loses all
        now = np.log1p(np.bincount(slot, claim)[slot] - claim)
        # Undamped, two strong rivals would take turns at winning.
        crowding = (crowding + now) / 2 if round_ < ROUNDS - 1 else now
        odds = gain - np.bincount(user, crowding, len(gain))
    return odds


def probability(odds: Floats) -> Floats:
    """From log odds; never quite 0."""
    chance: Floats = 1 / (1 + np.exp(np.minimum(-odds, 30)))
    return chance
