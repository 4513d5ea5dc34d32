"""Figures that set positions, wells and conditions side by side."""

import itertools

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamtrack.analysis.experiment import Analysis
from streamtrack.analysis.wells import ROWS, Well, well_of_position
from streamtrack.report.colours import FAINT, MAIN, SECOND
from streamtrack.report.groups import Groups
from streamtrack.report.scales import Scales
from streamtrack.report.style import Chart, limits_with_zero, literal, most_lines, new_figure, note

MOST_COMPARED = 96
MOST_PLATES = 6
PLATE_SIZES = ((2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24), (32, 48))


def comparison(analysis: Analysis) -> Chart:
    """A row for each position: its cells, its doubling time and its median cycle."""
    table = analysis.position_numbers[:MOST_COMPARED]
    scales = Scales.of(analysis.fields)
    figure, (cells, doubling, cycles) = _rows_figure(table["position"].tolist(), 3)
    rows = np.arange(len(table))
    cells.hlines(rows, table["cells_first"], table["cells_last"], color=FAINT)
    cells.plot(table["cells_first"], rows, "o", color=FAINT, markersize=4)
    cells.plot(table["cells_last"], rows, "o", color=MAIN)
    cells.set_xlabel("cells, first and last")
    for axes, measure, colour in ((doubling, scales.doubling, SECOND), (cycles, scales.cycle, MAIN)):
        axes.plot(measure.of(table), rows, "o", color=colour)
        axes.set_xlabel(measure.label)
    for row, state in enumerate(table["growth"]):
        if state != "growing":
            doubling.text(0.03, row, state, va="center", color="0.4", transform=doubling.get_yaxis_transform())
    for axes in (cells, doubling, cycles):
        _fit_x_axis(axes)
    return Chart(figure, analysis.summary())


def conditions(analysis: Analysis) -> Chart:
    """A row for each condition: a dot for each well, and their mean with its 95% confidence interval."""
    measures = Scales.of(analysis.fields).headlines
    wells = analysis.well_numbers
    means = analysis.condition_numbers
    labels = list(dict.fromkeys(analysis.labels.values()))[:MOST_COMPARED]
    colours = Groups(analysis).colours
    figure, panels = _rows_figure(labels, len(measures), row_in=0.42)
    for axes, measure in zip(panels, measures, strict=True):
        for row, label in enumerate(labels):
            values = measure.of(wells[wells["position"].map(analysis.labels) == label]).dropna()
            heights = row + np.linspace(-0.3, 0.3, len(values) + 2)[1:-1]
            axes.plot(values, heights, "o", color=colours.get(label, MAIN), alpha=0.7, markersize=5, markeredgewidth=0)
            mean = means[(means["position"].map(analysis.labels) == label) & (means["measure"] == measure.column)]
            for middle, low, high in mean[["mean", "ci_low", "ci_high"]].to_numpy(float) * measure.factor:
                axes.plot([low, high], [row, row], color="0.15", linewidth=1.2)
                axes.plot(middle, row, "|", color="0.15", markersize=12, markeredgewidth=1.8)
        axes.set_xlabel(f"{measure.name}\n({measure.unit})")
        axes.locator_params(axis="x", nbins=3)
        _fit_x_axis(axes)
    return Chart(figure, analysis.wells())


def plate_map(analysis: Analysis) -> Chart:
    """Each headline measure as a heat map of the plate."""
    table = analysis.well_numbers
    places = wells_on_plates(analysis)
    if not places:
        return note("The names of the positions hold no wells.", analysis.wells())
    plates = list(dict.fromkeys(well.plate for well in places.values()))[:MOST_PLATES]
    last_row, last_column = np.max([(well.row, well.column) for well in places.values()], axis=0)
    shape = next(size for size in PLATE_SIZES if size[0] > last_row and size[1] > last_column)
    measures = Scales.of(analysis.fields).headlines
    figure, panels = new_figure(6.2 * len(plates), 2 * len(plates), 2)
    for axes, (plate, measure) in zip(panels, itertools.product(plates, measures), strict=True):
        values = measure.of(table)
        on_plate = [(well.row, well.column, values[row]) for row, well in places.items() if well.plate == plate]
        by_well = pd.DataFrame(on_plate, columns=["row", "column", "value"]).groupby(["row", "column"], as_index=False)
        means = by_well.mean()
        grid = np.full(shape, np.nan)
        grid[means["row"], means["column"]] = means["value"]
        _draw_plate(figure, axes, grid, values)
        unknown = means[means["value"].isna()]
        axes.plot(unknown["column"], unknown["row"], "x", color="0.45", markersize=60 / shape[1])
        prefix = f"{literal(plate)}: " if len(plates) > 1 else ""
        axes.set_title(prefix + measure.label, loc="left", fontsize="medium")
    return Chart(figure, analysis.wells())


def wells_on_plates(analysis: Analysis) -> dict[int, Well]:
    """By its row in the table of wells, where each well lies whose name says so."""
    names = analysis.well_numbers["position"].map(analysis.layout.set_index("position")["well"])
    wells = {row: well_of_position(name) for row, name in zip(names.index, names, strict=True)}
    return {row: well for row, well in wells.items() if well}


def _rows_figure(names: list[str], columns: int, row_in: float = 0.24) -> tuple[Figure, list[Axes]]:
    """Panels side by side that share a row for each name."""
    labels = [literal(name) for name in names]
    row_in = max(row_in, 0.07 + 0.17 * most_lines(labels))
    figure, panels = new_figure(1 + row_in * len(labels), columns=columns, sharey=True)
    panels[0].set_yticks(range(len(labels)), labels)
    panels[0].set_ylim(max(1, len(labels)) - 0.5, -0.5)
    for axes in panels:
        axes.grid(axis="y", color="0.93")
    return figure, panels


def _fit_x_axis(axes: Axes) -> None:
    """Let the axis reach from zero to all that is drawn. With nothing drawn, it gets no numbers."""
    values = np.concatenate([np.zeros(0), *(np.ravel(line.get_xdata()) for line in axes.lines)])
    axes.set_xlim(limits_with_zero(values))
    if np.isnan(values).all():
        axes.set_xticks([])


def _draw_plate(figure: Figure, axes: Axes, grid: np.ndarray, all_values: "pd.Series[float]") -> None:
    """Draw one heat map. All plates share one scale, which holds `all_values` and zero."""
    rows, columns = grid.shape
    colours = matplotlib.colormaps["viridis"].with_extremes(bad="0.94")
    low, high = limits_with_zero(all_values, room=0)
    edges = np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5
    mesh = axes.pcolormesh(*edges, grid, cmap=colours, vmin=low, vmax=high, edgecolors="w")
    if all_values.notna().any():
        figure.colorbar(mesh, ax=axes, shrink=0.8)
    step = 1 + columns // 24
    axes.set_xticks(range(0, columns, step), [str(column + 1) for column in range(0, columns, step)], fontsize="small")
    axes.set_yticks(range(0, rows, step), ROWS[:rows:step], fontsize="small")
    axes.set(ylim=(rows - 0.5, -0.5), aspect="equal")
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.tick_params(length=0)
