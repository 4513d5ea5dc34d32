"""Set packing with OR-Tools: choose the variables of greatest total gain, with at most one in each constraint.

    maximise Σ gain[v] · x[v]   so that   Σ x[v] ≤ 1 over the variables of each constraint,   x[v] ∈ {0, 1}

What is easy is settled first. GLOP solves the relaxation of the rest, which is nearly always whole already.
CP-SAT sees only the connected parts that are not.
Limits count work and not seconds, so a replay gives the same answer on a busy machine.
"""

import numpy as np
from ortools.linear_solver.python import model_builder_helper
from scipy.sparse import csr_array, csr_matrix
from scipy.sparse.csgraph import connected_components

from streamtrack.columns import Bools, Floats, Ints, renumber
from streamtrack.linking.ilp.presolve import presolve

MOST_EXACT_VARIABLES = 1500
"""In larger fractional parts, CP-SAT gets only the neighbourhood of the fractional variables."""
GREEDY = "the solver reached its work limit, so the best hypotheses were taken greedily"
UNPROVEN = "the solver reached its work limit before it could prove its answer the best"
PIECEWISE = "the field is so crowded that part of the problem was solved piecewise"
INVALID = "the solver's answer broke a constraint, so a greedy one was taken"
GLOP_PARAMETERS = "use_preprocessing:false use_scaling:false"
# Without catch_sigint_signal:false, CP-SAT would take over Ctrl-C, and cut a solve short without anyone knowing.
SAT_PARAMETERS = (
    "num_workers:1 linearization_level:2 catch_sigint_signal:false "
    "cp_model_presolve:false cp_model_probing_level:0 symmetry_level:0"
)


def solve(gain: Floats, variable: Ints, constraint: Ints, work: float) -> tuple[Bools, str]:
    """Return which variables are 1, and why that may not be optimal, or "" if it is.

    Variable `variable[k]` appears in constraint `constraint[k]`. `work` is in OR-Tools' deterministic seconds.
    """
    is_chosen, variable, constraint = presolve(gain, variable, constraint)
    if not len(variable):
        return is_chosen, ""
    contested, column = renumber(variable)
    row = renumber(constraint)[1]
    is_chosen[contested], fallback = _solve_contested(gain[contested], row, column, work)
    return is_chosen, fallback


def _solve_contested(gain: Floats, row: Ints, column: Ints, work: float) -> tuple[Bools, str]:
    """Solve the problem whose matrix has ones at these rows and columns."""
    row_bounds = np.concatenate([[0], np.bincount(row).cumsum()])
    columns_by_row = column[np.argsort(row, kind="stable")]
    matrix = csr_matrix((np.ones(len(row)), columns_by_row, row_bounds), (len(row_bounds) - 1, len(gain)))
    relaxed, is_optimal = _optimise(gain, matrix, work, integral=False)
    if relaxed is None or not is_optimal:
        return _greedy(gain, matrix), GREEDY

    is_chosen = relaxed > 0.5
    fallback = ""
    is_fractional = np.abs(relaxed - is_chosen) > 1e-6
    if is_fractional.any():
        is_free = _connected_to(is_fractional, row, column)
        if is_free.sum() > MOST_EXACT_VARIABLES:
            is_free = _neighbourhood(is_fractional, is_chosen, matrix)
            fallback = PIECEWISE
        is_chosen[is_free], trouble = _solve_integral(gain[is_free], matrix[:, is_free], work)
        fallback = trouble if trouble else fallback
    if np.bincount(row, is_chosen[column]).max() > 1:
        return _greedy(gain, matrix), INVALID
    return is_chosen, fallback


def _solve_integral(gain: Floats, matrix: csr_matrix, work: float) -> tuple[Bools, str]:
    has_rivals = np.diff(matrix.indptr) > 1
    matrix = matrix[has_rivals]
    values, is_optimal = _optimise(gain, matrix, work, integral=True)
    if values is None:
        return _greedy(gain, matrix), GREEDY
    return values > 0.5, "" if is_optimal else UNPROVEN


def _optimise(gain: Floats, matrix: csr_matrix, work: float, integral: bool) -> tuple[Floats | None, bool]:
    """The solver's values if it has any, and whether they are proven optimal."""
    row_count, column_count = matrix.shape
    model = model_builder_helper.ModelBuilderHelper()
    variable_bounds = np.zeros(column_count), np.ones(column_count)
    constraint_bounds = np.full(row_count, -np.inf), np.ones(row_count)
    model.fill_model_from_sparse_data(*variable_bounds, gain, *constraint_bounds, matrix)
    model.set_maximize(True)
    if integral:
        for column in range(column_count):
            model.set_var_integrality(column, True)
    solver = model_builder_helper.ModelSolverHelper("sat" if integral else "glop")
    parameters = SAT_PARAMETERS if integral else GLOP_PARAMETERS
    solver.set_solver_specific_parameters(f"{parameters} max_deterministic_time:{work}")
    solver.solve(model)
    if not solver.has_solution():
        return None, False
    return solver.variable_values(), solver.status() == model_builder_helper.SolveStatus.OPTIMAL


def _connected_to(is_seed: Bools, row: Ints, column: Ints) -> Bools:
    """Which variables are connected to a seed through shared constraints."""
    variable_count = len(is_seed)
    vertex_count = variable_count + row.max() + 1
    graph = csr_array((np.ones(len(row)), (column, variable_count + row)), (vertex_count, vertex_count))
    part = connected_components(graph, directed=False)[1][:variable_count]
    return np.isin(part, part[is_seed])


def _neighbourhood(is_seed: Bools, is_chosen: Bools, matrix: csr_matrix) -> Bools:
    """Which variables lie within two constraints of a seed, and clash with no chosen variable further out."""
    is_near = is_seed
    for _ in range(2):
        is_near = matrix.T @ (matrix @ is_near) > 0
    filled_from_outside = matrix @ (is_chosen & ~is_near)
    return np.asarray(is_near & (matrix.T @ filled_from_outside == 0))


def _greedy(gain: Floats, matrix: csr_matrix) -> Bools:
    """Take the variables in the order of their gains, unless they clash with one that is taken."""
    by_variable = matrix.tocsc()
    is_chosen = np.zeros(len(gain), bool)
    is_filled = np.zeros(matrix.shape[0], bool)
    for variable in np.argsort(-gain, kind="stable"):
        rows = by_variable.indices[by_variable.indptr[variable] : by_variable.indptr[variable + 1]]
        if not is_filled[rows].any():
            is_chosen[variable] = True
            is_filled[rows] = True
    return is_chosen
