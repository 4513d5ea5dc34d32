"""Which links and divisions to the newest frame are worth a look. Their number stays in proportion to the cells."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamtrack.columns import Bools, Floats, Ints, run_starts, where
from streamtrack.ellipses import mahalanobis_squared, squared_length
from streamtrack.linking.groups import pairs_in_groups, ranks_in_groups
from streamtrack.linking.learned.overlap import NodeOverlaps, pair_keys, pairs_of_keys
from streamtrack.linking.neighbours import nearest
from streamtrack.linking.window import Window

SEARCHED_STARTS = 12
STARTS_PER_END = 6
"""Of the nearest starts, an end gets those that best fit its outline. A rod's own are seldom the very nearest."""
STARTS_PER_GAP = 3
ENDS_PER_START = 2
"""Each start gets its nearest ends too, so that none is left without an offer."""
LEAST_COVER = 0.2
"""A start that an end's mask covers by this share is always offered."""

LEAST_DAUGHTER_CHANCE = 1e-3
LEAST_SISTERS_CHANCE = 1e-5
"""Two starts are offered as an end's daughters if the chance of each, and the product of both, reach these."""
DAUGHTERS_PER_MOTHER = 6
MOTHERS_PER_LATE_DAUGHTER = 3
LEAST_FIRST_DAUGHTER_BELIEF = 0.1


@dataclass(frozen=True, eq=False)
class LooseEnds:
    """What is left to explain once the tracklets have grown into the newest frame."""

    old: Ints
    """The whole frame that the newest was matched with."""
    ends: Ints
    reach_px: Floats
    """How far each end's cell can have gone."""
    is_top_speed: bool
    """A top speed counts only from where a cell was. Otherwise the reach also counts from where it is expected."""
    starts: Ints
    unexplained: Ints
    """The starts without a likely match. They may be second daughters, whose sisters were seen earlier."""
    earliest_mother: int

    def are_old(self, nodes: Ints) -> Bools:
        """Which of these nodes are among `old`."""
        return np.asarray((nodes >= self.old[0]) & (nodes <= self.old[-1]))


class Families(NamedTuple):
    """Candidate divisions, as nodes."""

    mother: Ints
    first: Ints
    second: Ints


def link_candidates(window: Window, loose: LooseEnds, overlaps: NodeOverlaps) -> tuple[Ints, Ints]:
    """Return pairs of an end and a start. In this function, both count within those of `loose` until the end."""
    nodes = window.nodes
    expected_px = window.motion.predict(nodes, loose.ends, window.clock.tick)
    seen_px = nodes.positions(loose.starts)

    chosen_by_ends = _best_fitting_starts(window, loose.ends, expected_px, seen_px)
    nearest_ends = nearest(expected_px, seen_px, ENDS_PER_START)[1]
    chosen_by_starts = pair_keys(nearest_ends.ravel(), np.arange(len(seen_px)).repeat(nearest_ends.shape[1]))
    covering, covered = pairs_of_keys(overlaps.keys)
    is_well_covered = overlaps.shared_px > LEAST_COVER * np.exp(nodes.log_area[covered])
    chosen_by_masks = pair_keys(loose.ends.searchsorted(covering), loose.starts.searchsorted(covered))[is_well_covered]
    keys = np.sort(np.concatenate([chosen_by_ends, chosen_by_starts, chosen_by_masks]))
    end, start = pairs_of_keys(keys[run_starts(keys)])

    arrival_px = seen_px.take(start, axis=0)
    distance_px2 = squared_length(arrival_px - nodes.positions(loose.ends[end]))
    if not loose.is_top_speed:
        distance_px2 = np.minimum(distance_px2, squared_length(arrival_px - expected_px.take(end, axis=0)))
    in_reach = where(distance_px2 <= loose.reach_px[end] ** 2)
    return loose.ends[end[in_reach]], loose.starts[start[in_reach]]


def _best_fitting_starts(window: Window, ends: Ints, expected_px: Floats, seen_px: Floats) -> Ints:
    """For each end, those of the nearest starts that lie deepest in its blurred outline, as pair keys."""
    near = nearest(seen_px, expected_px, SEARCHED_STARTS)[1]
    near_count = near.shape[1]
    outline_px2 = window.nodes.covariances(ends) + 2 * window.motion.blur_px2(1)
    miss_px = seen_px.take(near.ravel(), axis=0) - expected_px.repeat(near_count, axis=0)
    misfit = mahalanobis_squared(miss_px, outline_px2.repeat(near_count, axis=0))
    by_fit = misfit.reshape(near.shape).argsort(kind="stable")
    offers = np.where(window.nodes.frame[ends] >= window.clock.reference, STARTS_PER_END, STARTS_PER_GAP)
    end, rank = (np.arange(near_count) < offers[:, None]).nonzero()
    return pair_keys(end, near[end, by_fit[end, rank]])


def division_candidates(end: Ints, start: Ints, daughter_chance: Floats) -> Families:
    """Pair up the candidate links from one end whose starts may both be its daughters."""
    links = where(daughter_chance > LEAST_DAUGHTER_CHANCE)
    worse, better = pairs_in_groups(end[links], daughter_chance[links], DAUGHTERS_PER_MOTHER)
    worse = links[worse]
    better = links[better]
    is_likely = daughter_chance[worse] * daughter_chance[better] > LEAST_SISTERS_CHANCE
    daughters = start[worse[is_likely]], start[better[is_likely]]
    return Families(end[worse[is_likely]], np.minimum(*daughters), np.maximum(*daughters))


def late_division_candidates(window: Window, loose: LooseEnds) -> Families:
    """Find divisions of which one daughter was seen earlier, and has so far been taken for her mother's sequel."""
    nodes = window.nodes
    joins = window.joins
    # The longer the sister has been missing, the more the first daughter must look like one.
    frames_since = window.clock.newest - nodes.frame[joins.first]
    may_be_daughter = joins.daughter_chance > LEAST_DAUGHTER_CHANCE * frames_since**2
    links = where(may_be_daughter & (joins.belief > LEAST_FIRST_DAUGHTER_BELIEF) & (joins.end >= loose.earliest_mother))
    if not len(links) or not len(loose.unexplained):
        no_nodes = links[:0]
        return Families(no_nodes, no_nodes, no_nodes)
    order, rank = ranks_in_groups(joins.end[links], joins.belief[links])
    links = links[order[rank == 0]]  # each mother's likeliest
    mothers_px = nodes.positions(joins.end[links])
    distance_px, near = nearest(mothers_px, nodes.positions(loose.unexplained), MOTHERS_PER_LATE_DAUGHTER)
    late_daughter, rank = (distance_px < loose.reach_px[-1]).nonzero()
    link = links[near[late_daughter, rank]]
    return Families(joins.end[link], joins.first[link], loose.unexplained[late_daughter])
