"""The report's figures, one by one. Each is a Matplotlib Figure, which `savefig` writes as SVG or PNG.

Those of populations take a run, or an `Analysis` of it with conditions and filters. Those of single cells show one
position, so open a run of several with `open_run(path, position=...)`.
"""

from matplotlib.figure import Figure

from streamtrack.analysis.experiment import Analysis
from streamtrack.analysis.position import PositionAnalysis
from streamtrack.report import behaviour, population, single_cells, trees, wells
from streamtrack.report.health import health as health_chart
from streamtrack.report.samples import CellSamples
from streamtrack.runs.reader import Run


def growth(run: Run | Analysis) -> Figure:
    """The cells in the field, and the growth that divisions and deaths alone give."""
    return population.growth(_analysis(run)).figure


def cycle_times(run: Run | Analysis) -> Figure:
    """The Kaplan-Meier curves, and the ages at which cells divided or were last seen."""
    return population.cycle_times(_analysis(run)).figure


def relatives(run: Run | Analysis) -> Figure:
    """The cycle times of sisters, and of mothers and daughters."""
    return population.relatives(_analysis(run)).figure


def fates(run: Run | Analysis) -> Figure:
    """The share of tracks that ended in each way."""
    return population.fates(_analysis(run)).figure


def motion(run: Run | Analysis) -> Figure:
    """Histograms of the tracks' speed, persistence and directionality."""
    return behaviour.motion(_analysis(run)).figure


def msd(run: Run | Analysis) -> Figure:
    """The mean squared displacement against the lag."""
    return behaviour.msd(_analysis(run)).figure


def aligned_traces(run: Run | Analysis) -> Figure:
    """Each channel's mean level, and its ratio of nucleus to ring, before division and after birth."""
    return behaviour.aligned_traces(_analysis(run)).figure


def comparison(run: Run | Analysis) -> Figure:
    """Each position's cells, doubling time and median cycle."""
    return wells.comparison(_analysis(run)).figure


def conditions(run: Run | Analysis) -> Figure:
    """Each condition's wells, with their mean and its 95% confidence interval."""
    return wells.conditions(_analysis(run)).figure


def plate_map(run: Run | Analysis) -> Figure:
    """Growth, cycle time, deaths and speed as heat maps of the plate."""
    return wells.plate_map(_analysis(run)).figure


def health(run: Run) -> Figure:
    """Signs of trouble over time."""
    return health_chart(_samples(run)).figure


def lineage_trees(run: Run, colour: str | None = None, lineages: list[int] | None = None) -> Figure:
    """Family trees, coloured by the column `colour` of the table. `lineages` are ids, by default the largest."""
    return trees.lineage_trees(_samples(run, lineages), colour).figure


def traces(run: Run, lineages: list[int] | None = None) -> Figure:
    """Each channel's level over time: a few lineages against the whole population. `lineages` are their ids."""
    return single_cells.traces(_samples(run, lineages)).figure


def trajectories(run: Run) -> Figure:
    """The cells' paths over the last picture."""
    return single_cells.trajectories(_samples(run)).figure


def division_gallery(run: Run) -> Figure:
    """Film strips of divisions, spread evenly over the run."""
    return single_cells.division_gallery(_samples(run)).figure


def _analysis(run: Run | Analysis) -> Analysis:
    return run if isinstance(run, Analysis) else Analysis(run)


def _samples(run: Run, lineages: list[int] | None = None) -> CellSamples:
    return CellSamples(PositionAnalysis(run.position()), lineages)
