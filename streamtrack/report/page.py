"""The report: one HTML file with no script, which loads nothing."""

import base64
import io
import warnings
from datetime import datetime
from importlib.metadata import version
from pathlib import Path, PureWindowsPath
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from streamtrack.atomic import new_output
from streamtrack.report import cells, population
from streamtrack.report.summary import Summary
from streamtrack.runs.origin import DETECTOR_CODE
from streamtrack.runs.reader import Run

MOST_IN_DETAIL, MOST_COLOURS, MOST_WARNINGS = 3, 3, 12
LIBRARIES = ("numpy", "ortools", "zarr")


def write_report(run: Run, path: Path, colour: str | None = None) -> None:
    with new_output(path) as draft:
        templates = jinja2.Environment(loader=jinja2.PackageLoader("streamtrack.report", "."), autoescape=True)
        draft.write_text(templates.get_template("page.html").render(_content(run, colour)), "utf-8", "backslashreplace")


def _content(run: Run, colour: str | None) -> dict[str, Any]:
    every = [Summary(position) for position in run.positions().values() or [run.position()]]
    facts, several = run.facts(), len(every) > 1
    corrected = any(summary.position.correction_count() for summary in every)
    # A reader's own folder names are nobody else's business.
    origin = {
        name: PureWindowsPath(value["path"]).name if "path" in value else f"{value['name']} ({value['sha256'][:12]})"
        for name, value in facts["origin"].items()
        if isinstance(value, dict) and value.keys() & {"path", "sha256"}
    }
    settings = {name: value for name, value in facts["origin"].items() if value is not None and name not in origin}
    settings.pop(DETECTOR_CODE, None)
    if settings.get("method") == "learned":
        del settings["paper"]
    tracked_with = ", then ".join([facts["version"], *(upgrade["version"] for upgrade in facts.get("upgrades", ()))])
    versions = {"tracked with streamtrack": tracked_with, "reported with streamtrack": version("streamtrack")}
    return {
        "title": run.path.resolve().name,
        "finished": run.finished(),
        "began": datetime.fromtimestamp(facts["began_s"]).strftime("%Y-%m-%d %H:%M"),
        "numbers": [_numbers(summary, corrected) for summary in every],
        "comparison": _embedded(population.comparison(every)) if several else None,
        "details": [_details(summary, colour, 1 if several else MOST_COLOURS) for summary in every[:MOST_IN_DETAIL]],
        "methods": origin | versions | {name: version(name) for name in LIBRARIES} | settings,
    }


def _numbers(summary: Summary, corrected: bool) -> dict[str, Any]:
    complete, unit = summary.lives[0], summary.unit
    troubles = [event.message for event in summary.position.log("warning").values()]
    values = {
        "frames": f"{len(summary.frames) - summary.first:,}",
        "cells, first and last": f"{summary.counts[summary.first]:,} → {summary.counts[-1]:,}"
        if len(summary.counts) > summary.first
        else "–",
        "tracks": f"{len(summary.tracks):,}",
        "divisions": f"{summary.divisions:,}",
        "doubling time": f"{summary.doubling:.3g} {unit}" if summary.doubling else "–",
        "median complete cycle": f"{np.median(complete):.3g} {unit}" if len(complete) else "–",
    }
    return {
        "name": summary.position.name,
        "values": values | ({"corrections": f"{summary.position.correction_count():,}"} if corrected else {}),
        "warnings": troubles[:MOST_WARNINGS],
        "warned": len(troubles),
    }


def _details(summary: Summary, colour: str | None, most_colours: int) -> dict[str, Any]:
    known, colours = summary.position.calibration(), list(dict.fromkeys([*filter(None, [colour]), *summary.colours]))
    units = [
        f"{known.pixel_size_um:.4g} µm a pixel"
        if known.pixel_size_um
        else "the pixel size is unknown, so lengths are in pixels",
        "the interval is unknown, so times are in frames" if summary.unit == "frames" else "",
        summary.facts.get("layout", {}).get("picked", ""),
    ]
    figures = {
        "growth": population.growth,
        "cycles": population.cycle_times,
        "trajectories": cells.trajectories,
        "gallery": cells.division_gallery,
        "health": population.health,
    } | ({"traces": cells.traces} if summary.channels else {})
    return {name: _embedded(draw(summary)) for name, draw in figures.items()} | {
        "name": summary.position.name,
        "units": "; ".join(filter(None, units)),
        "lineages": (summary.shown["lineage_id"].nunique(), summary.tracks["lineage_id"].nunique()),
        "trees": {name: _embedded(cells.lineage_trees(summary, name)) for name in colours[:most_colours]},
    }


def _embedded(figure: Figure) -> str:
    """As an SVG whose text stays text, so that the browser's fonts draw any script."""
    content = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(content, format="svg", dpi=140, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()
