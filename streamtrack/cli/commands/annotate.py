"""The options and help of `streamtrack annotate`."""

from pathlib import Path
from typing import Annotated

import typer

from streamtrack.cli import options
from streamtrack.cli.startup import importing
from streamtrack.errors import StreamtrackError


def annotate(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A movie, a run to begin with, or annotations to go on with.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FOLDER", help="Save the annotations here.  [default: MOVIE-annotations]"
        ),
    ] = None,
    clicks: Annotated[bool, typer.Option("--clicks", help="Begin with the tool that marks cell centres.")] = False,
    position: options.OnePosition = None,
    axes: options.Axes = None,
    channel: Annotated[str | None, typer.Option(help="Show the channel with this name, or number from 0.")] = None,
    z: Annotated[
        str | None, typer.Option(metavar="N|max|mean", help="In z stacks, show one plane or a projection.")
    ] = None,
    frames: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="From a run, take the cells of only the first N frames.")
    ] = None,
    port: options.Port = 0,
    browser: options.Browser = True,
) -> None:
    """Draw cells and their lineage in the browser.

    To go on with annotations that you have begun, give the same command again.
    """
    with importing():
        from streamtrack.cli.actions.annotate import run_annotate
        from streamtrack.sources.axes import VOLUME, Choice

    planes = z and z.lower()
    if planes == VOLUME:
        raise StreamtrackError("Cells are drawn on flat pictures. Give --z a plane's number, max or mean.")
    run_annotate(source, output, Choice(axes, channel, planes), position, frames, clicks, port, browser)
