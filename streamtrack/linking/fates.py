"""Tells a death from a division, and a fusion from a loss."""

from dataclasses import replace

import numpy as np

from streamtrack.columns import where
from streamtrack.linking import evidence, traits
from streamtrack.linking.features import Block, Features
from streamtrack.linking.judge import Described, Judge
from streamtrack.linking.nodes import NONE
from streamtrack.linking.problem import Choice
from streamtrack.linking.window import REPAIR_FRAMES, Window

EQUALS_LOG_AREA = 0.9
"""A cell that is larger than its partner by more than this absorbs it, and keeps its own track."""


def with_deaths(choice: Choice, window: Window, divisions: Described, judge: Judge) -> Choice:
    """A cell that breaks up was chosen as if it divided. Its track ends, and the fragments have no mother."""
    chosen = where(choice.joined[divisions.hypotheses])
    if not len(chosen):
        return choice
    joins, index = window.joins, divisions.hypotheses[chosen]
    features = divisions.features.take(chosen)
    features = replace(features, blocks={"death": Block.of(guess=np.full(len(index), -4.0))} | features.blocks)
    chance = judge.chance("death", features, window.nodes, (joins.end[index], joins.first[index], joins.second[index]))
    deaths = index[chance > 0.5]
    joined = choice.joined.copy()
    joined[deaths] = False
    join_confidence = choice.join_confidence.copy()
    join_confidence[index] *= 1 - chance
    start_confidence = choice.start_confidence.copy()
    for fragment in (joins.first[deaths], joins.second[deaths]):
        start_confidence[np.isin(choice.starts, fragment)] = chance[chance > 0.5].min(initial=1)
    return replace(
        choice,
        joined=joined,
        join_confidence=join_confidence,
        start_confidence=start_confidence,
        died=joins.end[deaths],
    )


def with_fusions(choice: Choice, window: Window, frontier: int, scene: Block, judge: Judge) -> Choice:
    """Find the tracks that end before the new frontier because two cells became one, and have not parted since.

    If both were established cells of like size, neither has a claim to the whole. So both end, and a new track starts.
    """
    nodes, joins, unions = window.nodes, window.joins, window.unions
    due = (unions.whole > unions.parts[:, 0]) & (unions.parts[:, 0] < nodes.first_of(frontier))
    if not due.any():
        return choice
    unions = unions[due]
    taken = where(choice.joined)
    leaves_by = np.full(len(nodes), NONE)
    leaves_by[joins.end[taken]] = taken
    repairs = window.repairs[choice.repaired]
    otherwise_explained = nodes.continued | nodes.dropped | np.isin(nodes.head, choice.false_heads)
    repaired = np.concatenate([repairs.ends, repairs.inside], axis=1)
    otherwise_explained[repaired[repaired != NONE]] = True

    join = leaves_by[unions.parts]
    ends = (join == NONE) & ~otherwise_explained[unions.parts]
    links = where(choice.joined & (joins.second == NONE))
    goes_to = np.full(len(nodes), NONE)
    goes_to[joins.end[links]] = joins.first[links]
    becomes_whole = goes_to[unions.parts] == unions.whole[:, None]
    index = where((ends | becomes_whole).all(axis=1) & ends.any(axis=1))
    if not len(index):
        return choice

    whole, parts = unions.whole[index], unions.parts[index]
    larger, smaller = evidence.by_size(nodes, whole, parts[:, 0], parts[:, 1])
    unequal = nodes.log_area[larger] - nodes.log_area[smaller]
    union = Block.of(
        guess=np.full(len(index), -2.0),
        misfit=np.log(unions.misfit[index] + 0.002),
        area_kept=nodes.log_area[whole] - np.logaddexp(nodes.log_area[larger], nodes.log_area[smaller]),
        unequal_area=unequal,
        elongation_gained=nodes.elongation[whole] - nodes.elongation[larger],
    )
    blocks = {
        "union": union,
        "whole": traits.look(window, whole),
        "future": traits.future(window, whole),
        "larger": traits.past(window, larger),
        "smaller": traits.past(window, smaller),
    }
    chance = judge.chance("fusion", Features(blocks, scene), nodes, (whole, larger, smaller))
    fused = chance > 0.5
    established = (nodes.frame[parts] - nodes.track_start[parts]).min(axis=1) >= REPAIR_FRAMES - 1
    lasts = nodes.frame[nodes.latest[whole]] == window.clock.newest
    equals = fused & established & lasts & (unequal < EQUALS_LOG_AREA)
    joined = choice.joined.copy()
    joined[join[index][equals[:, None] & becomes_whole[index]]] = False
    start_confidence = choice.start_confidence.copy()
    start_confidence[np.isin(choice.starts, whole[equals])] = chance[equals].min(initial=1)
    ending = parts[fused[:, None] & ends[index] | equals[:, None]]
    return replace(choice, joined=joined, start_confidence=start_confidence, fused=ending)
