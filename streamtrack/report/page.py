"""The report: one HTML file with no script, which loads nothing."""

import base64
import contextlib
import io
import warnings
from datetime import datetime
from importlib.metadata import version
from pathlib import Path, PureWindowsPath
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from streamtrack.analysis.experiment import Analysis
from streamtrack.analysis.export import write_csv
from streamtrack.analysis.position import PositionAnalysis
from streamtrack.atomic import new_output
from streamtrack.errors import StreamtrackError
from streamtrack.report import behaviour, cells, headlines, population, wells
from streamtrack.report.health import health
from streamtrack.report.scales import Scales
from streamtrack.report.style import Chart
from streamtrack.report.summary import Summary
from streamtrack.runs.export import file_names
from streamtrack.runs.grading.grader import GRADES
from streamtrack.runs.origin import DETECTOR_CODE
from streamtrack.runs.reader import Run

MOST_IN_DETAIL = 3
MOST_COLOURS = 3
MOST_WARNINGS = 12
LIBRARIES = ("numpy", "ortools", "scipy", "zarr")


def write_report(subject: Run | Analysis, path: Path, colour: str | None = None, figures: Path | None = None) -> None:
    """Write the report of a run. In the new folder `figures`, each figure is also saved as SVG with its CSV."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise StreamtrackError(
            f"A report is a web page, so it cannot be called {path.name}. End the name in .html. "
            "For a PDF, print that page from a browser. For single figures, add --figures FOLDER."
        )
    if figures and figures.resolve() in (path.resolve(), *path.resolve().parents):
        raise StreamtrackError(f"The figures get a new folder to themselves, so {path} cannot lie in {figures}.")
    analysis = subject if isinstance(subject, Analysis) else Analysis(subject)
    with contextlib.ExitStack() as outputs:
        draft = outputs.enter_context(new_output(path))
        pictures = _Pictures(outputs.enter_context(new_output(figures)) if figures else None)
        templates = jinja2.Environment(loader=jinja2.PackageLoader("streamtrack.report", "."), autoescape=True)
        page = templates.get_template("page.html").render(_content(analysis, colour, pictures))
        draft.write_text(page, "utf-8", "backslashreplace")


class _Pictures:
    """Turns charts into pictures for the page, and saves them with their numbers if there is a folder for that."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._names: list[str] = []
        if folder:
            folder.mkdir()

    def add(self, name: str, chart: Chart) -> str:
        svg = _svg(chart.figure)
        if self._folder:
            self._names.append(name)
            *_, stem = file_names(self._names)
            (self._folder / f"{stem}.svg").write_bytes(svg)
            write_csv(chart.numbers, self._folder / f"{stem}.csv")
        return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def _content(analysis: Analysis, colour: str | None, pictures: _Pictures) -> dict[str, Any]:
    run = analysis.run
    fields = analysis.fields
    is_plate = len(fields) > 1
    committed = max(len(field.frames) for field in fields)
    charts = {}
    if committed and analysis.group_by:
        charts["conditions"] = wells.conditions
    if committed and len(wells.wells_on_plates(analysis)) > 1:
        charts["plate_map"] = wells.plate_map
    if committed and is_plate:
        charts["comparison"] = wells.comparison
    if any(len(field.all_tracks) for field in fields):
        for draw in (population.growth, population.cycle_times, population.relatives, population.fates):
            charts[draw.__name__] = draw
        charts |= {"motion": behaviour.motion, "msd": behaviour.msd}
        if any(field.channels for field in fields):
            charts["aligned_traces"] = behaviour.aligned_traces
    return {
        "title": run.path.resolve().name,
        "finished": run.finished(),
        "committed": committed,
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
        "is_budding": any(field.position.metadata().is_budding for field in fields),
        "positions": _positions(analysis),
        "figures": {name: pictures.add(name, draw(analysis)) for name, draw in charts.items()},
        "details": [
            _details(field, colour, 1 if is_plate else MOST_COLOURS, pictures)
            for field in fields[:MOST_IN_DETAIL]
            if len(field.times_min)
        ],
        "methods": _methods(run),
    }


def _positions(analysis: Analysis) -> list[dict[str, Any]]:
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
        if reasons := {field.position.name: field.quality.reason for field in fields if field.quality.grade == grade}:
            grades.append({"name": grade, "reasons": reasons})
    return grades


def _details(field: PositionAnalysis, colour: str | None, most_colours: int, pictures: _Pictures) -> dict[str, Any]:
    summary = Summary(field)
    name = field.position.name
    charts = {"health": health}
    colours = []
    if len(summary.tracks):
        colours = list(dict.fromkeys([*filter(None, [colour]), *summary.colours]))[:most_colours]
        charts["trajectories"] = cells.trajectories
        if summary.channels:
            charts["traces"] = cells.traces
        if summary.tracks["parent_id"].any():
            charts["division_gallery"] = cells.division_gallery
    troubles = [event.message for event in field.position.log("warning").values()]
    return {
        "name": name,
        "picked": summary.metadata.layout.description,
        "committed": len(field.frames),
        "lineages_shown": summary.shown["lineage_id"].nunique(),
        "lineages": summary.tracks["lineage_id"].nunique(),
        "trees": {by: pictures.add(f"lineage_trees-{name}-{by}", cells.lineage_trees(summary, by)) for by in colours},
        "figures": {kind: pictures.add(f"{kind}-{name}", draw(summary)) for kind, draw in charts.items()},
        "warnings": troubles[:MOST_WARNINGS],
        "more_warnings": len(troubles[MOST_WARNINGS:]),
    }


def _methods(run: Run) -> dict[str, Any]:
    metadata = run.metadata()
    # A reader's own folder names are nobody else's business.
    origin = {
        name: PureWindowsPath(value["path"]).name if "path" in value else f"{value['name']} ({value['sha256'][:12]})"
        for name, value in metadata.origin.items()
        if isinstance(value, dict) and value.keys() & {"path", "sha256"}
    }
    settings = {name: value for name, value in metadata.origin.items() if value is not None and name not in origin}
    settings.pop(DETECTOR_CODE, None)
    if settings.get("method") == "learned":
        del settings["paper"]
    tracked_with = ", then ".join([metadata.version, *(upgrade.version for upgrade in metadata.upgrades)])
    versions = {"tracked with streamtrack": tracked_with, "reported with streamtrack": version("streamtrack")}
    if models := {position.metadata().model_name for position in run.positions().values()} - {None}:
        origin["cells found by"] = ", ".join(sorted(map(str, models)))
    return origin | versions | {name: version(name) for name in LIBRARIES} | settings


def _svg(figure: Figure) -> bytes:
    """Its text stays text, so that it can be edited, and the viewer's fonts draw any script."""
    content = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(content, format="svg", dpi=140, metadata={"Date": None})
    return content.getvalue()
