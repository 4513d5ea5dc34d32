"""One look for all figures."""

import textwrap
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

WIDTH_IN = 10.0
NO_FRAMES = "No frame is committed yet."


class Chart(NamedTuple):
    """A figure, and the numbers that it shows."""

    figure: Figure
    numbers: pd.DataFrame


def new_figure(
    height_in: float, rows: int = 1, columns: int = 1, width_in: float = WIDTH_IN, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """A figure with a grid of panels, which come row by row."""
    figure = Figure(figsize=(width_in, height_in), layout="constrained", dpi=110)
    every = list(figure.subplots(rows, columns, squeeze=False, **sharing).ravel())
    for axes in every:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, every


def literal(text: str, width: int = 40) -> str:
    """A user's text as a label. A long one is wrapped, since any part of it may be what tells it from the next."""
    lines = textwrap.wrap("".join(filter(str.isprintable, text)), width)
    # Matplotlib would read what stands between dollar signs as a formula.
    return "\n".join(lines).replace("$", r"\$")


def say_instead(axes: Axes, words: str) -> None:
    """Replace a panel with the reason why it has nothing to show."""
    axes.text(0.5, 0.5, words, ha="center", va="center", color="0.4", transform=axes.transAxes)
    axes.set_axis_off()


def note(words: str, numbers: pd.DataFrame) -> Chart:
    """A chart that only says why it has nothing to show."""
    figure, (axes,) = new_figure(0.7)
    say_instead(axes, words)
    return Chart(figure, numbers)
