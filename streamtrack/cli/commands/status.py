"""The options and help of `streamtrack status`."""

from typing import Annotated

import typer

from streamtrack.cli import options
from streamtrack.cli.startup import importing


def status(
    run: options.RunFolder,
    watch: Annotated[bool, typer.Option("--watch", help="Keep the display up to date until the run ends.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show how a run is going, from another terminal."""
    with importing():
        from streamtrack.cli.actions.status import run_status

    run_status(run, watch, as_json)
