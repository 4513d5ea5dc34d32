"""Commands that write a run in another form."""

from pathlib import Path
from typing import Annotated

import typer

from streamtrack.cli.commands.options import (
    Margin,
    OnePosition,
    RunFolder,
)

app = typer.Typer()
FORMATS = "csv, parquet, tracks, ctc, mot, geff, trackmate, napari, labels, movie"
Original = Annotated[bool, typer.Option("--original", help="Leave out the corrections.")]


@app.command()
def export(
    run: RunFolder,
    format_name: Annotated[str, typer.Option("--format", metavar="FORMAT", help=f"One of: {FORMATS}.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PATH", help="A new file or folder.")],
    margin: Margin = 0,
    position: OnePosition = None,
    original: Original = False,
) -> None:
    """Write a run's tracks in another format."""
    from streamtrack.cli.reading import reading
    from streamtrack.cli.wording import count
    from streamtrack.runs.export import export as write
    from streamtrack.runs.reader import open_run

    opened = open_run(run, position, original)
    facts = [own.facts() for own in opened.positions().values()]
    with reading(opened, f"Writing {output.name}"):
        write(opened, format_name, output, margin)
    print(f"Wrote {output}.")
    if pending := max((own["newest"] - own["frontier"] for own in facts), default=0):
        print(f"The run is not finished, so its last {count(pending, 'frame')} may still change.")


@app.command()
def report(
    run: RunFolder,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="A new file.")],
    position: OnePosition = None,
    colour: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The measurement that colours the trees, such as mean_GFP.")
    ] = None,
    original: Original = False,
) -> None:
    """Write a report of a run: one HTML file that works offline."""
    from streamtrack.cli.reading import reading
    from streamtrack.report.page import write_report
    from streamtrack.runs.reader import open_run

    with reading(opened := open_run(run, position, original), f"Drawing {output.name}", counted=False):
        write_report(opened, output, colour)
    print(f"Wrote {output}.")
