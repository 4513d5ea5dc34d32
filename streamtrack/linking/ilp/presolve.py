"""Settles the part of a set packing problem that needs no solver. Most of the time that is all of it.

A problem is given by its matrix's entries: variable `variable[k]` appears in constraint `constraint[k]`.
"""

import numpy as np

from streamtrack.columns import Bools, Floats, Ints, where

MOST_ENTRIES_TO_SEARCH = 60
"""Up to so many contested entries, trying the packings is quicker than calling a solver."""


def presolve(gain: Floats, variable: Ints, constraint: Ints) -> tuple[Bools, Ints, Ints]:
    """Return which variables are 1, and the entries that are left for a solver.

    The choice is optimal, but for the variables of those entries, which are yet to be decided.
    """
    is_chosen = gain > 0
    variable, constraint = _contested(is_chosen, variable, constraint)
    while len(variable) > MOST_ENTRIES_TO_SEARCH / 2:
        entries_before = len(variable)
        is_chosen[_dominated(gain, variable, constraint)] = False
        variable, constraint = _contested(is_chosen, variable, constraint)
        if len(variable) > 0.8 * entries_before:
            break
    if len(variable) > MOST_ENTRIES_TO_SEARCH:
        return is_chosen, variable, constraint
    if len(variable):
        is_chosen[_losers_by_search(gain, variable, constraint)] = False
    return is_chosen, variable[:0], constraint[:0]


def _contested(is_chosen: Bools, variable: Ints, constraint: Ints) -> tuple[Ints, Ints]:
    """The entries of the constraints that hold several chosen variables."""
    entries = where(is_chosen[variable])
    wanted = constraint[entries]
    entries = entries[np.bincount(wanted)[wanted] > 1]
    return variable[entries], constraint[entries]


def _dominated(gain: Floats, variable: Ints, constraint: Ints) -> Ints:
    """The rivals of those variables that gain more than their best rivals together, and so are in every optimum."""
    entry_gain = gain[variable]
    constraint_count = constraint.max() + 1
    best_gain = np.zeros(constraint_count)
    np.maximum.at(best_gain, constraint, entry_gain)
    best_entries = where(entry_gain == best_gain[constraint])
    leader = np.empty(constraint_count, np.int64)
    leader[constraint[best_entries]] = variable[best_entries]

    trails = leader[constraint] != variable
    second_gain = np.zeros(constraint_count)
    np.maximum.at(second_gain, constraint, np.where(trails, entry_gain, 0))
    best_rival_gain = np.where(trails, best_gain[constraint], second_gain[constraint])
    is_sure = gain > np.bincount(variable, best_rival_gain, len(gain))
    dominated: Ints = variable[trails & is_sure[leader[constraint]]]
    return dominated


def _losers_by_search(gain: Floats, variable: Ints, constraint: Ints) -> list[int]:
    """The variables that the best packing leaves out, found by trying them all. A set of variables is held as bits."""
    bit_of = {number: 1 << place for place, number in enumerate(dict.fromkeys(variable.tolist()))}
    gain_of = dict(zip(bit_of.values(), gain[list(bit_of)].tolist(), strict=True))
    entries = [(bit_of[number], row) for number, row in zip(variable.tolist(), constraint.tolist(), strict=True)]
    members_of: dict[int, int] = {}
    for bit, row in entries:
        members_of[row] = members_of.get(row, 0) | bit
    rivals_of = dict.fromkeys(gain_of, 0)  # each includes the variable itself
    for bit, row in entries:
        rivals_of[bit] |= members_of[row]
    best_of = {0: (0.0, 0)}

    def best_packing(undecided: int, nearby: int) -> tuple[float, int]:
        """Its gain and its members. Going on near the last choice ends one connected part before the next begins."""
        if undecided not in best_of:
            candidates = nearby & undecided or undecided
            bit = candidates & -candidates  # the lowest
            nearby = nearby & undecided | rivals_of[bit]
            rest_gain, rest = best_packing(undecided & ~rivals_of[bit], nearby)
            with_it = (rest_gain + gain_of[bit], rest | bit)
            without_it = best_packing(undecided ^ bit, nearby)
            best_of[undecided] = max(with_it, without_it)
        return best_of[undecided]

    winners = best_packing((1 << len(bit_of)) - 1, 0)[1]
    return [number for number, bit in bit_of.items() if not bit & winners]
