"""The options and help of `streamtrack export`."""

from pathlib import Path
from typing import Annotated

import typer

from streamtrack.cli import options
from streamtrack.cli.startup import importing

FORMATS = "csv, parquet, tracks, ctc, mot, geff, trackmate, imagej, napari, labels, movie"
TABLES = "summary, wells, conditions, growth, cycles, survival, relatives, fates, motion, msd, traces, cells"
FORMAT_HELP = f"Write the tracks as one of: {FORMATS}. Or write a table of the analysis: {TABLES}."


def export(
    run: options.RunFolder,
    format_name: Annotated[str, typer.Option("--format", metavar="FORMAT", help=FORMAT_HELP)],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PATH", help="Write this new file or folder.")],
    margin: options.Margin = 0,
    position: options.OnePosition = None,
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
    """Write a run's tracks or a table of its analysis to a file."""
    with importing():
        from streamtrack.cli.actions.export import run_export
        from streamtrack.cli.analysis_flags import AnalysisFlags
        from streamtrack.opening import open_run

    flags = AnalysisFlags(conditions, group_by, control, min_frames, min_area, max_area, dark)
    run_export(open_run(run, position, original, interval, pixel_size), format_name, output, margin, flags)
