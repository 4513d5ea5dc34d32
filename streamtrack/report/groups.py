"""Draws the positions of a run in the colours of their conditions."""

import math
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from streamtrack.analysis.experiment import Analysis
from streamtrack.columns import Floats
from streamtrack.report.colours import GROUP_COLOURS
from streamtrack.report.style import literal, most_lines

MOST_IN_LEGEND = 24
LEGEND_WIDTH_LETTERS = 100


class Groups:
    """The groups of positions in one figure: the conditions or, without any, each of a few positions or all as one."""

    def __init__(self, analysis: Analysis) -> None:
        is_by_position = not analysis.group_by and len(analysis.labels) <= len(GROUP_COLOURS)
        self._name_of = {position: position for position in analysis.labels} if is_by_position else analysis.labels
        self._well_of = analysis.layout.set_index("position")["well"]
        names = list(dict.fromkeys(self._name_of.values()))
        colours: Any = GROUP_COLOURS
        if len(names) > len(GROUP_COLOURS):
            colours = matplotlib.colormaps["turbo"](np.linspace(0.05, 0.95, len(names)))
        self.colours = dict(zip(names, colours, strict=False))
        self._drawn: set[str] = set()

    def split(self, table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield each group's name, with its rows of a table. Only the groups that have come up here get a legend."""
        for name, rows in table.groupby(table["position"].map(self._name_of), sort=False):
            self._drawn.add(str(name))
            yield str(name), rows

    def draw_curves(self, axes: Axes, table: pd.DataFrame, x: "pd.Series[Any]", y: "pd.Series[Any]") -> None:
        """Draw a thin line for each position, and a thick one for the mean of each group's wells."""
        points = pd.DataFrame({"position": table["position"], "x": x, "y": y}).dropna()
        for name, rows in self.split(points):
            curves = dict(list(rows.groupby("position", sort=False)))
            look: dict[str, Any] = {"linewidth": 0.6, "alpha": 0.35} if len(curves) > 1 else {"linewidth": 1.8}
            for curve in curves.values():
                axes.plot(curve["x"], curve["y"], color=self.colours[name], **look)
            if len(curves) > 1:
                axes.plot(*self._mean_curve(curves), color=self.colours[name], linewidth=2.2, zorder=3)

    def _mean_curve(self, curves: dict[Any, pd.DataFrame]) -> tuple[Floats, Floats]:
        """The x and y of the mean of the wells, from their positions' curves. It goes as far as most wells reach."""
        grid = max(curves.values(), key=len)["x"].to_numpy()
        levels = {
            position: np.interp(grid, curve["x"], curve["y"], left=np.nan, right=np.nan)
            for position, curve in curves.items()
        }
        wells = pd.DataFrame(levels).T.groupby(self._well_of).mean()
        return grid, wells.mean().where(wells.count() > len(wells) / 2).to_numpy()

    def add_legend(self, figure: Figure) -> None:
        """Name the colours under the figure, and make room for that."""
        drawn = {name: colour for name, colour in self.colours.items() if name in self._drawn}
        if len(self.colours) < 2 or not 0 < len(drawn) <= MOST_IN_LEGEND:
            return
        labels = [literal(name) for name in drawn]
        longest_line = max(len(line) for label in labels for line in label.split("\n"))
        columns = min(len(labels), LEGEND_WIDTH_LETTERS // (longest_line + 8))
        lines = math.ceil(len(labels) / columns) * most_lines(labels)
        figure.set_figheight(figure.get_figheight() + 0.2 * lines + 0.1)
        handles = [Line2D([], [], color=colour, linewidth=2.2) for colour in drawn.values()]
        figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
