"""Proposes the links and divisions that reach the newest frame, and forms a first opinion of them.

That opinion says how each cell has moved, and so how its neighbours have. If this flow differs much from the one that
the proposals assumed, they are made again.
"""

from dataclasses import dataclass

import numpy as np

from streamtrack.columns import Bools, Floats, Ints, add_up, where
from streamtrack.ellipses import squared_length
from streamtrack.linking import evidence, traits
from streamtrack.linking.candidates import division_candidates, late_division_candidates, link_candidates
from streamtrack.linking.features import Block, Features
from streamtrack.linking.flow import Neighbourhood
from streamtrack.linking.judge import Described, Judge
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.linking.overlap import Overlaps
from streamtrack.linking.problem import Problem
from streamtrack.linking.window import Joins, Window, as_evidence
from streamtrack.masks import Masks

MOST_ROUNDS = 3
SETTLED_STEPS = 0.3
"""The flow is settled once it changes by less than this many usual steps, in the root mean square."""


@dataclass(frozen=True, eq=False)
class LooseEnds:
    """What is left to explain once the tracklets have grown into the newest frame."""

    olds: Ints
    """The whole frame that the newest was matched with."""
    ends: Ints
    reach_px: Floats
    """How far each end's cell can have gone."""
    is_top_speed: bool
    starts: Ints
    latecomers: Ints
    """The starts that may be second daughters, whose sisters were seen a frame earlier."""
    earliest_mother: int

    def are_old(self, nodes: Ints) -> Bools:
        """Which of these nodes are among the `olds`."""
        return np.asarray((nodes >= self.olds[0]) & (nodes <= self.olds[-1]))


class Proposer:
    """Proposes the hypotheses for one new frame."""

    def __init__(self, window: Window, loose: LooseEnds, masks: Masks, scene: Block, judge: Judge) -> None:
        self._window = window
        self._loose = loose
        self._masks = _owned_by_nodes(masks, window.nodes, loose.starts)
        self._old_masks = _owned_by_nodes(window.masks, window.nodes, loose.ends[loose.are_old(loose.ends)])
        self._scene = scene
        self._judge = judge

    def propose(self, neighbours: Neighbourhood) -> Joins:
        """Every candidate with its gain and belief. The flow of the old nodes is brought up to date."""
        nodes, motion, olds = self._window.nodes, self._window.motion, self._loose.olds
        for _ in range(MOST_ROUNDS):
            joins = self._weigh()
            before_px = nodes.flow_px.take(olds, axis=0)
            now_px = self._flow(joins, neighbours)
            nodes.flow_px[olds[0] : olds[-1] + 1] = now_px
            shift_px = motion.coherence * np.sqrt(squared_length(now_px - before_px).mean())
            if shift_px < SETTLED_STEPS * motion.step * motion.diameter_px:
                break
        return joins

    def _weigh(self) -> Joins:
        window, loose = self._window, self._loose
        overlaps = self._overlaps()
        end, start, fit = link_candidates(
            window, loose.ends, loose.starts, loose.reach_px, loose.is_top_speed, overlaps
        )
        may_divide = window.joins.end >= loose.earliest_mother
        late = late_division_candidates(window, loose.latecomers, may_divide, float(loose.reach_px[-1]))
        mother, first, second = map(np.concatenate, zip(division_candidates(end, start, fit), late, strict=True))
        link_evidence = evidence.measure_links(window, end, start, overlaps)
        division_evidence = evidence.measure_divisions(window, mother, first, second, overlaps)
        joins = Joins.of(
            end=np.concatenate([end, mother]),
            first=np.concatenate([start, first]),
            second=np.concatenate([np.full(len(end), NONE), second]),
            weight=np.zeros(len(end) + len(mother)),
            evidence=np.concatenate([as_evidence(link_evidence.values), as_evidence(division_evidence.values)]),
        )
        if not len(joins):
            return joins

        cells = traits.Traits(window, np.concatenate([joins.end, joins.first, second]))
        larger, smaller = evidence.by_size(window.nodes, mother, first, second)
        link = {
            "link": link_evidence,
            "surprise": evidence.link_surprise(window, link_evidence),
            "end": cells.look(end),
            "past": cells.past(end),
            "start": cells.look(start),
        }
        division = {
            "division": division_evidence,
            "surprise": evidence.division_surprise(window, division_evidence),
            "mother": cells.look(mother),
            "past": cells.past(mother),
            "larger": cells.look(larger),
            "smaller": cells.look(smaller),
        }
        described = {
            "new link": Described(np.arange(len(end)), Features(link, self._scene)),
            "new division": Described(np.arange(len(end), len(joins)), Features(division, self._scene)),
        }
        joins.weight[:] = self._judge.gains(described, len(joins))
        problem = Problem.of_joins(joins, window.repairs[:0])
        joins.belief[:] = self._judge.beliefs(joins.weight, problem, described, window.nodes)
        return joins

    def _overlaps(self) -> Overlaps:
        window, earlier = self._window, self._old_masks
        if not len(earlier) or not len(self._masks):
            return Overlaps.none()
        olds = self._loose.olds
        expected_px = window.motion.predict(window.nodes, olds, window.clock.tick) + window.drift_px
        shift = expected_px - window.nodes.centre_px.take(olds, axis=0)
        shift[:, :-2] /= window.voxel_depth
        shifts = np.rint(shift).astype(np.int64).take(earlier.owner - olds[0], axis=0)
        return Overlaps.of(earlier, shifts, self._masks, tuple(window.shape.tolist()))

    def _flow(self, joins: Joins, neighbours: Neighbourhood) -> Floats:
        """From the safe links, and from the other hypotheses by their beliefs."""
        nodes, olds = self._window.nodes, self._loose.olds
        news = np.arange(nodes.first_of(self._window.clock.newest), len(nodes))
        safe = news[nodes.before[news] != NONE]
        likely = joins[where((joins.belief > 0.02) & self._loose.are_old(joins.end))]
        end = np.concatenate([nodes.before[safe], likely.end])
        weight = np.concatenate([np.ones(len(safe)), likely.belief])
        arrival_px = np.concatenate(
            [nodes.position_px.take(safe, axis=0), nodes.centre_of_mass(likely.first, likely.second)]
        )
        motion = self._window.motion
        surprise_px = arrival_px - motion.predict(nodes, end, self._window.clock.tick)
        surprise_px += motion.coherence * nodes.flow_px.take(end, axis=0)
        cell = end - olds[0]
        weighted_px = np.column_stack([add_up(cell, weight * axis, len(olds)) for axis in surprise_px.T])
        return neighbours.flow(weighted_px, add_up(cell, weight, len(olds)))


def _owned_by_nodes(masks: Masks, nodes: Nodes, wanted: Ints) -> Masks:
    """The runs of some nodes of one frame, with those nodes as their owners in place of the detections."""
    if not len(masks) or not len(wanted):
        return masks[:0]
    node_of = np.full(max(masks.owner.max(), nodes.detection[wanted].max()) + 1, NONE)
    node_of[nodes.detection[wanted]] = wanted
    owner = node_of[masks.owner]
    return Masks(masks.start, masks.length, owner)[owner != NONE]
