"""One look for all figures."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamtrack.report.summary import Summary

WIDTH_IN = 10.0


def new_figure(
    height_in: float, rows: int = 1, columns: int = 1, width_in: float = WIDTH_IN, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width_in, height_in), layout="constrained", dpi=110)
    every = list(figure.subplots(rows, columns, squeeze=False, **sharing).ravel())
    for axes in every:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, every


def literal(text: str) -> str:
    """Matplotlib would read what stands between dollar signs as a formula."""
    return "".join(filter(str.isprintable, text)).replace("$", r"\$")


def time_label(summary: Summary) -> str:
    return "frame" if summary.unit == "frames" else f"time ({summary.unit})"


def say_instead(axes: Axes, words: str) -> None:
    axes.text(0.5, 0.5, words, ha="center", va="center", color="0.4", transform=axes.transAxes)
    axes.set_axis_off()
