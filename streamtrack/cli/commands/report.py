"""The options and help of `streamtrack report`."""

from pathlib import Path
from typing import Annotated

import typer

from streamtrack.cli import options
from streamtrack.cli.startup import importing


def report(
    run: options.RunFolder,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="Write this new file.")],
    position: options.OnePosition = None,
    colour: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Colour the trees by this measurement, such as mean_GFP.")
    ] = None,
    figures: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also save each figure here as SVG, with its numbers as CSV.")
    ] = None,
    original: options.Original = False,
    interval: options.RunInterval = None,
    pixel_size: options.RunPixelSize = None,
    conditions: options.Conditions = None,
    group_by: options.GroupBy = None,
    control: options.Control = None,
    min_frames: options.MinFrames = None,
    min_area: options.MinArea = None,
    max_area: options.MaxArea = None,
    dark: options.Dark = None,
) -> None:
    """Write a report of a run, as one HTML file that works offline."""
    with importing():
        from streamtrack.cli.actions.report import run_report
        from streamtrack.cli.analysis_flags import AnalysisFlags
        from streamtrack.opening import open_run

    flags = AnalysisFlags(conditions, group_by, control, min_frames, min_area, max_area, dark)
    run_report(open_run(run, position, original, interval, pixel_size), output, colour, figures, flags)
