"""Weighs the window's hypotheses again at every frame, in the light of what has been seen since they were proposed."""

from collections.abc import Callable

import numpy as np

from streamtrack.columns import Floats, Ints, add_up, run_starts, where
from streamtrack.ellipses import squared_length
from streamtrack.linking.features import Block, Features
from streamtrack.linking.ilp.problem import Problem, node_of
from streamtrack.linking.learned import evidence
from streamtrack.linking.learned.evidence import DivisionMeasures, LinkMeasures, cosine, log_length
from streamtrack.linking.learned.repairs import RepairMeasures
from streamtrack.linking.learned.scorer import Described, Scorer
from streamtrack.linking.learned.traits import RAREST, Traits
from streamtrack.linking.nodes import DIVIDES, NONE, OPEN_END, OPEN_START
from streamtrack.linking.window import Window


class SecondOpinion:
    """Works out the `gain` and the `belief` of each of a problem's variables. `described` has their features."""

    def __init__(self, window: Window, problem: Problem, scene: Block, scorer: Scorer) -> None:
        self._window = window
        self._problem = problem
        self._scene = scene
        joins = problem.joins
        self._traits = Traits(window, np.concatenate([node_of(problem.constraint), joins.end, joins.first]))
        self._frames, self._frame_features = _frame_features(window)

        described_joins = {}
        for kind, variables, describe in (
            ("link", where(joins.is_link), self._link_features),
            ("division", where(joins.is_division), self._division_features),
        ):
            if len(variables):
                described_joins[kind] = Described(variables, describe(variables))
        gain = scorer.gains(described_joins, len(problem))

        described_others = self._describe_repairs_and_suspects(gain)
        self.gain = gain + scorer.gains(described_others, len(problem))
        self.described = described_joins | described_others
        self.belief = scorer.beliefs(self.gain, problem, self.described, window.nodes)

    def _describe_repairs_and_suspects(self, join_gain: Floats) -> dict[str, Described]:
        """These take the place of joins, so they are told what those would have gained."""
        problem = self._problem
        if len(problem) == len(problem.joins):
            return {}
        constraint_count = problem.constraint_counts()
        gain_per_constraint = join_gain / np.maximum(constraint_count, 1)
        price = np.zeros(2 * len(self._window.nodes))
        np.maximum.at(price, problem.constraint, gain_per_constraint[problem.variable])
        forgone = add_up(problem.variable, price[problem.constraint], len(problem))

        variables = np.arange(len(problem))
        repairs = variables[problem.repair_variables]
        suspects = variables[problem.suspect_variables]
        described = {}
        if len(repairs):
            described["repair"] = Described(repairs, self._repair_features(forgone[repairs], constraint_count[repairs]))
        if len(suspects):
            described["false"] = Described(suspects, self._suspect_features(forgone[suspects]))
        return described

    def _link_features(self, links: Ints) -> Features:
        window = self._window
        nodes = window.nodes
        traits = self._traits
        joins = self._problem.joins
        diameter_px = window.motion.diameter_px
        end = joins.end[links]
        start = joins.first[links]
        tip = nodes.chain_tip[start]
        arrival_px = nodes.positions(start)
        ticks = nodes.tick[start] - nodes.tick[end]
        move_px = (arrival_px - nodes.positions(end)) / ticks[:, None]
        next_move_px = nodes.next_move_px.take(start, axis=0)
        later = Block.of(
            first_gain=joins.first_gain[links],
            **self._with_hindsight(end, nodes.tick[start], arrival_px),
            next_turn=cosine(move_px, next_move_px, diameter_px),
            next_move=log_length(next_move_px, diameter_px),
            next_swerve=log_length(next_move_px - move_px, diameter_px),
            lasting_growth=nodes.usual_log_area[end] - nodes.log_area[tip],
            lasting_brightening=nodes.usual_log_mass[end] - nodes.log_mass[tip],
        )
        measures = _stored_measures(LinkMeasures._fields, joins.evidence.take(links, axis=0))
        blocks = {
            "later": later,
            "link": measures,
            "surprise": evidence.link_surprise(window, measures),
            "end": traits.look(end),
            "past": traits.past(end),
            "start": traits.look(start),
            "future": traits.future(start),
            "frame": self._features_of_frame(end),
        }
        return Features(blocks, self._scene)

    def _division_features(self, divisions: Ints) -> Features:
        window = self._window
        nodes = window.nodes
        traits = self._traits
        joins = self._problem.joins
        mother = joins.end[divisions]
        larger, smaller = evidence.by_size(nodes, mother, joins.first[divisions], joins.second[divisions])
        later = Block.of(
            first_gain=joins.first_gain[divisions],
            **self._with_hindsight(mother, nodes.tick[larger], nodes.centre_of_mass(larger, smaller)),
            **self._daughters_since(mother, larger, smaller),
        )
        measures = _stored_measures(DivisionMeasures._fields, joins.evidence.take(divisions, axis=0))
        blocks = {
            "later": later,
            "division": measures,
            "surprise": evidence.division_surprise(window, measures),
            "mother": traits.look(mother),
            "past": traits.past(mother),
            "larger": traits.look(larger),
            "larger future": traits.future(larger),
            "smaller": traits.look(smaller),
            "smaller future": traits.future(smaller),
            "frame": self._features_of_frame(mother),
        }
        return Features(blocks, self._scene)

    def _daughters_since(self, mother: Ints, larger: Ints, smaller: Ints) -> dict[str, Floats]:
        """How two daughters compare at the tips of their chains."""
        nodes = self._window.nodes
        diameter_px = self._window.motion.diameter_px
        larger_tip = nodes.chain_tip[larger]
        smaller_tip = nodes.chain_tip[smaller]
        larger_area = nodes.log_area[larger_tip]
        smaller_area = nodes.log_area[smaller_tip]
        apart_at_birth_px = nodes.positions(smaller) - nodes.positions(larger)
        apart_px = nodes.positions(smaller_tip) - nodes.positions(larger_tip)
        apart = log_length(apart_px, diameter_px)
        parting_px = nodes.next_move_px.take(smaller, axis=0) - nodes.next_move_px.take(larger, axis=0)
        widths_px = np.exp(larger_area / self._window.ndim) + np.exp(smaller_area / self._window.ndim)
        outline_px2 = nodes.covariances(smaller_tip)
        along_px2 = np.einsum("ni,nij,nj->n", apart_px, outline_px2, apart_px) / np.einsum("nii->n", outline_px2)
        return {
            "apart": apart,
            "touching": apart - np.log(widths_px / diameter_px),
            "same_axis": cosine(apart_px, apart_at_birth_px, diameter_px),
            "parting": cosine(parting_px, apart_at_birth_px, diameter_px),
            "parting_speed": log_length(parting_px, diameter_px),
            "smaller_points_at_larger": along_px2 / (squared_length(apart_px) + evidence.FLOOR * diameter_px**2),
            "unequal_area": larger_area - smaller_area,
            "unequal_mass": nodes.log_mass[larger_tip] - nodes.log_mass[smaller_tip],
            "area_kept": np.logaddexp(larger_area, smaller_area) - nodes.lasting_log_area[mother],
        }

    def _with_hindsight(self, end: Ints, tick: Floats, arrival_px: Floats) -> dict[str, Floats]:
        """What the first opinion of all the neighbours' fates adds."""
        nodes = self._window.nodes
        motion = self._window.motion
        miss_px = arrival_px - motion.predict(nodes, end, tick)
        return {
            "miss_in_steps": motion.miss_in_steps(miss_px, tick - nodes.tick[end]),
            "dividing_nearby": nodes.dividing_nearby[end],
            "ending_nearby": nodes.ending_nearby[end],
        }

    def _repair_features(self, forgone: Floats, constraint_count: Ints) -> Features:
        repairs = self._problem.repairs
        traits = self._traits
        blocks = {
            "price": Block.of(guess=forgone - 2, slots=constraint_count),
            "repair": _stored_measures(RepairMeasures._fields, repairs.evidence),
            "end": _mean_of_pairs(traits.look, repairs.ends),
            "past": _mean_of_pairs(traits.past, repairs.ends),
            "start": _mean_of_pairs(traits.look, repairs.starts),
            "future": _mean_of_pairs(traits.future, repairs.starts),
        }
        return Features(blocks, self._scene)

    def _suspect_features(self, forgone: Floats) -> Features:
        nodes = self._window.nodes
        heads = self._problem.suspect_heads
        tails = self._problem.suspect_tails
        tracklet = Block.of(
            guess=np.full(len(heads), -2.0),
            forgone=forgone,
            frames=np.minimum(nodes.frame[tails] - nodes.frame[heads], 6),
            at_the_outset=nodes.frame[heads] == self._window.clock.first,
            litter_nearby=nodes.debris[heads],
        )
        blocks = {
            "tracklet": tracklet,
            "head": self._traits.look(heads),
            "tail": self._traits.look(tails),
            "future": self._traits.future(tails),
            "frame": self._features_of_frame(heads),
        }
        return Features(blocks, self._scene)

    def _features_of_frame(self, index: Ints) -> Block:
        return self._frame_features.take(self._frames.searchsorted(self._window.nodes.frame[index]))


