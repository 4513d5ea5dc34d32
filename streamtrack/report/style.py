"""One look for all figures."""

import textwrap
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from numpy.typing import ArrayLike

WIDTH_IN = 10.0
PADDING_IN = 0.08
"""Beside each panel's labels. A viewer's font may be wider than the one that the figure was laid out with."""
NO_FRAMES = "No frame is committed yet."
NO_TRACKS = "There is no committed track."


class Chart(NamedTuple):
    """A figure, and the numbers that it shows."""

    figure: Figure
    numbers: pd.DataFrame


def new_figure(
    height_in: float, rows: int = 1, columns: int = 1, width_in: float = WIDTH_IN, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """A figure with a grid of panels, which come row by row."""
    figure = Figure(figsize=(width_in, height_in), layout=ConstrainedLayoutEngine(w_pad=PADDING_IN), dpi=110)
    panels = list(figure.subplots(rows, columns, squeeze=False, **sharing).ravel())
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def literal(text: str, width: int = 40) -> str:
    """A user's text as a label. A long one is wrapped, since any part of it may be what tells it from the next."""
    lines = textwrap.wrap("".join(filter(str.isprintable, text)), width)
    # Matplotlib would read what stands between dollar signs as a formula.
    return "\n".join(lines).replace("$", r"\$")


def most_lines(labels: list[str]) -> int:
    """How many lines the tallest of these labels has."""
    return max((label.count("\n") + 1 for label in labels), default=1)


def limits_with_zero(values: ArrayLike, room: float = 0.05) -> tuple[float, float]:
    """The ends of a scale that holds these values and zero, so that a difference looks no larger than it is.

    Each end lies beyond them by the share `room` of their span.
    """
    low = float(np.nanmin(np.asarray(values, float), initial=0))
    high = float(np.nanmax(np.asarray(values, float), initial=0))
    if low == high:
        high = 1
    return low - room * (high - low), high + room * (high - low)


def say_instead(axes: Axes, words: str) -> None:
    """Replace a panel with the reason why it has nothing to show."""
    axes.text(0.5, 0.5, words, ha="center", va="center", color="0.4", transform=axes.transAxes)
    axes.set_axis_off()


def note(words: str, numbers: pd.DataFrame) -> Chart:
    """A chart that only says why it has nothing to show."""
    figure, (axes,) = new_figure(0.7)
    say_instead(axes, words)
    return Chart(figure, numbers)
