"""What the link weights see of a single detection, and of the whole movie."""

from collections.abc import Callable
from math import log

import numpy as np

from streamtrack.columns import Floats, Ints, renumber
from streamtrack.detections import UNSCORED
from streamtrack.ellipses import determinant
from streamtrack.linking.features import Block
from streamtrack.linking.learned.evidence import Change, log_length
from streamtrack.linking.nodes import BELIEFS, DIVIDES, NONE, OPEN_END, OPEN_START, edge_distance_px
from streamtrack.linking.window import Window

RAREST = 5e-4
"""Added to a rate or a chance before its logarithm is taken."""
FAR_FROM_EDGE_DIAMETERS = 4.0
SPECK_SIZE = log(0.02)
SMALL_CELL_SIZE = log(0.15)
"""Of the area against a usual diameter squared. An object that comes without a score is the user's own, so unless it
is a mere speck, it is taken for a small cell and not for a detector's mistake."""
DIMMEST = -1.0
"""Of the log brightness against the usual one. Real cells can be fifty times dimmer, so more is no sign of debris."""


def look(window: Window, index: Ints) -> Block:
    """Describe what these nodes look like in their own frame."""
    nodes = window.nodes
    motion = window.motion
    log_area = nodes.log_area[index]
    size = log_area - window.ndim * log(motion.diameter_px)
    vouched_for = (nodes.score[index] == UNSCORED) & (size > SPECK_SIZE)
    return Block.of(
        size=np.where(vouched_for, np.maximum(size, SMALL_CELL_SIZE), size),
        elongation=nodes.elongation[index],
        brightness=np.maximum(nodes.log_mass[index] - log_area - motion.log_density, DIMMEST),
        score=nodes.score[index],
        edge=_edge(nodes.edge_px[index], motion.diameter_px),
        covered_before=nodes.covered_before[index],
        covered_after=nodes.covered_after[index],
    )


def past(window: Window, index: Ints) -> Block:
    """Describe what has happened to these nodes' cells so far."""
    nodes = window.nodes
    motion = window.motion
    frame = nodes.frame[index]
    track_start = nodes.track_start[index]
    log_area = nodes.log_area[index]
    log_age = np.log1p(frame - track_start)
    born = nodes.parent_id[index] > 0
    mothers_cycle = nodes.mothers_cycle[index]
    has_mothers_cycle = born & (mothers_cycle > 0)
    heading_for_px = motion.predict(nodes, index, nodes.tick[index] + 1) + window.drift_px + motion.last_drift_px
    return Block.of(
        shrunken=nodes.usual_log_area[index] - log_area,
        long_shrunken=nodes.lasting_log_area[index] - log_area,
        faded=nodes.usual_log_mass[index] - nodes.log_mass[index],
        rounded=nodes.usual_elongation[index] - nodes.elongation[index],
        shared_growth=nodes.shared_growth[index],
        last_move=log_length(nodes.move_px.take(index, axis=0), motion.diameter_px),
        restlessness=nodes.restlessness[index],
        flow=log_length(nodes.flow_px.take(index, axis=0), motion.diameter_px),
        spacing=np.log(nodes.spacing[index] + 0.1),
        next_edge=_edge(edge_distance_px(heading_for_px, window.shape.tolist()), motion.diameter_px),
        fused=nodes.fused[index],
        was_two=nodes.merged_until[index] >= frame,
        age=log_age,
        born=born,
        first_seen=frame == track_start,
        from_the_outset=track_start == window.clock.first,
        age_for_cycle=np.where(born, window.cycle_habits.surprise(log_age[None])[0], 0),
        age_for_mother=np.where(has_mothers_cycle, log_age - mothers_cycle, 0),
        has_mothers_cycle=has_mothers_cycle,
        had_no_past=nodes.beliefs[index, OPEN_START],
    )