def _stored_measures(names: tuple[str, ...], stored: Floats) -> Block:
    return Block(names, stored[:, : len(names)].T)


def _mean_of_pairs(describe: Callable[[Ints], Block], pairs: Ints) -> Block:
    """The mean traits of two nodes, or those of the first where the second is NONE."""
    first = describe(pairs[:, 0])
    second = describe(np.where(pairs[:, 1] == NONE, pairs[:, 0], pairs[:, 1]))
    return Block(first.names, (first.values + second.values) / 2)


def _frame_features(window: Window) -> tuple[Ints, Block]:
    """The window's frames, and the shares of their cells that seem to divide, end and start. These come in waves."""
    first_node = window.nodes.first_of(window.clock.frontier)
    frame_of_node = window.nodes.frame[first_node:]
    firsts = where(run_starts(frame_of_node))
    frames = frame_of_node[firsts]
    cell_count = frame_of_node.searchsorted(frames, "right") - firsts
    belief_sums = np.add.reduceat(window.nodes.beliefs[first_node:], firsts)
    log_share = np.log(belief_sums / (cell_count[:, None] + 5) + 10 * RAREST)
    block = Block.of(dividing=log_share[:, DIVIDES], ending=log_share[:, OPEN_END], starting=log_share[:, OPEN_START])
    return frames, block
