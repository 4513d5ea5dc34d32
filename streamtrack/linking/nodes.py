"""The detections in the window, and what has been settled about them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from streamtrack.columns import Array, Bools, Columns, Floats, Ints, run_starts, stable_order
from streamtrack.detections import Detections
from streamtrack.ellipses import elongation, union

NONE = -1
"""In place of a node's index. As an index it reads an array's last entry, so some arrays have a spare one."""
BELIEFS = ("divides", "missed", "repaired", "false", "open_end", "open_start")
DIVIDES, MISSED, REPAIRED, FALSE, OPEN_END, OPEN_START = range(len(BELIEFS))
"""The columns of a node's beliefs: that it divides next, is missed next, is merged or split next, is false, is
followed by nothing, and follows nothing."""


@dataclass(frozen=True, eq=False)
class Nodes(Columns):
    """One row for each detection in the window, ordered by frame. The linker writes to them as it learns more."""

    # What was detected
    frame: Ints
    detection: Ints
    """Its index among the detections of its frame."""
    centre_px: Floats
    covariance_px2: Floats
    log_area: Floats
    log_mass: Floats
    """Of the brightness above the background; NaN without an image."""
    elongation: Floats
    score: Floats
    edge_px: Floats
    """From the centre to the nearest side of the frame."""
    tick: Floats
    """The time, in usual intervals."""
    log_unseen: Floats
    """A running sum over frames of log P(a cell is missed). A difference gives the chance of a gap."""

    # How it and its neighbours move
    position_px: Floats
    """The centre with the drift taken out."""
    velocity_px: Floats
    """Of its cell. Newborn daughters have that of their centre of mass."""
    move_px: Floats
    next_move_px: Floats
    """From the node before it, and to the node after it, in each tick."""
    flow_px: Floats
    """How far its neighbours missed their predictions in the next frame."""
    shared_growth: Floats
    shared_brightening: Floats
    """By how much the log area and the log mass of all cells change to the next frame, as when the focus shifts."""
    dividing_nearby: Floats
    ending_nearby: Floats
    """The shares of its neighbours that seem to divide next, and to end."""
    spacing: Floats
    """To its nearest neighbours, in diameters."""
    covered_before: Floats
    covered_after: Floats
    """The shares of its mask that the loose cells of the frame before cover, and those of the frame after.
    A cell that was missed leaves an empty place, whereas one that is lost from a tissue does not."""

    # What its chain of likely links suggests. Chains are only hints.
    likely_predecessor: Ints
    chain_tip: Ints
    """The newest node of its chain."""
    usual_log_area: Floats
    usual_log_mass: Floats
    usual_elongation: Floats
    """Running means along the chain, against which a mitotic nucleus looks shrunken."""
    lasting_log_area: Floats
    """A slower one, against which a dying nucleus does."""
    restlessness: Floats
    """A running mean of how far its cell misses its predictions."""
    mothers_cycle: Floats
    """log(1 + the frames that its mother lived), or 0 if that is not known."""
    debris: Floats
    """Rises towards 1 where false detections keep lying on one spot."""
    fused: Floats
    """1 where two nodes seem to have become this one, fading along the chain."""
    merged_until: Ints
    """Where two established tracks clearly fused into its chain: the last frame in which it counts as two cells."""
    beliefs: Floats
    """(N, 6): the latest chances of what BELIEFS names."""

    # What is settled
    head: Ints
    """The first node of its tracklet; NONE once that has left the window."""
    predecessor: Ints
    """The node that it follows, in a tracklet or by a committed hypothesis."""
    sister: Ints
    """The other daughter, if this node is a daughter's first."""
    has_successor: Bools
    """Its tracklet goes on."""
    dropped: Bools
    """It has no row of its own: it is false, or absorbed."""
    absorbed_by: Ints
    """(N, 2): the nodes whose gap this one fills. Two of them if it is two cells seen as one."""
    confidence: Floats
    track_id: Ints
    """Final once committed. Before that, the id set aside in case a track starts here, or 0."""
    parent_id: Ints
    track_start: Ints
    """The first frame of its track. Like the parent, it follows the latest solution until committed."""

    @classmethod
    def blank(cls, count: int, ndim: int) -> Self:
        """Make so many nodes that hold only zeros."""
        vectors = ("centre_px", "position_px", "velocity_px", "move_px", "next_move_px", "flow_px")
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(vectors, (ndim,))
        shapes |= {"covariance_px2": (ndim, ndim), "absorbed_by": (2,), "beliefs": (len(BELIEFS),)}
        dtypes: dict[object, type] = {Ints: np.int64, Floats: np.float64, Bools: np.bool_}
        columns: list[Array] = []
        for column in fields(cls):
            shape = (count, *shapes.get(column.name, ()))
            columns.append(np.zeros(shape, dtypes[column.type]))
        return cls(*columns)

    def fill(self, detections: Detections, frame: int, first_index: int) -> None:
        """Turn these blank nodes into the unlinked nodes of a frame. The first has this index in the window."""
        order = _order_by_place(detections)
        self.frame[:] = self.track_start[:] = frame
        self.detection[:] = order
        self.score[:] = detections.score[order]
        self.centre_px[:] = self.position_px[:] = detections.centre_px.take(order, axis=0)
        self.covariance_px2[:] = detections.covariance_px2.take(order, axis=0)
        self.log_area[:] = self.usual_log_area[:] = self.lasting_log_area[:] = np.log(detections.area_px[order])
        mass = (detections.intensity_sum - detections.background_sum)[order]
        self.log_mass[:] = np.nan
        np.log(mass, out=self.log_mass, where=(mass > 0) & (mass < np.inf))
        self.usual_log_mass[:] = self.log_mass
        self.elongation[:] = self.usual_elongation[:] = elongation(self.covariance_px2)
        self.edge_px[:] = np.maximum(edge_distance_px(self.centre_px, detections.shape or ()), 0)

        self.chain_tip[:] = self.head[:] = np.arange(first_index, first_index + len(order))
        for references in (self.likely_predecessor, self.predecessor, self.sister, self.absorbed_by):
            references[:] = NONE
        self.merged_until[:] = NONE
        self.confidence[:] = 1
        self.beliefs[:, OPEN_END] = self.beliefs[:, OPEN_START] = 1

    def first_of(self, frame: int) -> int:
        """Return the index of the first node in this frame or a later one."""
        return int(self.frame.searchsorted(frame))

    def of_frame(self, frame: int) -> Ints:
        """Return the indices of one frame's nodes."""
        return np.arange(self.first_of(frame), self.first_of(frame + 1))

    def positions(self, index: Ints) -> Floats:
        """Return `position_px` of some nodes. `take` gathers rows several times as fast as indexing does."""
        return self.position_px.take(index, axis=0)

    def centres(self, index: Ints) -> Floats:
        """Return `centre_px` of some nodes."""
        return self.centre_px.take(index, axis=0)

    def covariances(self, index: Ints) -> Floats:
        """Return `covariance_px2` of some nodes."""
        return self.covariance_px2.take(index, axis=0)

    def extend_tracklets(self, old: Ints, new: Ints) -> Bools:
        """Make these links part of tracklets, where they may be. Returns which were."""
        # Across a blank frame nothing is safe: the old ends may have been judged false by now.
        is_allowed: Bools = (self.frame[old] + 1 == self.frame[new]) & ~self.dropped[old]
        old = old[is_allowed]
        new = new[is_allowed]
        self.has_successor[old] = True
        self.predecessor[new] = old
        self.head[new] = self.head[old]
        self.parent_id[new] = self.parent_id[old]
        self.track_start[new] = self.track_start[old]
        self.beliefs[old, OPEN_END] = 0
        self.beliefs[new, OPEN_START] = 0
        return is_allowed

    def centre_of_mass(self, first: Ints, second: Ints) -> Floats:
        """Return the position of each pair of nodes taken as one. Where `second` is NONE, it is that of `first`."""
        second = np.where(second == NONE, first, second)
        first_px = self.positions(first)
        offset_px = self.positions(second) - first_px
        centre_px: Floats = first_px + self._area_share(second, first)[:, None] * offset_px
        return centre_px

    def union(self, first: Ints, second: Ints) -> tuple[Floats, Floats]:
        """Return the centre and covariance of each pair of nodes taken as one shape."""
        first_shape = self.centres(first), self.covariances(first)
        second_shape = self.centres(second), self.covariances(second)
        return union(*first_shape, *second_shape, self._area_share(second, first))

    def _area_share(self, part: Ints, rest: Ints) -> Floats:
        """The share of `part` in the area of both."""
        share: Floats = 1 / (1 + np.exp(self.log_area[rest] - self.log_area[part]))
        return share


def _order_by_place(detections: Detections) -> Ints:
    """Nodes are sorted by place, so that no result depends on the order in which the detections came."""
    first_axis_px = detections.centre_px[:, 0]
    order = stable_order(first_axis_px)
    has_ties = not run_starts(first_axis_px[order]).all()
    if has_ties:
        return np.lexsort((detections.score, detections.area_px, *detections.centre_px.T[::-1]))
    return order


def edge_distance_px(places_px: Floats, shape: Sequence[int]) -> Floats:
    """Measure to the nearest side of the frame: negative outside it, and infinite if its shape is not known."""
    if not len(shape):
        return np.full(len(places_px), np.inf)
    y = places_px[:, -2]
    x = places_px[:, -1]
    height, width = shape[-2:]
    return np.minimum(np.minimum(y, height - 1 - y), np.minimum(x, width - 1 - x))
