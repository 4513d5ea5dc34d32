"""Proposes the links and divisions that reach the newest frame, and forms a first opinion of them.

That opinion says how each cell has moved, and so how its neighbours have. If this flow differs much from the one that
the proposals assumed, they are made again.
"""

import numpy as np

from streamtrack.columns import Floats, Ints, add_up, where
from streamtrack.ellipses import squared_length
from streamtrack.linking.features import Block, Features
from streamtrack.linking.hypotheses import Joins, as_evidence
from streamtrack.linking.ilp.problem import Problem
from streamtrack.linking.learned import evidence
from streamtrack.linking.learned.candidates import (
    Families,
    LooseEnds,
    division_candidates,
    late_division_candidates,
    link_candidates,
)
from streamtrack.linking.learned.flow import Neighbourhood
from streamtrack.linking.learned.overlap import NodeOverlaps, masks_of_nodes
from streamtrack.linking.learned.scorer import Described, Scorer
from streamtrack.linking.learned.traits import Traits
from streamtrack.linking.nodes import NONE
from streamtrack.linking.window import Window
from streamtrack.masks import Masks

MOST_ROUNDS = 3
SETTLED_STEPS = 0.3
"""The flow is settled once it changes by less than this many usual steps, in the root mean square."""
LEAST_FLOW_BELIEF = 0.02
"""Less likely hypotheses do not count towards the flow."""


class Proposer:
    """Proposes the hypotheses for one new frame."""

    def __init__(self, window: Window, loose: LooseEnds, masks: Masks, scene: Block, scorer: Scorer) -> None:
        self._window = window
        self._loose = loose
        self._scene = scene
        self._scorer = scorer
        self._old_ends = loose.ends[loose.are_old(loose.ends)]
        self._old_masks = masks_of_nodes(window.masks, window.nodes, self._old_ends)
        self._new_masks = masks_of_nodes(masks, window.nodes, loose.starts)
        self._late_families = late_division_candidates(window, loose)

    def propose(self, neighbours: Neighbourhood) -> Joins:
        """Return every candidate with its gain and belief. The flow of the old nodes is brought up to date."""
        motion = self._window.motion
        old = self._loose.old
        flow_px = self._window.nodes.flow_px[old[0] : old[-1] + 1]
        for _ in range(MOST_ROUNDS):
            joins = self._first_opinion()
            new_flow_px = self._flow(joins, neighbours)
            shift_px = motion.coherence * np.sqrt(squared_length(new_flow_px - flow_px).mean())
            flow_px[:] = new_flow_px
            if shift_px < SETTLED_STEPS * motion.step_px:
                break
        return joins

    def _first_opinion(self) -> Joins:
        window = self._window
        loose = self._loose
        late = self._late_families
        overlaps = NodeOverlaps.of(window, loose.old, self._old_masks, self._new_masks)
        overlaps.record_cover(window.nodes, self._old_ends, loose.starts)
        end, start = link_candidates(window, loose, overlaps)
        if not len(end):
            return Joins.none()
        traits = Traits(window, np.concatenate([end, start, *late]))

        joins, link_features = self._links(end, start, overlaps, traits)
        described = {"new link": Described(np.arange(len(joins)), link_features)}
        joins.daughter_chance[:] = self._scorer.chance("daughter", link_features, window.nodes, (end, start))

        at_once = division_candidates(end, start, joins.daughter_chance)
        families = Families(*map(np.concatenate, zip(at_once, late, strict=True)))
        if len(families.mother):
            divisions, division_features = self._divisions(families, overlaps, traits)
            described["new division"] = Described(len(joins) + np.arange(len(divisions)), division_features)
            joins = Joins.concat([joins, divisions])

        joins.first_gain[:] = self._scorer.gains(described, len(joins))
        joins.belief[:] = self._scorer.beliefs(joins.first_gain, Problem.of_joins(joins), described, window.nodes)
        return joins

    def _links(self, end: Ints, start: Ints, overlaps: NodeOverlaps, traits: Traits) -> tuple[Joins, Features]:
        measures = evidence.measure_links(self._window, end, start, overlaps)
        blocks = {
            "link": measures,
            "surprise": evidence.link_surprise(self._window, measures),
            "end": traits.look(end),
            "past": traits.past(end),
            "start": traits.look(start),
        }
        links = Joins.of(end, start, None, np.zeros(len(end)), as_evidence(measures.values))
        return links, Features(blocks, self._scene)

    def _divisions(self, families: Families, overlaps: NodeOverlaps, traits: Traits) -> tuple[Joins, Features]:
        mother, first, second = families
        larger, smaller = evidence.by_size(self._window.nodes, mother, first, second)
        measures = evidence.measure_divisions(self._window, mother, larger, smaller, overlaps)
        blocks = {
            "division": measures,
            "surprise": evidence.division_surprise(self._window, measures),
            "mother": traits.look(mother),
            "past": traits.past(mother),
            "larger": traits.look(larger),
            "smaller": traits.look(smaller),
        }
        divisions = Joins.of(mother, first, second, np.zeros(len(mother)), as_evidence(measures.values))
        return divisions, Features(blocks, self._scene)

    def _flow(self, joins: Joins, neighbours: Neighbourhood) -> Floats:
        """The flow of the old nodes, from the safe links, and from the other hypotheses by their beliefs."""
        window = self._window
        nodes = window.nodes
        old = self._loose.old
        first_new = nodes.first_of(window.clock.newest)
        safe = first_new + where(nodes.predecessor[first_new:] != NONE)
        likely = where((joins.belief > LEAST_FLOW_BELIEF) & self._loose.are_old(joins.end))
        end = np.concatenate([nodes.predecessor[safe], joins.end[likely]])
        weight = np.concatenate([np.ones(len(safe)), joins.belief[likely]])
        arrivals_px = nodes.positions(safe), nodes.centre_of_mass(joins.first[likely], joins.second[likely])

        miss_px = np.concatenate(arrivals_px) - window.motion.predict(nodes, end, window.clock.tick)
        miss_without_flow_px = miss_px + window.motion.coherence * nodes.flow_px.take(end, axis=0)
        cell = end - old[0]
        weighted_px = np.column_stack([add_up(cell, weight * axis, len(old)) for axis in miss_without_flow_px.T])
        return neighbours.flow(weighted_px, add_up(cell, weight, len(old)))
