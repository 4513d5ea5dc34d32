"""Turns charts into pictures for the report's page, and into files for a paper."""

import base64
import io
import warnings
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from streamtrack.report.style import Chart
from streamtrack.runs.csv_files import write_csv
from streamtrack.runs.export import file_names

RASTER_DPI = 140


class FigureFiles:
    """Gives each chart as a picture. With a folder, which it creates, it also saves each there with its numbers."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._names: list[str] = []
        if folder:
            folder.mkdir()

    def add(self, name: str, chart: Chart) -> str:
        """Save a chart under this name, and return it as a data URL."""
        svg = _svg(chart.figure)
        if self._folder:
            self._names.append(name)
            *_, stem = file_names(self._names)
            (self._folder / f"{stem}.svg").write_bytes(svg)
            write_csv(chart.numbers, self._folder / f"{stem}.csv")
        return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def _svg(figure: Figure) -> bytes:
    """The figure as SVG. Its text stays text, so that it can be edited, and the viewer's fonts draw any script."""
    content = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        # With its layout engine, savefig would lay the figure out twice and draw it twice.
        layout = figure.get_layout_engine()
        if layout:
            layout.execute(figure)
            if any(axes.axison and axes.get_aspect() != "auto" for axes in figure.axes):
                layout.execute(figure)  # panels of a fixed shape take two rounds to settle
            figure.set_layout_engine(None)
        figure.savefig(content, format="svg", dpi=RASTER_DPI, metadata={"Date": None})
    return content.getvalue()
