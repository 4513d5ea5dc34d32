"""The detections in the window, and what has been settled about them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Bools, Columns, Floats, Ints
from streamtrack.detections import Detections

NONE = -1


@dataclass(frozen=True, eq=False)
class Nodes(Columns):
    """Ordered by frame. The linker owns these arrays and writes to them as it settles things."""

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
    usual_log_area: Floats
    """A running mean over the cell's recent past, against which a mitotic nucleus looks shrunken."""
    log_unseen: Floats
    """A running sum over frames of log P(a cell is missed). A difference gives the chance of a gap."""
    head: Ints
    """The first node of this one's tracklet; negative once that has left the window."""
    doubt: Floats
    """Evidence that the tracklet is false, summed from its head to here."""

    before: Ints
    """The node that this one follows, through a safe link or a committed join."""
    sister: Ints
    """The other daughter, if this node is the first sight of one."""
    continued: Bools
    dropped: Bools
    confidence: Floats
    track_id: Ints
    """Final once committed. Before that, the id set aside in case a track starts here, or 0."""
    parent_id: Ints

    @classmethod
    def arrive(cls, detections: Detections, frame: int, first_index: int) -> Self:
        """Unlinked nodes, sorted by place so that no result depends on the order they came in."""
        keys = (detections.score, detections.area_px, *detections.centre_px.T[::-1])
        order, count = np.lexsort(keys), len(detections)
        centre, log_area = detections.centre_px.take(order, axis=0), np.log(detections.area_px[order])
        mass = (detections.intensity_sum - detections.background_sum)[order]
        edge = np.full(count, np.inf)
        if detections.shape is not None:
            y, x = centre.T[-2:]
            height, width = detections.shape[-2:]
            edge = np.maximum(np.minimum(np.minimum(y, height - 1 - y), np.minimum(x, width - 1 - x)), 0)
        return cls(
            frame=np.full(count, frame),
            detection=order,
            centre_px=centre,
            covariance_px2=detections.covariance_px2.take(order, axis=0),
            log_area=log_area,
            log_mass=np.log(np.where((mass > 0) & (mass < np.inf), mass, np.nan)),
            score=detections.score[order],
            edge_px=edge,
            position_px=centre.copy(),
            velocity_px=np.zeros(centre.shape),
            usual_log_area=log_area.copy(),
            log_unseen=np.zeros(count),
            head=np.arange(first_index, first_index + count),
            doubt=np.zeros(count),
            before=np.full(count, NONE),
            sister=np.full(count, NONE),
            continued=np.zeros(count, bool),
            dropped=np.zeros(count, bool),
            confidence=np.ones(count),
            track_id=np.zeros(count, np.int64),
            parent_id=np.zeros(count, np.int64),
        )

    def first_of(self, frame: int) -> int:
        """Index of the first node in this frame or a later one."""
        return int(self.frame.searchsorted(frame))

    def without_first(self, count: int) -> Self:
        rest = self[count:]
        for pointers in (rest.head, rest.before, rest.sister):
            np.maximum(pointers - count, NONE, out=pointers)
        return rest
