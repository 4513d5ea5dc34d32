"""The report: one HTML file with no script, which loads nothing."""

import contextlib
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import jinja2

from streamtrack.analysis.experiment import Analysis
from streamtrack.analysis.position import PositionAnalysis
from streamtrack.atomic import new_output
from streamtrack.errors import StreamtrackError, option
from streamtrack.report import behaviour, headlines, population, single_cells, wells
from streamtrack.report.figure_files import FigureFiles
from streamtrack.report.health import health
from streamtrack.report.methods import methods_of
from streamtrack.report.samples import CellSamples
from streamtrack.report.scales import Scales
from streamtrack.report.style import Chart
from streamtrack.report.trees import lineage_trees
from streamtrack.runs.grading.grader import GRADES
from streamtrack.runs.reader import Run

MOST_IN_DETAIL = 3
MOST_COLOURS = 3
MOST_WARNINGS = 12


def write_report(subject: Run | Analysis, path: Path, colour: str | None = None, figures: Path | None = None) -> None:
    """Write the report of a run. In the new folder `figures`, each figure is also saved as SVG with its CSV."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise StreamtrackError(
            f"A report is a web page, so it cannot be called {path.name}. End the name in .html. "
            f"For a PDF, print that page from a browser. For single figures, name a folder with {option('--figures')}."
        )
    if figures and figures.resolve() in (path.resolve(), *path.resolve().parents):
        raise StreamtrackError(f"The figures get a new folder to themselves, so {path} cannot lie in {figures}.")
    analysis = subject if isinstance(subject, Analysis) else Analysis(subject)
    with contextlib.ExitStack() as outputs:
        draft = outputs.enter_context(new_output(path))
        files = FigureFiles(outputs.enter_context(new_output(figures)) if figures else None)
        templates = jinja2.Environment(loader=jinja2.PackageLoader("streamtrack.report", "."), autoescape=True)
        page = templates.get_template("page.html").render(_content(analysis, colour, files))
        draft.write_text(page, "utf-8", "backslashreplace")


def _content(analysis: Analysis, colour: str | None, files: FigureFiles) -> dict[str, Any]:
    """The variables of the template page.html."""
    run = analysis.run
    fields = analysis.fields
    is_plate = len(fields) > 1
    charts = _population_charts(analysis)
    most_colours = 1 if is_plate else MOST_COLOURS
    return {
        "title": run.path.resolve().name,
        "finished": run.finished(),
        "committed": max(len(field.frames) for field in fields),
        "arrived": max(field.metadata.frame_count - field.frames.start for field in fields),
        "began": datetime.fromtimestamp(run.metadata().began_s).strftime("%Y-%m-%d %H:%M"),
        "units": list(dict.fromkeys(headlines.units_words(field) for field in fields if len(field.times_min))),
        "grades": _grades(analysis),
        "left_out": analysis.filters.words(),
        "unlisted": analysis.unlisted,
        "control": analysis.control,
        "conditions": headlines.condition_rows(analysis) if "conditions" in charts else None,
        "is_plate": is_plate,
        "most_compared": wells.MOST_COMPARED,
        "is_budding": any(field.metadata.is_budding for field in fields),
        "positions": _positions(analysis),
        "figures": {name: files.add(name, draw(analysis)) for name, draw in charts.items()},
        "details": [
            _details(field, colour, most_colours, files) | {"condition": analysis.labels[field.position.name]}
            for field in _shown_in_detail(analysis)
        ],
        "methods": methods_of(run),
    }


def _population_charts(analysis: Analysis) -> dict[str, Callable[[Analysis], Chart]]:
    """By name, the functions that draw those figures of whole populations that have something to show."""
    fields = analysis.fields
    charts = []
    if any(field.frames for field in fields):
        if analysis.group_by:
            charts.append(wells.conditions)
        if len(wells.wells_on_plates(analysis)) > 1:
            charts.append(wells.plate_map)
        if len(fields) > 1:
            charts.append(wells.comparison)
    if any(len(field.all_tracks) for field in fields):
        charts += [population.growth, population.cycle_times, population.relatives, population.fates]
        charts += [behaviour.motion, behaviour.msd]
        if any(field.channels for field in fields):
            charts.append(behaviour.aligned_traces)
    return {draw.__name__: draw for draw in charts}


def _shown_in_detail(analysis: Analysis) -> list[PositionAnalysis]:
    """A few positions, of different conditions as far as possible, and with cells if there are enough such."""
    fields = [field for field in analysis.fields if len(field.times_min)]
    earlier_counts: Counter[str] = Counter()
    ranks = {}
    for field in fields:
        condition = analysis.labels[field.position.name]
        is_empty = not len(field.all_tracks)
        ranks[field] = is_empty, earlier_counts[condition]
        if not is_empty:
            earlier_counts[condition] += 1
    chosen = sorted(fields, key=ranks.__getitem__)[:MOST_IN_DETAIL]
    return [field for field in fields if field in chosen]


def _positions(analysis: Analysis) -> list[dict[str, Any]]:
    """Each position's line in the table of positions."""
    scales = Scales.of(analysis.fields)
    is_corrected = any(field.position.correction_count() for field in analysis.fields)
    positions = []
    for field, numbers in zip(analysis.fields, analysis.position_numbers.to_dict("records"), strict=False):
        position = field.position
        values = headlines.position_words(numbers, scales)
        if is_corrected:
            values["corrections"] = f"{position.correction_count():,}"
        positions.append(
            {
                "name": position.name,
                "condition": analysis.labels[position.name],
                "grade": field.quality.grade,
                "values": values,
                "warned": len(position.log("warning")),
            }
        )
    return positions


def _grades(analysis: Analysis) -> list[dict[str, Any]]:
    """The positions by grade, the worst first, each with its reason."""
    fields = [field for field in analysis.fields if field.position.name]
    grades = []
    for grade in reversed(GRADES):
        reasons = {field.position.name: field.quality.reason for field in fields if field.quality.grade == grade}
        if reasons:
            grades.append({"name": grade, "reasons": reasons})
    return grades


def _details(field: PositionAnalysis, colour: str | None, most_colours: int, files: FigureFiles) -> dict[str, Any]:
    """The figures of one position's single cells, and its warnings."""
    cells = CellSamples(field)
    name = field.position.name
    charts = [health]
    colours = []
    if len(cells.tracks):
        colours = list(dict.fromkeys([colour, *cells.colours] if colour else cells.colours))[:most_colours]
        charts.append(single_cells.trajectories)
        if cells.channels:
            charts.append(single_cells.traces)
        if cells.tracks["parent_id"].any():
            charts.append(single_cells.division_gallery)
    trees = {column: files.add(f"lineage_trees-{name}-{column}", lineage_trees(cells, column)) for column in colours}
    warnings = [event.message for event in field.position.log("warning").values()]
    return {
        "name": name,
        "picked": field.metadata.layout.description,
        "committed": len(field.frames),
        "lineages_shown": cells.shown["lineage_id"].nunique(),
        "lineages": cells.tracks["lineage_id"].nunique(),
        "trees": trees,
        "figures": {draw.__name__: files.add(f"{draw.__name__}-{name}", draw(cells)) for draw in charts},
        "warnings": warnings[:MOST_WARNINGS],
        "more_warnings": len(warnings[MOST_WARNINGS:]),
    }
