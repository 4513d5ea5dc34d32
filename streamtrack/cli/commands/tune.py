"""The options and help of `streamtrack tune`."""

from pathlib import Path
from typing import Annotated

import typer

from streamtrack.cli import options
from streamtrack.cli.startup import importing


def tune(
    run: options.RunFolder,
    truth: options.Truth,
    margin: options.Margin = 0,
    trials: Annotated[int, typer.Option(min=1, max=100_000, help="Try this many combinations of settings.")] = 40,
    measure: Annotated[str, typer.Option(help="Raise this score, such as TRA or division_F1.")] = "TRA",
    method: Annotated[
        str | None, typer.Option(metavar=options.METHODS, help="Link cells by this method.  [default: the run's]")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="Give the run's model, if that has link weights of its own.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.toml", help="Save the best settings in this file.")
    ] = None,
    position: options.OnePosition = None,
) -> None:
    """Find the settings that link a run's cells best."""
    with importing():
        from streamtrack.cli.actions.tune import run_tune

    run_tune(run, position, truth, margin, trials, measure, method, model, output)
