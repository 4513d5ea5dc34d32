"""The colours that every picture shares."""

import cv2
import numpy as np

from streamtrack.columns import Array, Ints

MAIN = "#1b6ca8"
SECOND = "#e08a1e"
FAINT = "#9aa5ad"
ALARM = "#c0392b"
POOLED = "#55636d"
"""For all conditions together. No single condition has it."""
GROUP_COLOURS = (MAIN, SECOND, "#009e73", "#cc79a7", "#56b4e9", "#7a4a12", "#222222", "#c9b800")
"""They can be told apart with the common kinds of colour blindness."""
GOLDEN_RATIO = 0.618034
FATE_COLOURS = {
    "divided": MAIN,
    "died": ALARM,
    "fused": "#cc79a7",
    "left": FAINT,
    "lost": SECOND,
    "run ended": "#dde3e7",
}


def track_colours(ids: Ints) -> Array:
    """A row of RGB bytes for each id. An id always has the same colour, and neighbouring ids lie far apart in hue."""
    hue = ids * GOLDEN_RATIO % 1 * 180
    saturation = 150 + 35 * (ids % 3)
    hsv = np.column_stack([hue, saturation, np.full(len(ids), 255)]).astype(np.uint8)
    return cv2.cvtColor(hsv[None], cv2.COLOR_HSV2RGB)[0] if len(ids) else hsv
