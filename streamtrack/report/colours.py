"""The colours that every picture shares."""

import cv2
import numpy as np

from streamtrack.columns import Array, Ints

MAIN, SECOND, FAINT, ALARM = "#1b6ca8", "#e08a1e", "#9aa5ad", "#c0392b"
GROUP_COLOURS = (MAIN, SECOND, "#009e73", "#cc79a7", "#56b4e9", "#7a4a12", "#222222", "#c9b800")
"""They can be told apart with the common kinds of colour blindness."""
FATE_COLOURS = {
    "divided": MAIN,
    "died": ALARM,
    "fused": "#cc79a7",
    "left": FAINT,
    "lost": SECOND,
    "run ended": "#dde3e7",
}


def track_colours(ids: Ints) -> Array:
    """(N, 3) of RGB bytes. An id always has the same, and neighbouring ids lie far apart in hue."""
    hsv = np.column_stack([ids * 0.618034 % 1 * 180, 150 + 35 * (ids % 3), np.full(len(ids), 255)]).astype(np.uint8)
    return cv2.cvtColor(hsv[None], cv2.COLOR_HSV2RGB)[0] if len(ids) else hsv
