"""Commands that open a page in the browser."""

from pathlib import Path
from typing import Annotated

import typer

from streamtrack.cli.commands.options import Axes, Channel, OnePosition, RunFolder
from streamtrack.errors import StreamtrackError

app = typer.Typer()
Port = Annotated[int, typer.Option(min=0, max=65535, metavar="N", show_default=False, help="[default: any free one]")]
Browser = Annotated[bool, typer.Option(help="Open the page, beside printing its address.")]


@app.command()
def review(run: RunFolder, port: Port = 0, browser: Browser = True) -> None:
    """Watch a run in the browser, finished or live, and correct it."""
    from streamtrack.cli.serving import serve
    from streamtrack.review.run_backend import review_of
    from streamtrack.runs.reader import open_run

    serve(review_of(open_run(run)), port, browser)


@app.command()
def annotate(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A movie, a run to begin with, or annotations to go on with.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="[default: the movie's name + -annotations]")
    ] = None,
    clicks: Annotated[bool, typer.Option("--clicks", help="Begin with the tool for centre clicks.")] = False,
    position: OnePosition = None,
    axes: Axes = None,
    channel: Channel = None,
    z: Annotated[str | None, typer.Option(metavar="N|max|mean", help="Of z stacks: a plane, or a projection.")] = None,
    frames: Annotated[int | None, typer.Option(min=1, metavar="N", help="Of a run, take only the first N.")] = None,
    port: Port = 0,
    browser: Browser = True,
) -> None:
    """Draw cells and their lineage in the browser. The same command again goes on."""
    from streamtrack.cli.serving import run_annotate
    from streamtrack.sources.axes import VOLUME, Choice

    if z and z.lower() == VOLUME:
        raise StreamtrackError("Cells are drawn on flat pictures. Give --z a plane's number, max or mean.")
    run_annotate(source, output, Choice(axes, channel, z and z.lower()), position, frames, clicks, port, browser)
