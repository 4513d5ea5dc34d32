"""Turns the beliefs in hypotheses into the gains that the ILP maximises."""

from math import log

import numpy as np

from streamtrack.columns import Bools, Floats, add_up, where
from streamtrack.detections import UNSCORED
from streamtrack.linking.ilp.problem import Objective, Problem
from streamtrack.linking.window import Window
from streamtrack.settings import Settings

LEAST_BELIEF = 1e-3
"""The ILP sees only the hypotheses that are believed more than this."""
LEAST_UNFILLED = 0.04
"""However sure its hypotheses are, a constraint keeps this chance of being filled by none."""

TOO_SOON_CYCLES = 0.33
TOO_SOON_ODDS = 8.0
"""A division so soon after the last, in the movie's usual cycles, must be so many times surer to be chosen."""
FEWEST_CYCLES = 5
"""That holds once so many cycles have been seen."""

LEAST_CELL_AREA = 0.2
FAINT_CELL_ODDS = 6.0
"""What a detector finds at over that area, in usual diameters squared, may be a faint cell. It is dearer to drop."""
DROP_ODDS_PER_FRAME = 4.0
"""Each further frame of a tracklet is one more to lose, and raises the odds needed to drop it."""
GIVEN_CELLS_REPAIR_ODDS = 10.0
"""Cells that come without a score are the user's own. Repairing a merge or split among them needs these odds."""


def objective_from_beliefs(window: Window, problem: Problem, belief: Floats, settings: Settings) -> Objective:
    """Give each hypothesis a gain and a confidence.

    gain = Σ over its constraints of log(P(the hypothesis) / P(no hypothesis fills the constraint)) + preference
    """
    is_credible = belief > LEAST_BELIEF
    entries = where(is_credible[problem.variable])
    variable = problem.variable[entries]
    constraint = problem.constraint[entries]
    entry_belief = belief[variable]
    filled = np.bincount(constraint, entry_belief)[constraint]

    # What is likely false may yet be kept. It should then get its best link, however unlikely that is on its own.
    says_false = variable >= problem.suspect_variables.start
    false = np.bincount(constraint, np.where(says_false, entry_belief, 0))[constraint]
    least_unfilled = LEAST_UNFILLED * np.maximum(1 - false, LEAST_UNFILLED)
    unfilled = np.maximum(1 - filled, least_unfilled)
    gain = add_up(variable, np.log(entry_belief / unfilled), len(problem))
    gain = np.where(is_credible, gain + _preferences(window, problem, settings), 0)

    # Belief propagation is approximate, so the beliefs may overfill a constraint.
    overfill = np.ones(len(problem))
    np.maximum.at(overfill, variable, filled)
    return Objective(gain, belief / overfill, variable, constraint)


def _preferences(window: Window, problem: Problem, settings: Settings) -> Floats:
    """Not all mistakes cost the same. These log odds move the choice, and leave the confidence honest.

    Like the beliefs, they count once for each constraint: three times for a division, and twice for a tracklet.
    """
    preference = np.zeros(len(problem))
    preference[where(problem.joins.is_division)] = 3 * log(settings.division_bias)
    preference[where(_is_too_soon(window, problem))] -= 3 * log(TOO_SOON_ODDS)
    constraint_count = problem.constraint_counts()[problem.repair_variables]
    is_given = window.nodes.score[problem.repairs.ends[:, 0]] == UNSCORED
    preference[problem.repair_variables] = np.where(is_given, -constraint_count * log(GIVEN_CELLS_REPAIR_ODDS), 0)
    preference[problem.suspect_variables] = -2 * (log(settings.drop_odds) + _log_worth(window, problem))
    return preference


def _is_too_soon(window: Window, problem: Problem) -> Bools:
    """Which joins are divisions of a cell that was only just born."""
    nodes = window.nodes
    cycles = window.cycle_habits
    mother = problem.joins.end
    if cycles.count < FEWEST_CYCLES:
        return np.zeros(len(mother), bool)
    log_age = np.log1p(nodes.frame[mother] - nodes.track_start[mother])
    is_newborn = (nodes.parent_id[mother] > 0) & (log_age < cycles.mean[0] + log(TOO_SOON_CYCLES))
    return np.asarray(problem.joins.is_division & is_newborn)


def _log_worth(window: Window, problem: Problem) -> Floats:
    """By how much the log odds needed to drop each suspect are raised, for what would be lost if it is a cell."""
    nodes = window.nodes
    tails = problem.suspect_tails
    further_frames = nodes.frame[tails] - nodes.frame[problem.suspect_heads]
    is_large = nodes.log_area[tails] > log(LEAST_CELL_AREA * window.motion.diameter_px**window.ndim)
    may_be_faint = is_large & (nodes.score[tails] != UNSCORED)
    return np.asarray(log(DROP_ODDS_PER_FRAME) * further_frames + np.where(may_be_faint, log(FAINT_CELL_ODDS), 0))
