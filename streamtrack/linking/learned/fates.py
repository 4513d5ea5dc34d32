"""Tells a death from a division, and a fusion from a loss."""

from dataclasses import replace

import numpy as np

from streamtrack.columns import Bools, Floats, Ints, where
from streamtrack.linking.features import Block, Features
from streamtrack.linking.hypotheses import REPAIR_FRAMES, Unions
from streamtrack.linking.ilp.problem import Solution
from streamtrack.linking.learned import evidence, traits
from streamtrack.linking.learned.scorer import Described, Scorer
from streamtrack.linking.nodes import NONE
from streamtrack.linking.window import Window

MOST_UNEQUAL_LOG_AREA = 0.9
"""A cell that is larger than its partner by more than this absorbs it, and keeps its own track."""


def with_deaths(solution: Solution, window: Window, divisions: Described, scorer: Scorer) -> Solution:
    """Undo the chosen divisions that were a cell breaking up. Its track ends, and the fragments have no mother."""
    is_chosen = solution.join_is_chosen[divisions.variables]
    if not is_chosen.any():
        return solution
    joins = window.joins
    chosen = divisions.variables[is_chosen]
    features = divisions.features.take(where(is_chosen))
    guess = Block.of(guess=np.full(len(chosen), -4.0))
    features = Features({"death": guess} | features.blocks, features.scene)
    family = (joins.end[chosen], joins.first[chosen], joins.second[chosen])
    chance = scorer.chance("death", features, window.nodes, family)

    join_confidence = solution.join_confidence.copy()
    join_confidence[chosen] *= 1 - chance
    solution = replace(solution, join_confidence=join_confidence)
    is_death = chance > 0.5
    if not is_death.any():
        return solution
    deaths = chosen[is_death]
    fragments = np.concatenate([joins.first[deaths], joins.second[deaths]])
    solution = _without_joins(solution, deaths, fragments, np.tile(chance[is_death], 2))
    return replace(solution, died=joins.end[deaths])


def with_fusions(solution: Solution, window: Window, frontier: int, scene: Block, scorer: Scorer) -> Solution:
    """Find the tracks that end before the new frontier because two cells became one, and have not parted since.

    If both were established cells of like size, neither has a claim to the whole. So both end, and a new track starts.
    """
    nodes = window.nodes
    joins = window.joins
    is_due = window.unions.is_fusing & (window.unions.parts[:, 0] < nodes.first_of(frontier))
    if not is_due.any():
        return solution
    unions = window.unions[is_due]

    # A fusion is in question where each part either ends or is linked to the whole, and at least one ends.
    chosen = where(solution.join_is_chosen)
    join_from = np.full(len(nodes), NONE)
    join_from[joins.end[chosen]] = chosen
    links = chosen[joins.is_link[chosen]]
    linked_to = np.full(len(nodes), NONE)
    linked_to[joins.end[links]] = joins.first[links]
    part_ends = (join_from[unions.parts] == NONE) & ~_is_otherwise_explained(solution, window, unions.parts)
    part_goes_on = linked_to[unions.parts] == unions.whole[:, None]
    in_question = where((part_ends | part_goes_on).all(axis=1) & part_ends.any(axis=1))
    if not len(in_question):
        return solution
    unions = unions[in_question]
    part_ends = part_ends[in_question]
    part_goes_on = part_goes_on[in_question]

    chance = _fusion_chance(window, unions, scene, scorer)
    is_fusion = chance > 0.5
    ends_both = is_fusion & _is_lasting_union_of_equals(window, unions)
    cut_links = join_from[unions.parts[ends_both[:, None] & part_goes_on]]
    solution = _without_joins(solution, cut_links, unions.whole[ends_both], chance[ends_both])
    is_fused = (is_fusion[:, None] & part_ends) | ends_both[:, None]
    return replace(solution, fused=unions.parts[is_fused])


def _without_joins(solution: Solution, joins: Ints, new_starts: Ints, confidence: Floats) -> Solution:
    """Unchoose some joins. The tracks that then start have this confidence."""
    join_is_chosen = solution.join_is_chosen.copy()
    join_is_chosen[joins] = False
    is_open = np.isin(new_starts, solution.starts)
    start_confidence = solution.start_confidence.copy()
    start_confidence[solution.starts.searchsorted(new_starts[is_open])] = confidence[is_open]
    return replace(solution, join_is_chosen=join_is_chosen, start_confidence=start_confidence)


def _is_otherwise_explained(solution: Solution, window: Window, index: Ints) -> Bools:
    """Which of these nodes go on in a tracklet or a chosen repair, or are false."""
    nodes = window.nodes
    repairs = window.repairs[solution.repair_is_chosen]
    is_repaired = np.isin(index, np.hstack([repairs.ends, repairs.inside]))
    is_false = np.isin(nodes.head[index], solution.false_heads)
    return np.asarray(nodes.has_successor[index] | nodes.dropped[index] | is_repaired | is_false)


def _fusion_chance(window: Window, unions: Unions, scene: Block, scorer: Scorer) -> Floats:
    nodes = window.nodes
    whole = unions.whole
    larger, smaller = evidence.by_size(nodes, whole, unions.parts[:, 0], unions.parts[:, 1])
    union = Block.of(
        guess=np.full(len(whole), -2.0),
        misfit=np.log(unions.misfit + evidence.FLOOR),
        area_kept=nodes.log_area[whole] - np.logaddexp(nodes.log_area[larger], nodes.log_area[smaller]),
        unequal_area=nodes.log_area[larger] - nodes.log_area[smaller],
        elongation_gained=nodes.elongation[whole] - nodes.elongation[larger],
    )
    blocks = {
        "union": union,
        "whole": traits.look(window, whole),
        "future": traits.future(window, whole),
        "larger": traits.past(window, larger),
        "smaller": traits.past(window, smaller),
    }
    return scorer.chance("fusion", Features(blocks, scene), nodes, (whole, larger, smaller))


def _is_lasting_union_of_equals(window: Window, unions: Unions) -> Bools:
    nodes = window.nodes
    age_frames = nodes.frame[unions.parts] - nodes.track_start[unions.parts]
    are_established = age_frames.min(axis=1) >= REPAIR_FRAMES - 1
    are_alike = np.ptp(nodes.log_area[unions.parts], axis=1) < MOST_UNEQUAL_LOG_AREA
    is_still_there = nodes.frame[nodes.chain_tip[unions.whole]] == window.clock.newest
    return np.asarray(are_established & are_alike & is_still_there)
