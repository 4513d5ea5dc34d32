"""The margin: a band along the edges of the frame, in which cells are left out of scores and exports.

As in the Cell Tracking Challenge, a cell is left out only if it lies wholly in the margin. A volume has no margin in z.
"""

import numpy as np

from streamtrack.columns import Array, Bools, Floats
from streamtrack.ellipses import half_extents
from streamtrack.errors import StreamtrackError, option
from streamtrack.masks import Masks


def require_margin_fits(margin_px: int, shape: tuple[int, ...]) -> None:
    """Refuse a margin that leaves nothing of frames of this shape. An empty shape means that it is unknown."""
    if not shape or margin_px < 0 or 2 * margin_px >= min(shape[-2:]):
        size = shape or "unknown size"
        raise StreamtrackError(
            f"A margin of {margin_px} px does not fit frames of {size}. Change {option('--margin')}."
        )


def ellipses_inside(centre_px: Floats, covariance_px2: Floats, shape: tuple[int, ...], margin_px: int) -> Bools:
    """Tell which ellipses reach further into the frame than the margin."""
    centre_yx = centre_px[:, -2:]
    reach_yx = half_extents(covariance_px2)[:, -2:]
    return _boxes_inside(centre_yx - reach_yx, centre_yx + reach_yx, shape, margin_px)


def masks_inside(masks: Masks, count: int, shape: tuple[int, ...], margin_px: int) -> Bools:
    """Tell which of the `count` objects in these masks reach further into the frame than the margin."""
    y, x = np.unravel_index(masks.start, shape)[-2:]
    first_pixel = np.column_stack([y, x])
    last_pixel = np.column_stack([y, x + masks.length - 1])
    run_is_inside = _boxes_inside(first_pixel, last_pixel, shape, margin_px)
    return np.bincount(masks.owner[run_is_inside], minlength=count) > 0


def _boxes_inside(top_left: Array, bottom_right: Array, shape: tuple[int, ...], margin_px: int) -> Bools:
    last_inside = np.array(shape[-2:]) - margin_px - 1
    return np.asarray(((bottom_right >= margin_px) & (top_left <= last_inside)).all(axis=1))
