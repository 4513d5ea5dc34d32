"""The options and help of `streamtrack demo`."""

from pathlib import Path
from typing import Annotated

import typer

from streamtrack.cli import options
from streamtrack.cli.startup import importing


def demo(
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="RUN", help="Store the results in this new folder.  [default: demo-run]"
        ),
    ] = None,
    frames: Annotated[int, typer.Option(min=1, help="Simulate this many frames.")] = 120,
    seed: Annotated[int, typer.Option(min=0, help="Give another number to get other cells.")] = 0,
    cells: Annotated[
        str, typer.Option(metavar="nuclei|phase|bacteria|tissue", help="Simulate this kind of cells.")
    ] = "nuclei",
    device: options.Device = "auto",
) -> None:
    """Track a simulated microscope live, and score the result."""
    with importing():
        from streamtrack.cli.actions.demo import run_demo

    raise typer.Exit(run_demo(output, frames, seed, device, cells))