def future(window: Window, index: Ints) -> Block:
    """Describe what has become of these nodes' cells since, along their chains of likely links."""
    nodes = window.nodes
    newest = window.clock.newest
    tip = nodes.chain_tip[index]
    last_frame = nodes.frame[tip]
    travel_px = nodes.positions(tip) - nodes.positions(index)
    return Block.of(
        frames_since=np.minimum(newest - nodes.frame[index], 6),
        lasts=np.minimum(last_frame - nodes.frame[index], 5),
        still_there=last_frame == newest,
        goes_on=1 - nodes.beliefs[index, OPEN_END],
        then_divides=nodes.beliefs[tip, DIVIDES],
        then_goes_on=1 - nodes.beliefs[tip, OPEN_END],
        growth=nodes.log_area[tip] - nodes.log_area[index],
        brightening=nodes.log_mass[tip] - nodes.log_mass[index],
        travel=log_length(travel_px, window.motion.diameter_px),
        last_score=nodes.score[tip],
        unchained=nodes.likely_predecessor[index] == NONE,
    )


def scene(window: Window, budding: bool) -> Block:
    """Describe what kind of movie this is, as far as it has shown."""
    nodes = window.nodes
    motion = window.motion
    links = window.link_habits
    newest_scores = nodes.score[nodes.first_of(int(nodes.frame[-1])) :]
    return Block.of(
        budding=budding,
        in_depth=window.ndim == 3,
        has_edges=len(window.shape) > 0,
        has_masks=len(window.masks) > 0,
        has_brightness=motion.log_density != 0,
        has_scores=newest_scores.min() < newest_scores.max(),
        has_sizes=motion.size_spread > 1e-3,
        size_spread=motion.size_spread,
        population=log(min(motion.population, 100)),
        count_change=log(len(newest_scores) / motion.population),
        spacing=log(motion.spacing + 0.1),
        step=log(motion.step),
        persistence=motion.persistence,
        coherence=motion.coherence,
        one_way=-log(determinant(motion.scatter[None])[0]),
        links_seen=log(1 + links.count),
        divisions_seen=log(1 + window.division_habits.count),
        cycles_seen=log(1 + window.cycle_habits.count),
        cycle=window.cycle_habits.mean[0],
        cycle_spread=window.cycle_habits.spread[0],
        **{f"usual_{name}": mean for name, mean in zip(Change._fields, links.mean, strict=True)},
        **{f"spread_{name}": log(spread + 0.01) for name, spread in zip(Change._fields, links.spread, strict=True)},
        **{f"rate_{name}": log(rate + RAREST) for name, rate in zip(BELIEFS, window.rates.chance, strict=True)},
        rates_seen=log(window.rates.cells_seen),
    )


def _edge(distance_px: Floats, diameter_px: float) -> Floats:
    """The distance to the frame's edge, negative outside, and most finely graded close to it."""
    return np.asarray(np.arcsinh(3 * np.minimum(distance_px / diameter_px, FAR_FROM_EDGE_DIAMETERS)))


class Traits:
    """The traits of some nodes, worked out once however many hypotheses each node is part of."""

    def __init__(self, window: Window, nodes: Ints) -> None:
        self._window = window
        self._distinct = renumber(nodes)[0]
        self._column = np.empty(len(window.nodes), np.int64)
        self._column[self._distinct] = np.arange(len(self._distinct))
        self._blocks: dict[Callable[[Window, Ints], Block], Block] = {}

    def look(self, index: Ints) -> Block:
        """Describe what these nodes look like."""
        return self._of(look, index)

    def past(self, index: Ints) -> Block:
        """Describe what has happened to these nodes' cells so far."""
        return self._of(past, index)

    def future(self, index: Ints) -> Block:
        """Describe what has become of these nodes' cells since."""
        return self._of(future, index)

    def _of(self, describe: Callable[[Window, Ints], Block], index: Ints) -> Block:
        if describe not in self._blocks:
            self._blocks[describe] = describe(self._window, self._distinct)
        return self._blocks[describe].take(self._column[index])
