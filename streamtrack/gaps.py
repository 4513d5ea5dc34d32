"""Where a cell is taken to be in the frames in which it was not seen. The linker and the corrections share this rule.

    centre = earlier + share · (later - earlier) + drift,    share = the part of the gap's time that has passed

Across a division, the mother stays put, and each daughter is already most of the way to where she is next seen.
"""

from typing import NamedTuple

import numpy as np

from streamtrack.columns import Bools, Floats

DAUGHTER_SHARE = 0.9
"""Daughters part at once. So a missed one is put this share of the way from her mother to where she is next seen."""


class GapEnds(NamedTuple):
    """For each row to be estimated, its cell as it was seen on one side of the gap."""

    time: Floats
    position_px: Floats
    """The centre less the drift of the field."""
    covariance_px2: Floats


def bridge(
    earlier: GapEnds, later: GapEnds, time: Floats, drift_px: Floats, is_mother: Bools, is_daughter: Bools
) -> tuple[Floats, Floats]:
    """Estimate the centre and the covariance of each row in a gap, from its time and the drift at that time.

    Times may be in any one unit. `is_mother` and `is_daughter` mark the rows of a gap that holds a division.
    """
    share = (time - earlier.time) / (later.time - earlier.time)
    share[is_daughter] = DAUGHTER_SHARE
    share[is_mother] = 0
    centre_px = earlier.position_px + share[:, None] * (later.position_px - earlier.position_px) + drift_px
    # A daughter is not half her mother's shape, so only a link blends the two.
    first_shape = np.where(is_daughter[:, None, None], later.covariance_px2, earlier.covariance_px2)
    return centre_px, first_shape + share[:, None, None] * (later.covariance_px2 - first_shape)
