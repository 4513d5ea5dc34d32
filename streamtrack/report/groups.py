"""Draws the positions of a run in the colours of their conditions."""

from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from streamtrack.analysis.experiment import Analysis
from streamtrack.report.colours import GROUP_COLOURS
from streamtrack.report.style import literal

MOST_IN_LEGEND = 24


class Groups:
    """The conditions. Without any, each of a few positions is a group, and many are one."""

    def __init__(self, analysis: Analysis) -> None:
        is_by_position = not analysis.group_by and len(analysis.labels) <= len(GROUP_COLOURS)
        self._name_of = {position: position for position in analysis.labels} if is_by_position else analysis.labels
        self._well_of = analysis.layout.set_index("position")["well"]
        names = list(dict.fromkeys(self._name_of.values()))
        colours: Any = GROUP_COLOURS
        if len(names) > len(GROUP_COLOURS):
            colours = matplotlib.colormaps["turbo"](np.linspace(0.05, 0.95, len(names)))
        self.colours = dict(zip(names, colours, strict=False))

    def split(self, table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
        """Each group's name, with its rows of a table."""
        for name, rows in table.groupby(table["position"].map(self._name_of), sort=False):
            yield str(name), rows

    def draw_curves(self, axes: Axes, table: pd.DataFrame, x: "pd.Series[Any]", y: "pd.Series[Any]") -> None:
        """A thin line for each position, and a thick one for the mean of a group's wells, as far as half reach."""
        points = pd.DataFrame({"position": table["position"], "x": x, "y": y}).dropna()
        for name, rows in self.split(points):
            curves = dict(list(rows.groupby("position", sort=False)))
            look: dict[str, Any] = {"linewidth": 0.6, "alpha": 0.35} if len(curves) > 1 else {"linewidth": 1.8}
            for curve in curves.values():
                axes.plot(curve["x"], curve["y"], color=self.colours[name], **look)
            if len(curves) > 1:
                grid = max(curves.values(), key=len)["x"].to_numpy()
                levels = {
                    position: np.interp(grid, curve["x"], curve["y"], left=np.nan, right=np.nan)
                    for position, curve in curves.items()
                }
                wells = pd.DataFrame(levels).T.groupby(self._well_of).mean()
                mean = wells.mean().where(wells.count() > len(wells) / 2)
                axes.plot(grid, mean, color=self.colours[name], linewidth=2.2, zorder=3)

    def add_legend(self, figure: Figure) -> None:
        """Name the colours under the figure, and make room for that."""
        if not 1 < len(self.colours) <= MOST_IN_LEGEND:
            return
        labels = [literal(name) for name in self.colours]
        columns = min(len(labels), 100 // (min(40, max(map(len, labels))) + 8))
        lines = -(-len(labels) // columns) * max(label.count("\n") + 1 for label in labels)
        figure.set_figheight(figure.get_figheight() + 0.2 * lines + 0.1)
        handles = [Line2D([], [], color=colour, linewidth=2.2) for colour in self.colours.values()]
        figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
