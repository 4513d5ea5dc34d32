"""The detections in the window, and what has been settled about them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from streamtrack.columns import Bools, Columns, Floats, Ints, run_starts, stable_order
from streamtrack.detections import Detections
from streamtrack.ellipses import elongation

NONE = -1
BELIEFS = ("divides", "missed", "repaired", "false", "open_end", "open_start")
DIVIDES, MISSED, REPAIRED, FALSE, OPEN_END, OPEN_START = range(len(BELIEFS))
"""The columns of a node's beliefs: that it divides next, is missed next, is merged or split next, is false, is
followed by nothing, and follows nothing."""


@dataclass(frozen=True, eq=False)
class Nodes(Columns):
    """Ordered by frame. The linker owns these arrays and writes to them as it learns and settles things."""

    frame: Ints
    detection: Ints
    centre_px: Floats
    covariance_px2: Floats
    log_area: Floats
    log_mass: Floats
    """Of the brightness above the background; NaN without an image."""
    elongation: Floats
    score: Floats
    edge_px: Floats
    """From the centre to the nearest side of the frame."""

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
    tick: Floats
    """The time, in usual intervals."""
    log_unseen: Floats
    """A running sum over frames of log P(a cell is missed). A difference gives the chance of a gap."""
    matched: Ints
    """The node that it most likely follows by a link. Such links make chains, which are only hints."""
    latest: Ints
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
    litter: Floats
    """Rises towards 1 where false detections keep lying on one spot."""
    fused: Floats
    """1 where two nodes seem to have become this one, fading along the chain."""
    two_until: Ints
    """Where two established tracks clearly fused into its chain: the last frame in which it counts as two cells."""
    head: Ints
    """The first node of this one's tracklet; NONE once that has left the window."""
    beliefs: Floats
    """(N, 6): the latest chances of what BELIEFS names."""

    before: Ints
    """The node that this one follows, through a safe link or a committed hypothesis."""
    sister: Ints
    """The other daughter, if this node is the first sight of one."""
    continued: Bools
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
        """All zeros."""
        vectors = ("centre_px", "position_px", "velocity_px", "move_px", "next_move_px", "flow_px")
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(vectors, (ndim,))
        shapes |= {"covariance_px2": (ndim, ndim), "absorbed_by": (2,), "beliefs": (len(BELIEFS),)}
        dtypes: dict[object, type] = {Ints: np.int64, Floats: np.float64, Bools: np.bool_}
        return cls(*[np.zeros((count, *shapes.get(f.name, ())), dtypes[f.type]) for f in fields(cls)])

    def arrive(self, detections: Detections, frame: int, first_index: int) -> None:
        """Make these blank nodes unlinked ones, sorted by place so that no result depends on the order they came in."""
        order = stable_order(detections.centre_px[:, 0])
        if not run_starts(detections.centre_px[:, 0][order]).all():
            order = np.lexsort((detections.score, detections.area_px, *detections.centre_px.T[::-1]))
        self.detection[:], self.score[:] = order, detections.score[order]
        self.centre_px[:] = self.position_px[:] = detections.centre_px.take(order, axis=0)
        self.covariance_px2[:] = detections.covariance_px2.take(order, axis=0)
        self.log_area[:] = self.usual_log_area[:] = self.lasting_log_area[:] = np.log(detections.area_px[order])
        mass = (detections.intensity_sum - detections.background_sum)[order]
        self.log_mass[:] = np.nan
        np.log(mass, out=self.log_mass, where=(mass > 0) & (mass < np.inf))
        self.usual_log_mass[:] = self.log_mass
        self.elongation[:] = self.usual_elongation[:] = elongation(self.covariance_px2)
        self.edge_px[:] = np.maximum(edge_distance_px(self.centre_px, detections.shape or ()), 0)
        self.frame[:] = self.track_start[:] = frame
        self.latest[:] = self.head[:] = np.arange(first_index, first_index + len(order))
        self.matched[:] = self.two_until[:] = self.before[:] = self.sister[:] = self.absorbed_by[:] = NONE
        self.confidence[:] = 1
        self.beliefs[:, [OPEN_END, OPEN_START]] = 1

    def first_of(self, frame: int) -> int:
        """Index of the first node in this frame or a later one."""
        return int(self.frame.searchsorted(frame))

    def centre_of_mass(self, one: Ints, other: Ints) -> Floats:
        """The position of each pair of nodes taken as one. Where `other` is NONE, it is that of `one`."""
        other = np.where(other == NONE, one, other)
        share = 1 / (1 + np.exp(self.log_area[one] - self.log_area[other]))
        one_px = self.position_px.take(one, axis=0)
        places_px: Floats = one_px + share[:, None] * (self.position_px.take(other, axis=0) - one_px)
        return places_px

    def union(self, one: Ints, other: Ints) -> tuple[Floats, Floats]:
        """The centre and covariance of each pair of nodes taken as one shape."""
        share = 1 / (1 + np.exp(self.log_area[one] - self.log_area[other]))[:, None]
        a, b = self.centre_px.take(one, axis=0), self.centre_px.take(other, axis=0)
        apart = (b - a) * np.sqrt(share * (1 - share))
        own, others = self.covariance_px2.take(one, axis=0), self.covariance_px2.take(other, axis=0)
        return a + share * (b - a), own + share[:, None] * (others - own) + apart[:, :, None] * apart[:, None, :]


def edge_distance_px(places_px: Floats, shape: Sequence[int]) -> Floats:
    """To the nearest side of the frame: negative outside it, and infinite if its shape is not known."""
    if not len(shape):
        return np.full(len(places_px), np.inf)
    y, x = places_px[:, -2], places_px[:, -1]
    height, width = shape[-2:]
    return np.minimum(np.minimum(y, height - 1 - y), np.minimum(x, width - 1 - x))
