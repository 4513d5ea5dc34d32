"""The detections in the window, and what has been settled about them."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from streamtrack.columns import Bools, Columns, Floats, Ints, run_starts, stable_order
from streamtrack.detections import Detections

NONE = -1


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
    score: Floats
    edge_px: Floats
    """From the centre to the nearest side of the frame."""

    position_px: Floats
    """The centre with the drift taken out."""
    velocity_px: Floats
    tick: Floats
    """The time, in usual intervals."""
    log_unseen: Floats
    """A running sum over frames of log P(a cell is missed). A difference gives the chance of a gap."""
    matched: Ints
    """Its Hungarian match in the frame before, safe or not. Matches make chains, which are only hints."""
    latest: Ints
    """The newest node of its chain."""
    usual_log_area: Floats
    """A running mean along the chain, against which a mitotic nucleus looks shrunken."""
    fused: Floats
    """1 where two nodes seem to have become this one, fading along the chain."""
    two_until: Ints
    """Where two established tracks clearly fused into its chain: the last frame in which it cannot divide."""
    head: Ints
    """The first node of this one's tracklet; NONE once that has left the window."""
    doubt: Floats
    """Evidence that the tracklet is false, summed from its head to here."""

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
        axes = dict.fromkeys(("centre_px", "position_px", "velocity_px"), (ndim,))
        shapes: dict[str, tuple[int, ...]] = {**axes, "covariance_px2": (ndim, ndim), "absorbed_by": (2,)}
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
        self.log_area[:] = self.usual_log_area[:] = np.log(detections.area_px[order])
        mass = (detections.intensity_sum - detections.background_sum)[order]
        self.log_mass[:] = np.nan
        np.log(mass, out=self.log_mass, where=(mass > 0) & (mass < np.inf))
        if detections.shape is None:
            self.edge_px[:] = np.inf
        else:
            y, x = self.centre_px[:, -2], self.centre_px[:, -1]
            height, width = detections.shape[-2:]
            self.edge_px[:] = np.maximum(np.minimum(np.minimum(y, height - 1 - y), np.minimum(x, width - 1 - x)), 0)
        self.frame[:] = self.track_start[:] = frame
        self.latest[:] = self.head[:] = np.arange(first_index, first_index + len(order))
        self.matched[:] = self.two_until[:] = self.before[:] = self.sister[:] = self.absorbed_by[:] = NONE
        self.confidence[:] = 1

    def first_of(self, frame: int) -> int:
        """Index of the first node in this frame or a later one."""
        return int(self.frame.searchsorted(frame))

    def union(self, one: Ints, other: Ints) -> tuple[Floats, Floats]:
        """The centre and covariance of each pair of nodes taken as one shape."""
        share = 1 / (1 + np.exp(self.log_area[one] - self.log_area[other]))[:, None]
        a, b = self.centre_px.take(one, axis=0), self.centre_px.take(other, axis=0)
        apart = (b - a) * np.sqrt(share * (1 - share))
        own, others = self.covariance_px2.take(one, axis=0), self.covariance_px2.take(other, axis=0)
        return a + share * (b - a), own + share[:, None] * (others - own) + apart[:, :, None] * apart[:, None, :]
