"""The options and help of `streamtrack evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from streamtrack.cli import options
from streamtrack.cli.startup import importing


def evaluate(
    results: Annotated[
        list[Path], typer.Argument(metavar="RESULT...", help="A run or a MOT file, or one folder for each tracker.")
    ],
    truth: options.Truth,
    margin: options.Margin = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON. One result gives a flat object.")] = False,
    errors: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write the errors to this file instead of printing them.")
    ] = None,
    position: options.OnePosition = None,
    original: options.Original = False,
    measure: Annotated[
        str, typer.Option(metavar="TRA|MOTA|IDF1|division_F1", help="Rank several results by this score.")
    ] = "TRA",
) -> None:
    """Score a result against ground truth, or rank several results."""
    with importing():
        from streamtrack.cli.actions.evaluate import run_evaluate

    run_evaluate(results, position, truth, margin, as_json, errors, original, measure)
