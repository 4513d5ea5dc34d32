"""Weighs the window's hypotheses again at every frame, in the light of what has been seen since they were proposed."""

from collections.abc import Callable

import numpy as np

from streamtrack.columns import Floats, Ints, add_up, run_starts, where
from streamtrack.ellipses import squared_length
from streamtrack.linking import evidence
from streamtrack.linking.features import Block, Features
from streamtrack.linking.judge import Described, Judge
from streamtrack.linking.nodes import DIVIDES, FALSE, MISSED, NONE, OPEN_END, OPEN_START, REPAIRED
from streamtrack.linking.problem import Problem
from streamtrack.linking.repairs import RepairMeasures
from streamtrack.linking.traits import RAREST, Traits
from streamtrack.linking.window import Window


class Review:
    """The gain and the belief of each hypothesis of a problem."""

    def __init__(self, window: Window, problem: Problem, scene: Block, judge: Judge) -> None:
        self._window = window
        self._problem = problem
        self._scene = scene
        self._cells = Traits(window, np.concatenate([problem.slot // 2, problem.joins.end, problem.joins.first]))
        self._frames = _frame_beliefs(window)
        joins, count = problem.joins, len(problem)

        self.described = {}
        if len(links := where(joins.second == NONE)):
            self.described["link"] = Described(links, self._links(links))
        if len(divisions := where(joins.second != NONE)):
            self.described["division"] = Described(divisions, self._divisions(divisions))
        self.gain = judge.gains(self.described, count)

        # The other kinds take the place of joins, so they are told what those would gain.
        slots = np.bincount(problem.user, minlength=count)
        price = np.zeros(2 * len(window.nodes))
        np.maximum.at(price, problem.slot, (self.gain / np.maximum(slots, 1))[problem.user])
        forgone = add_up(problem.user, price[problem.slot], count)
        others = {}
        if len(repairs := np.arange(len(joins), problem.first_false)):
            others["repair"] = Described(repairs, self._repairs(forgone[repairs], slots[repairs]))
        if len(false := np.arange(problem.first_false, count)):
            others["false"] = Described(false, self._false(forgone[false]))
        self.gain += judge.gains(others, count)
        self.described |= others
        self.belief = judge.beliefs(self.gain, problem, self.described, window.nodes)

    def note_beliefs(self) -> None:
        """Leave the new beliefs with the hypotheses and the nodes, for the next frame to build on."""
        nodes, problem, joins = self._window.nodes, self._problem, self._problem.joins
        joins.belief[:] = self.belief[: len(joins)]
        problem.repairs.belief[:] = self.belief[len(joins) : problem.first_false]
        real = np.where(problem.user < problem.first_false, self.belief[problem.user], 0)
        unexplained = np.maximum(1 - np.bincount(problem.slot, real, 2 * len(nodes)), 0)
        nodes.beliefs[problem.starts, OPEN_START] = unexplained[2 * problem.starts]
        nodes.beliefs[problem.ends, OPEN_END] = unexplained[2 * problem.ends + 1]
        leads_to = {
            DIVIDES: (joins.end, np.where(joins.second != NONE, joins.belief, 0)),
            MISSED: (joins.end, np.where(nodes.frame[joins.first] > nodes.frame[joins.end] + 1, joins.belief, 0)),
            REPAIRED: (problem.repairs.ends[:, 0], problem.repairs.belief),
            FALSE: (problem.tails, self.belief[problem.first_false :]),
        }
        for column, (end, belief) in leads_to.items():
            nodes.beliefs[problem.ends, column] = np.bincount(end, belief, len(nodes))[problem.ends]

    def _links(self, index: Ints) -> Features:
        window, cells, joins = self._window, self._cells, self._problem.joins
        nodes, diameter_px = window.nodes, window.motion.diameter_px
        end, start = joins.end[index], joins.first[index]
        measured = _stored(evidence.LinkMeasures._fields, joins.evidence, index)
        ticks = (nodes.tick[start] - nodes.tick[end])[:, None]
        move_px = (nodes.position_px.take(start, axis=0) - nodes.position_px.take(end, axis=0)) / ticks
        next_px = nodes.next_move_px.take(start, axis=0)
        latest = nodes.latest[start]
        later = Block.of(
            first_gain=joins.weight[index],
            **self._with_hindsight(end, nodes.tick[start], nodes.position_px.take(start, axis=0)),
            next_turn=evidence.cosine(move_px, next_px, diameter_px),
            next_move=evidence.log_length(next_px, diameter_px),
            next_swerve=evidence.log_length(next_px - move_px, diameter_px),
            lasting_growth=nodes.usual_log_area[end] - nodes.log_area[latest],
            lasting_brightening=nodes.usual_log_mass[end] - nodes.log_mass[latest],
        )
        blocks = {
            "later": later,
            "link": measured,
            "surprise": evidence.link_surprise(window, measured),
            "end": cells.look(end),
            "past": cells.past(end),
            "start": cells.look(start),
            "future": cells.future(start),
            "frame": self._frame_of(end),
        }
        return Features(blocks, self._scene)

    def _divisions(self, index: Ints) -> Features:
        window, cells, joins = self._window, self._cells, self._problem.joins
        nodes, diameter_px = window.nodes, window.motion.diameter_px
        mother = joins.end[index]
        larger, smaller = evidence.by_size(nodes, mother, joins.first[index], joins.second[index])
        measured = _stored(evidence.DivisionMeasures._fields, joins.evidence, index)
        a, b = nodes.latest[larger], nodes.latest[smaller]
        first_apart_px = nodes.position_px.take(smaller, axis=0) - nodes.position_px.take(larger, axis=0)
        apart_px = nodes.position_px.take(b, axis=0) - nodes.position_px.take(a, axis=0)
        parting_px = nodes.next_move_px.take(smaller, axis=0) - nodes.next_move_px.take(larger, axis=0)
        radii_px = np.exp(nodes.log_area[np.array([a, b])] / len(window.drift_px)).sum(axis=0)
        outline_px2 = nodes.covariance_px2.take(b, axis=0)
        pointing = np.einsum("ni,nij,nj->n", apart_px, outline_px2, apart_px) / outline_px2.trace(axis1=1, axis2=2)
        later = Block.of(
            first_gain=joins.weight[index],
            **self._with_hindsight(mother, nodes.tick[larger], nodes.centre_of_mass(larger, smaller)),
            apart=evidence.log_length(apart_px, diameter_px),
            touching=evidence.log_length(apart_px, diameter_px) - np.log(radii_px / diameter_px),
            same_axis=evidence.cosine(apart_px, first_apart_px, diameter_px),
            parting=evidence.cosine(parting_px, first_apart_px, diameter_px),
            parting_speed=evidence.log_length(parting_px, diameter_px),
            smaller_points_at_larger=pointing / (squared_length(apart_px) + evidence.FLOOR * diameter_px**2),
            unequal_area=nodes.log_area[a] - nodes.log_area[b],
            unequal_mass=nodes.log_mass[a] - nodes.log_mass[b],
            area_kept=np.logaddexp(nodes.log_area[a], nodes.log_area[b]) - nodes.lasting_log_area[mother],
        )
        blocks = {
            "later": later,
            "division": measured,
            "surprise": evidence.division_surprise(window, measured),
            "mother": cells.look(mother),
            "past": cells.past(mother),
            "larger": cells.look(larger),
            "larger future": cells.future(larger),
            "smaller": cells.look(smaller),
            "smaller future": cells.future(smaller),
            "frame": self._frame_of(mother),
        }
        return Features(blocks, self._scene)

    def _with_hindsight(self, end: Ints, tick: Floats, arrival_px: Floats) -> dict[str, Floats]:
        """What the first opinion of all the neighbours' fates adds."""
        nodes, motion = self._window.nodes, self._window.motion
        miss_px = arrival_px - motion.predict(nodes, end, tick)
        return {
            "miss_in_steps": np.log1p(motion.miss_squared(miss_px, tick - nodes.tick[end])),
            "dividing_nearby": nodes.dividing_nearby[end],
            "ending_nearby": nodes.ending_nearby[end],
        }

    def _repairs(self, forgone: Floats, slots: Ints) -> Features:
        repairs = self._problem.repairs
        blocks = {
            "price": Block.of(guess=forgone - 2, slots=slots),
            "repair": _stored(RepairMeasures._fields, repairs.evidence, np.arange(len(repairs))),
            "end": self._of_both(self._cells.look, repairs.ends),
            "past": self._of_both(self._cells.past, repairs.ends),
            "start": self._of_both(self._cells.look, repairs.starts),
            "future": self._of_both(self._cells.future, repairs.starts),
        }
        return Features(blocks, self._scene)

    def _of_both(self, describe: Callable[[Ints], Block], pairs: Ints) -> Block:
        """The mean traits of two nodes, or those of the first where the second is NONE."""
        one = describe(pairs[:, 0])
        other = describe(np.where(pairs[:, 1] == NONE, pairs[:, 0], pairs[:, 1]))
        return Block(one.names, (one.values + other.values) / 2)

    def _false(self, forgone: Floats) -> Features:
        nodes, cells, heads, tails = self._window.nodes, self._cells, self._problem.heads, self._problem.tails
        tracklet = Block.of(
            guess=np.full(len(heads), -2.0),
            forgone=forgone,
            frames=np.minimum(nodes.frame[tails] - nodes.frame[heads], 6),
            at_the_outset=nodes.frame[heads] == self._window.clock.first,
            litter_nearby=nodes.litter[heads],
        )
        blocks = {
            "tracklet": tracklet,
            "head": cells.look(heads),
            "tail": cells.look(tails),
            "future": cells.future(tails),
            "frame": self._frame_of(heads),
        }
        return Features(blocks, self._scene)

    def _frame_of(self, index: Ints) -> Block:
        frames, block = self._frames
        return block.take(frames.searchsorted(self._window.nodes.frame[index]))


def _stored(names: tuple[str, ...], stored: Floats, index: Ints) -> Block:
    return Block(names, stored.take(index, axis=0)[:, : len(names)].T)


def _frame_beliefs(window: Window) -> tuple[Ints, Block]:
    """The window's frames, and the shares of their cells that seem to divide, end and start. These come in waves."""
    edge = window.nodes.first_of(window.clock.frontier)
    frame = window.nodes.frame[edge:]
    firsts = where(run_starts(frame))
    counts = frame.searchsorted(frame[firsts], "right") - firsts
    shares = np.log(np.add.reduceat(window.nodes.beliefs[edge:], firsts) / (counts[:, None] + 5) + 10 * RAREST)
    block = Block.of(dividing=shares[:, DIVIDES], ending=shares[:, OPEN_END], starting=shares[:, OPEN_START])
    return frame[firsts], block
