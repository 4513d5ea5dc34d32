"""Commands that write a run in another form."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamtrack.cli.commands.options import Margin, OnePosition, RunFolder

app = typer.Typer()
FORMATS = "csv, parquet, tracks, ctc, mot, geff, trackmate, imagej, napari, labels, movie"
TABLES = "summary, wells, conditions, growth, cycles, survival, relatives, fates, motion, msd, traces, cells"
Format = Annotated[
    str, typer.Option("--format", metavar="FORMAT", help=f"One of: {FORMATS}. Or a table of the analysis: {TABLES}.")
]
Original = Annotated[bool, typer.Option("--original", help="Leave out the corrections.")]
Interval = Annotated[float | None, typer.Option(metavar="MINUTES", help="Between frames.  [default: the run's]")]
PixelSize = Annotated[float | None, typer.Option(metavar="UM", help="[default: the run's]")]
Conditions = Annotated[Path | None, typer.Option(metavar="PLATE.csv", help="What was done to each well.")]
GroupBy = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="Wells alike in this are replicates.  [default: all columns]")
]
Control = Annotated[str | None, typer.Option(metavar="CONDITION", help="What the others are compared with.")]
MinFrames = Annotated[int | None, typer.Option(min=0, metavar="N", help="Leave shorter tracks out of the analysis.")]
MinArea = Annotated[float | None, typer.Option(min=0, metavar="PX", help="Leave smaller cells out of the analysis.")]
MaxArea = Annotated[float | None, typer.Option(min=0, metavar="PX", help="Leave larger cells out of the analysis.")]


@app.command()
def export(
    run: RunFolder,
    format_name: Format,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PATH", help="A new file or folder.")],
    margin: Margin = 0,
    position: OnePosition = None,
    original: Original = False,
    interval: Interval = None,
    pixel_size: PixelSize = None,
    conditions: Conditions = None,
    group_by: GroupBy = None,
    control: Control = None,
    min_frames: MinFrames = None,
    min_area: MinArea = None,
    max_area: MaxArea = None,
) -> None:
    """Write a run's tracks in another format, or a table of its analysis."""
    from streamtrack.analysis.export import export as write
    from streamtrack.cli.reading import reading
    from streamtrack.cli.wording import count
    from streamtrack.runs.reader import open_run

    opened = open_run(run, position, original, interval, pixel_size)
    options = _analysis_options(conditions, group_by, control, min_frames, min_area, max_area)
    facts = [position.facts() for position in opened.positions().values()]
    with reading(opened, f"Writing {output.name}"):
        write(opened, format_name, output, margin, **options)
    print(f"Wrote {output}.")
    _name_unlisted(list(opened.positions()), conditions)
    if pending := max((known["newest"] - known["frontier"] for known in facts), default=0):
        print(f"The run is not finished, so its last {count(pending, 'frame')} may still change.")


@app.command()
def report(
    run: RunFolder,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="A new file.")],
    position: OnePosition = None,
    colour: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The measurement that colours the trees, such as mean_GFP.")
    ] = None,
    figures: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also save each figure here as SVG, with its numbers as CSV.")
    ] = None,
    original: Original = False,
    interval: Interval = None,
    pixel_size: PixelSize = None,
    conditions: Conditions = None,
    group_by: GroupBy = None,
    control: Control = None,
    min_frames: MinFrames = None,
    min_area: MinArea = None,
    max_area: MaxArea = None,
) -> None:
    """Write a report of a run: one HTML file that works offline."""
    from streamtrack.analysis.experiment import Analysis
    from streamtrack.cli.reading import reading
    from streamtrack.report.page import write_report
    from streamtrack.runs.reader import open_run

    opened = open_run(run, position, original, interval, pixel_size)
    options = _analysis_options(conditions, group_by, control, min_frames, min_area, max_area)
    with reading(opened, f"Drawing {output.name}", counted=False):
        write_report(Analysis(opened, **options), output, colour, figures)
    print(f"Wrote {output} and {figures}." if figures else f"Wrote {output}.")
    _name_unlisted(list(opened.positions()), conditions)


def _analysis_options(
    conditions: Path | None,
    group_by: list[str] | None,
    control: str | None,
    min_frames: int | None,
    min_area: float | None,
    max_area: float | None,
) -> dict[str, Any]:
    """The flags that were given, as arguments of `Analysis`."""
    options = {
        "conditions": conditions,
        "group_by": group_by or None,
        "control": control,
        "min_frames": min_frames,
        "min_area_px": min_area,
        "max_area_px": max_area,
    }
    return {name: value for name, value in options.items() if value is not None}


def _name_unlisted(positions: list[str], conditions: Path | None) -> None:
    from streamtrack.analysis.conditions import conditions_of
    from streamtrack.cli.wording import printable
    from streamtrack.runs.reader import some_of

    if unlisted := conditions_of(positions, conditions)[1]:
        print(printable(f"{conditions} does not list {some_of(unlisted)}. Their conditions are left empty."))
