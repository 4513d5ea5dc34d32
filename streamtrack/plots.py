"""The report's figures, one by one. Each is a Matplotlib Figure, which `savefig` writes as SVG or PNG.

All but `comparison` show one position, so open a run of several with `open_run(path, position=...)`.
"""

from matplotlib.figure import Figure

from streamtrack.report import cells, population
from streamtrack.report.summary import Summary
from streamtrack.runs.reader import Run


def growth(run: Run) -> Figure:
    return population.growth(Summary(run.position()))


def cycle_times(run: Run) -> Figure:
    return population.cycle_times(Summary(run.position()))


def health(run: Run) -> Figure:
    return population.health(Summary(run.position()))


def comparison(run: Run) -> Figure:
    return population.comparison([Summary(position) for position in run.positions().values() or [run.position()]])


def lineage_trees(run: Run, colour: str | None = None, lineages: list[int] | None = None) -> Figure:
    """`colour` is a column of the table. By default the largest lineages are shown."""
    return cells.lineage_trees(Summary(run.position(), lineages), colour)


def traces(run: Run, lineages: list[int] | None = None) -> Figure:
    return cells.traces(Summary(run.position(), lineages))


def trajectories(run: Run) -> Figure:
    return cells.trajectories(Summary(run.position()))


def division_gallery(run: Run) -> Figure:
    return cells.division_gallery(Summary(run.position()))
