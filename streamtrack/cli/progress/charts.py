"""Pictures made of characters: a map of the field, and charts of the cell count."""

from collections.abc import Sequence

import numpy as np
from rich.text import Text

from streamtrack.columns import Array, Bools
from streamtrack.ellipses import mahalanobis_squared
from streamtrack.updates import Rows

CELL_COLOURS = ("#5fd7af", "#5fafff", "#87d75f", "#5fd7ff", "#af87ff", "#00af87", "#8787ff")
NEWBORN_COLOUR = "bold #ffaf00"
MAP_COLOURS = (*CELL_COLOURS, NEWBORN_COLOUR)
"""A character that holds dots of several cells gets the last of their colours, so a newborn always shows."""
BLANK_BRAILLE = 0x2800
BRAILLE_BITS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])
"""A braille character has 4 rows of 2 dots. Each dot adds its bit to the code of the blank one."""
ELLIPSE_EDGE = 3.2
"""The squared Mahalanobis distance up to which a cell is drawn. Its true edge is at 4, so neighbours stay apart."""
MAX_RADIUS_DOTS = 8
MOST_ELLIPSES = 2000
"""From this many cells on, each is a single dot."""
BARS = " ▁▂▃▄▅▆▇█"


def field_map(rows: Rows, is_newborn: Bools, shape: tuple[int, ...], width: int, height: int) -> Text:
    """Draw each cell as an ellipse of braille dots, in a colour that stays with its track.

    `shape` is that of the frames, and is empty if it is not known. `width` and `height` count characters.
    """
    dots_per_character = np.array(BRAILLE_BITS.shape)
    centres_px = rows.centre_px[:, -2:]
    field_px = np.array(shape[-2:]) if shape else centres_px.max(axis=0, initial=1) * 1.05
    map_dots = dots_per_character * (height, width)
    dots_per_px = (map_dots / field_px).min()
    margin_dots = (map_dots - dots_per_px * field_px) / 2
    centres = centres_px * dots_per_px + margin_dots
    covariances = rows.covariance_px2[:, -2:, -2:] * dots_per_px**2
    dots, cell_of_dot = _dots_of_ellipses(centres, covariances, map_dots)

    character, place_in_character = np.divmod(dots, dots_per_character)
    bits = np.zeros((height, width), int)
    np.bitwise_or.at(bits, tuple(character.T), BRAILLE_BITS[tuple(place_in_character.T)])
    colour_of_cell = np.where(is_newborn, MAP_COLOURS.index(NEWBORN_COLOUR), rows.track_id % len(CELL_COLOURS))
    colours = np.zeros((height, width), int)
    np.maximum.at(colours, tuple(character.T), colour_of_cell[cell_of_dot])
    lines = map(_braille_line, bits.tolist(), colours.tolist())
    return Text("\n", no_wrap=True).join(lines)


def sparkline(counts: Sequence[int], width: int) -> str:
    """Draw the cell counts of a whole run as one line of bars."""
    values = _resampled(counts, width)
    top = max(values.max(), 1)
    # The tallest bar leaves a gap below the line above.
    eighths = np.ceil(values / top * 7).astype(int)
    return "".join(BARS[bar] for bar in eighths)


def count_chart(counts: Sequence[int], width: int, height: int) -> Text:
    """Draw the cell counts of a whole run as bars, with an axis from 0 to the highest count."""
    top = max([1, *counts])
    label_width = len(str(top))
    values = _resampled(counts, max(1, width - label_width - 1))
    eighths = np.rint(values / top * 8 * height).astype(int)
    labels = {0: "0", height - 1: str(top)}
    lines = []
    for level in reversed(range(height)):
        label = labels.get(level, "").rjust(label_width)
        bars = "".join(BARS[bar] for bar in np.clip(eighths - 8 * level, 0, 8))
        lines.append(Text.assemble((f"{label} ", "dim"), (bars, CELL_COLOURS[0])))
    return Text("\n", no_wrap=True).join(lines)


def _dots_of_ellipses(centres: Array, covariances: Array, map_dots: Array) -> tuple[Array, Array]:
    """The row and column of each dot that lies in an ellipse and on the map, and the number of that ellipse."""
    radius = 0
    if len(centres) < MOST_ELLIPSES:
        largest_radius = 2 * np.sqrt(covariances.max(initial=0))
        radius = min(MAX_RADIUS_DOTS, int(largest_radius) + 1)
    side = 2 * radius + 1
    square = np.indices((side, side)).reshape(2, -1).T - radius

    cell_of_dot = np.arange(len(centres)).repeat(len(square))
    offsets = np.tile(square, (len(centres), 1))
    dots = centres.astype(int)[cell_of_dot] + offsets
    is_inside = mahalanobis_squared(dots + 0.5 - centres[cell_of_dot], covariances[cell_of_dot]) < ELLIPSE_EDGE
    is_centre = ~offsets.any(axis=1)
    is_on_map = ((dots >= 0) & (dots < map_dots)).all(axis=1)
    is_drawn = (is_inside | is_centre) & is_on_map
    return dots[is_drawn], cell_of_dot[is_drawn]


def _braille_line(bits: list[int], colours: list[int]) -> Text:
    line = Text()
    for character_bits, colour in zip(bits, colours, strict=True):
        if character_bits:
            line.append(chr(BLANK_BRAILLE + character_bits), MAP_COLOURS[colour])
        else:
            line.append(" ")
    return line


def _resampled(counts: Sequence[int], length: int) -> Array:
    """Stretch or shrink the counts to `length` values. With no counts yet, all are 0."""
    counts = counts or [0]
    return np.interp(np.linspace(0, 1, length), np.linspace(0, 1, len(counts)), counts)
