"""The part of a set packing problem that needs no solver. Most of the time that is all of it."""

import numpy as np

from streamtrack.columns import Bools, Floats, Ints, where

SEARCHED_USES = 60
"""Up to so many uses of contested slots, trying the packings is quicker than calling a solver."""


def settle_easy(gain: Floats, user: Ints, slot: Ints) -> tuple[Bools, Ints, Ints]:
    """Hypothesis `user[k]` takes `slot[k]`. Returns an optimal choice, but for the users of the uses that remain."""
    chosen = gain > 0
    user, slot = _contested(chosen, user, slot)
    while len(user) > SEARCHED_USES / 2:
        before = len(user)
        chosen[_beaten(gain, user, slot)] = False
        user, slot = _contested(chosen, user, slot)
        if len(user) > 0.8 * before:
            break
    if len(user) > SEARCHED_USES:
        return chosen, user, slot
    if len(user):
        chosen[_losers(gain, user, slot)] = False
    return chosen, user[:0], slot[:0]


def _contested(chosen: Bools, user: Ints, slot: Ints) -> tuple[Ints, Ints]:
    """The uses of slots that several chosen hypotheses want."""
    live = where(chosen[user])
    wanted = slot[live]
    shared = live[np.bincount(wanted)[wanted] > 1]
    return user[shared], slot[shared]


def _beaten(gain: Floats, user: Ints, slot: Ints) -> Ints:
    """The rivals of those that gain more than their best rivals at all their slots, and so are in every optimum."""
    worth, slots = gain[user], slot.max() + 1
    best, second, leader = np.zeros(slots), np.zeros(slots), np.empty(slots, np.int64)
    np.maximum.at(best, slot, worth)
    top = where(worth == best[slot])
    leader[slot[top]] = user[top]
    trails = leader[slot] != user
    np.maximum.at(second, slot, worth * trails)
    sure = gain > np.bincount(user, np.maximum(second[slot], best[slot] * trails), len(gain))
    beaten: Ints = user[where(sure[leader[slot]] & trails)]
    return beaten


def _losers(gain: Floats, user: Ints, slot: Ints) -> list[int]:
    """Those that the best packing leaves out, by trying them all. Sets of hypotheses are held as bits."""
    bit = {number: 1 << k for k, number in enumerate(dict.fromkeys(user.tolist()))}
    uses = list(zip(map(bit.__getitem__, user.tolist()), slot.tolist(), strict=True))
    worth = dict(zip(bit.values(), gain[list(bit)].tolist(), strict=True))
    users: dict[int, int] = {}
    for one, used in uses:
        users[used] = users.get(used, 0) | one
    rivals = dict.fromkeys(worth, 0)
    for one, used in uses:
        rivals[one] |= users[used]
    known = {0: (0.0, 0)}

    def best(free: int, near: int) -> tuple[float, int]:
        """The gain and members of the best packing. Going on near the last choice ends one part before the next."""
        if free not in known:
            near = near & free or free & -free
            one = near & -near
            near |= rivals[one]
            (total, members), without = best(free & ~rivals[one], near), best(free ^ one, near)
            known[free] = max((total + worth[one], members | one), without)
        return known[free]

    winners = best((1 << len(bit)) - 1, 0)[1]
    return [number for number, one in bit.items() if not one & winners]
