"""Pictures made of characters: a map of the field, and a chart of the cell count."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from rich.text import Text

from streamtrack.columns import Bools
from streamtrack.ellipses import mahalanobis_squared
from streamtrack.updates import Rows

CELL_COLOURS = ("#5fd7af", "#5fafff", "#87d75f", "#5fd7ff", "#af87ff", "#00af87", "#8787ff")
NEWBORN_COLOUR = "bold #ffaf00"
BRAILLE_BITS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])
BARS = " ▁▂▃▄▅▆▇█"


def field_map(rows: Rows, newborn: Bools, shape: Any, width: int, height: int) -> Text:
    """Each cell as its ellipse in braille dots, in a colour that stays with its track."""
    shape = shape[-2:] or rows.centre_px[:, -2:].max(axis=0, initial=1) * 1.05
    scale = min(4 * height / shape[0], 2 * width / shape[1])
    margin = (np.array([4 * height, 2 * width]) - scale * np.array(shape)) / 2
    centre = rows.centre_px[:, -2:] * scale + margin
    covariance = rows.covariance_px2[:, -2:, -2:] * scale**2
    reach = min(8, int(2 * np.sqrt(covariance.max(initial=0))) + 1) if len(rows) < 2000 else 0
    stencil = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
    owner = np.arange(len(rows)).repeat(len(stencil))
    offsets = np.tile(stencil, (len(rows), 1))
    points = centre.astype(int)[owner] + offsets
    shown = (mahalanobis_squared(points + 0.5 - centre[owner], covariance[owner]) < 3.2) | ~offsets.any(axis=1)
    shown &= ((points >= 0) & (points < (4 * height, 2 * width))).all(axis=1)
    (y, x), owner = points[shown].T, owner[shown]

    dots, colours = np.zeros((height, width), int), np.zeros((height, width), int)
    np.bitwise_or.at(dots, (y // 4, x // 2), BRAILLE_BITS[y % 4, x % 2])
    palette = (*CELL_COLOURS, NEWBORN_COLOUR)
    colour = np.where(newborn, len(CELL_COLOURS), rows.track_id % len(CELL_COLOURS))
    np.maximum.at(colours, (y // 4, x // 2), colour[owner])
    lines = (
        Text.assemble(*((chr(0x2800 + bits), palette[k]) if bits else " " for bits, k in zip(*line, strict=True)))
        for line in zip(dots.tolist(), colours.tolist(), strict=True)
    )
    return Text("\n", no_wrap=True).join(lines)


def sparkline(counts: Sequence[int], width: int) -> str:
    values = np.interp(np.linspace(0, 1, width), np.linspace(0, 1, len(counts) or 1), counts or [0])
    return "".join(BARS[k] for k in np.ceil(values / max(values.max(), 1) * 7).astype(int))


def count_chart(counts: Sequence[int], width: int, height: int) -> Text:
    """The whole run so far, on an axis from 0."""
    top = max(max(counts, default=0), 1)
    gutter = len(str(top)) + 1
    columns = max(1, width - gutter)
    values = np.interp(np.linspace(0, 1, columns), np.linspace(0, 1, len(counts) or 1), counts or [0])
    eighths = np.rint(values / top * 8 * height).astype(int)
    lines = []
    for level in reversed(range(height)):
        label = str(top) if level == height - 1 else "0" if level == 0 else ""
        bars = "".join(BARS[k] for k in np.clip(eighths - 8 * level, 0, 8))
        lines.append(Text.assemble((f"{label:>{gutter - 1}} ", "dim"), (bars, CELL_COLOURS[0])))
    return Text("\n", no_wrap=True).join(lines)
