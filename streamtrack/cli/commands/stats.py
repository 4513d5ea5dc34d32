"""The options and help of `streamtrack stats`."""

from pathlib import Path
from typing import Annotated

import typer

from streamtrack.cli.startup import importing


def stats(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Annotated sequences, runs, or folders that hold them.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, which also lists every sequence.")] = False,
) -> None:
    """Count the tracks, divisions and boxes of an annotated set."""
    with importing():
        from streamtrack.cli.actions.stats import run_stats

    run_stats(paths, as_json)
