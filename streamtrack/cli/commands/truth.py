"""Commands that work from annotations."""

from pathlib import Path
from typing import Annotated

import typer

from streamtrack.cli.commands.options import (
    METHODS,
    Margin,
    OnePosition,
    RunFolder,
    Truth,
)
from streamtrack.errors import StreamtrackError, require_extra

app = typer.Typer()


@app.command()
def evaluate(
    results: Annotated[
        list[Path], typer.Argument(metavar="RESULT...", help="A run or a MOT file; or for each tracker, a folder.")
    ],
    truth: Truth,
    margin: Margin = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON: for one result, a flat object.")] = False,
    errors: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="List the errors here instead.")] = None,
    position: OnePosition = None,
    original: Annotated[bool, typer.Option("--original", help="Score a run without its corrections.")] = False,
    measure: Annotated[str, typer.Option(metavar="TRA|MOTA|IDF1|division_F1", help="What to rank by.")] = "TRA",
) -> None:
    """Score a result against annotations and list its errors, or rank several."""
    from streamtrack.cli.scoring import run_evaluate

    run_evaluate(results, position, truth, margin, as_json, errors, original, measure)


@app.command()
def stats(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Annotated sequences, runs, or folders.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every sequence.")] = False,
) -> None:
    """Count the tracks, frames, divisions and boxes of an annotated set."""
    from streamtrack.cli.counting import run_stats

    run_stats(paths, as_json)


@app.command()
def tune(
    run: RunFolder,
    truth: Truth,
    margin: Margin = 0,
    trials: Annotated[int, typer.Option(min=1, max=100_000, help="How many settings to try.")] = 40,
    measure: Annotated[str, typer.Option(help="The score to raise, such as TRA or division_F1.")] = "TRA",
    method: Annotated[str | None, typer.Option(metavar=METHODS, help="[default: the run's]")] = None,
    model: Annotated[Path | None, typer.Option(help="The run's model, if it has link weights of its own.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.toml", help="Save the best settings.")
    ] = None,
    position: OnePosition = None,
) -> None:
    """Link a run's detections again under many settings, and report the best."""
    from streamtrack.cli.scoring import run_tune

    run_tune(run, position, truth, margin, trials, measure, method, model, output)


@app.command()
def train(
    data: Annotated[list[Path], typer.Argument(metavar="DATA...", help="Folders of annotated images, or runs.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL.onnx", help="A new model file.")],
    minutes: Annotated[float, typer.Option(min=0.01, max=1e5, metavar="M", help="How long it may take.")] = 10,
    model: Annotated[Path | None, typer.Option(help="The model to start from.  [default: a bundled one]")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start from random weights instead.")] = False,
    modality: Annotated[
        str, typer.Option(metavar="auto|fluorescence|phase|dic", help="The kind of microscopy.")
    ] = "auto",
    diameter: Annotated[
        float | None, typer.Option(min=4, max=2000, metavar="PX", help="Width of a typical cell.  [default: measured]")
    ] = None,
    device: Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Where to train.")] = "auto",
    channel: Annotated[str | None, typer.Option(help="The channel or colour of the pictures, as for track.")] = None,
    z: Annotated[
        str | None, typer.Option(metavar="N|max|mean", help="For stacks with 2D masks.  [default: every plane]")
    ] = None,
    links_only: Annotated[
        bool, typer.Option("--links-only", help="Keep the detector, and learn linking from masks, points or a run.")
    ] = False,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="With --links-only: as for track.")
    ] = None,
) -> None:
    """Train a model on your own cells. The same command again resumes."""
    require_extra("train", "torch", "onnx", "onnxscript")
    from streamtrack.cli.watching import say

    if links_only:
        from streamtrack.cli.flags import settings_from
        from streamtrack.training.links.train import train_links

        settings = settings_from(None, assignments, None, diameter_px=diameter)
        train_links(data, output, model or "nuclei", settings, minutes, say)
        return
    if assignments:
        raise StreamtrackError("--set is for --links-only. Leave it out, or add that option.")
    from streamtrack.training.train import Plan
    from streamtrack.training.train import train as run

    run(Plan(tuple(data), output, minutes, model, fresh, modality, diameter, device, channel, z), say)
