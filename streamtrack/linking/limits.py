"""Refuses a frame that the linker could not handle exactly, or in a time that is in proportion to its cells."""

import numpy as np

from streamtrack.detections import Detections, require_linkable
from streamtrack.ellipses import equivalent_diameter
from streamtrack.errors import StreamtrackError
from streamtrack.linking.motion import median
from streamtrack.linking.neighbours import MOST_ON_A_SPOT, piled

LARGEST_NUMBER = 1e15
"""Beyond this, floating point cannot tell one pixel or frame from the next."""


def check_limits(detections: Detections, frame: int) -> None:
    """Raise a StreamtrackError if the frame's number or its detections are beyond the limits."""
    centre_px = detections.centre_px
    if frame > LARGEST_NUMBER:
        raise StreamtrackError(f"A frame has the number {frame}. Count frames from 0, and give times as time_s.")
    require_linkable(len(centre_px), f"Frame {frame}")
    furthest_px = np.abs(centre_px).max(initial=0)
    if furthest_px > LARGEST_NUMBER:
        raise StreamtrackError(f"Frame {frame} has a coordinate of {furthest_px:g}. Give centres in pixels.")
    if len(centre_px) <= MOST_ON_A_SPOT:
        return
    diameter_px = equivalent_diameter(np.array([median(detections.area_px)]), centre_px.shape[1])
    in_pile = piled(centre_px / diameter_px)
    if in_pile is not None:
        y, x = centre_px[in_pile, -2:]
        raise StreamtrackError(
            f"Frame {frame} has over {MOST_ON_A_SPOT:,} detections within one cell's width, at x = {x:g}, y = {y:g}. "
            "Give each cell once, with centres and sizes in pixels."
        )
