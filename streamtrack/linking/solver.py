"""Set packing with OR-Tools: choose the hypotheses of greatest total gain, no two sharing a slot.

    maximise Σ gain[h] · x[h]   so that   Σ x[h] ≤ 1 over the users of each slot,   x[h] ∈ {0, 1}

What is easy is settled first. GLOP solves the relaxation of the rest, which is nearly always whole already.
CP-SAT sees only the connected parts that are not.
Limits count work and not seconds, so a replay gives the same answer on a busy machine.
"""

import numpy as np
from ortools.linear_solver.python import model_builder_helper
from scipy.sparse import csr_array, csr_matrix
from scipy.sparse.csgraph import connected_components

from streamtrack.columns import Bools, Floats, Ints, renumber
from streamtrack.linking.packing import settle_easy

EXACT_VARIABLES = 1500
"""In larger fractional parts, CP-SAT gets only the neighbourhood of the fractional variables."""
GREEDY = "the solver reached its work limit, so the best hypotheses were taken greedily"
UNPROVEN = "the solver reached its work limit before it could prove its answer the best"
LOCAL = "the field is so crowded that part of the problem was solved piecewise"


def solve(gain: Floats, user: Ints, slot: Ints, work: float) -> tuple[Bools, str]:
    """Hypothesis `user[k]` takes `slot[k]`. Returns the choice, and why it may not be optimal or ""."""
    chosen, user, slot = settle_easy(gain, user, slot)
    if not len(user):
        return chosen, ""
    contested, column = renumber(user)
    chosen[contested], fallback = _solve_contested(gain[contested], renumber(slot)[1], column, work)
    return chosen, fallback


def _solve_contested(gain: Floats, row: Ints, column: Ints, work: float) -> tuple[Bools, str]:
    """Hypothesis `column[k]` uses slot `row[k]`."""
    order = np.argsort(row, kind="stable")
    starts = np.concatenate([[0], np.bincount(row).cumsum()])
    uses = csr_matrix((np.ones(len(row)), column[order], starts), (len(starts) - 1, len(gain)))
    x, optimal = _optimise(gain, uses, work, whole=False)
    if x is None or not optimal:
        return _greedy(gain, uses), GREEDY
    chosen, fallback = x > 0.5, ""
    fractional = np.abs(x - chosen) > 1e-6
    if fractional.any():
        free = _connected_to(fractional, row, column)
        if free.sum() > EXACT_VARIABLES:
            free, fallback = fractional, LOCAL
            for _ in range(2):
                free = uses.T @ (uses @ free) > 0
            free &= uses.T @ (uses @ (chosen & ~free)) == 0
        part = uses[:, free]
        part = part[np.diff(part.indptr) > 1]
        x, optimal = _optimise(gain[free], part, work, whole=True)
        chosen[free] = _greedy(gain[free], part) if x is None else x > 0.5
        fallback = GREEDY if x is None else fallback if optimal else UNPROVEN
    if np.bincount(row, chosen[column]).max() > 1:
        return _greedy(gain, uses), "the solver's answer broke a constraint, so a greedy one was taken"
    return chosen, fallback


def _optimise(gain: Floats, uses: csr_matrix, work: float, whole: bool) -> tuple[Floats | None, bool]:
    """The solver's values if it has any, and whether they are proven optimal."""
    rows, columns = uses.shape
    model = model_builder_helper.ModelBuilderHelper()
    model.fill_model_from_sparse_data(
        np.zeros(columns), np.ones(columns), gain, np.full(rows, -np.inf), np.ones(rows), uses
    )
    model.set_maximize(True)
    solver = model_builder_helper.ModelSolverHelper("sat" if whole else "glop")
    parameters = "use_preprocessing:false use_scaling:false"
    if whole:
        for variable in range(columns):
            model.set_var_integrality(variable, True)
        # CP-SAT would otherwise take over Ctrl-C, and cut a solve short without anyone knowing.
        parameters = (
            "num_workers:1 linearization_level:2 catch_sigint_signal:false "
            "cp_model_presolve:false cp_model_probing_level:0 symmetry_level:0"
        )
    solver.set_solver_specific_parameters(f"{parameters} max_deterministic_time:{work}")
    solver.solve(model)
    if not solver.has_solution():
        return None, False
    return solver.variable_values(), solver.status() == model_builder_helper.SolveStatus.OPTIMAL


def _connected_to(seeds: Bools, row: Ints, column: Ints) -> Bools:
    size = len(seeds) + row.max() + 1
    graph = csr_array((np.ones(len(row)), (column, row + len(seeds))), (size, size))
    part = connected_components(graph, directed=False)[1][: len(seeds)]
    return np.isin(part, part[seeds])


def _greedy(gain: Floats, uses: csr_matrix) -> Bools:
    by_hypothesis = uses.tocsc()
    chosen, taken = np.zeros(len(gain), bool), np.zeros(uses.shape[0], bool)
    for h in np.argsort(-gain, kind="stable"):
        needed = by_hypothesis.indices[by_hypothesis.indptr[h] : by_hypothesis.indptr[h + 1]]
        if not taken[needed].any():
            chosen[h] = taken[needed] = True
    return chosen
