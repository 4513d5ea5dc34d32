"""The options and help of `streamtrack train`."""

from pathlib import Path
from typing import Annotated

import typer

from streamtrack.errors import StreamtrackError, require_extra


def train(
    data: Annotated[list[Path], typer.Argument(metavar="DATA...", help="Folders of annotated images, or runs.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL.onnx", help="Write this new model file.")],
    minutes: Annotated[float, typer.Option(min=0.01, max=1e5, metavar="M", help="Train for this many minutes.")] = 10,
    model: Annotated[Path | None, typer.Option(help="Start from this model.  [default: a bundled one]")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start from random weights instead of a model.")] = False,
    modality: Annotated[
        str, typer.Option(metavar="auto|fluorescence|phase|dic", help="Say which kind of microscopy the images are.")
    ] = "auto",
    diameter: Annotated[
        float | None,
        typer.Option(min=4, max=2000, metavar="PX", help="Set the width of a typical cell.  [default: measured]"),
    ] = None,
    device: Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Train on this device.")] = "auto",
    channel: Annotated[str | None, typer.Option(help="Use this channel or colour of the images, as in track.")] = None,
    z: Annotated[
        str | None,
        typer.Option(
            metavar="N|max|mean",
            help="In z stacks with 2D masks, use this plane or projection.  [default: every plane]",
        ),
    ] = None,
    links_only: Annotated[
        bool, typer.Option("--links-only", help="Keep the detector, and learn linking from masks, points or a run.")
    ] = False,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="With --links-only, change a setting, as in track."),
    ] = None,
) -> None:
    """Train a model on your own cells.

    To resume a training that was stopped, give the same command again.
    """
    require_extra("train", "torch", "onnx", "onnxscript")
    from streamtrack.cli.terminal import print_line

    if links_only:
        from streamtrack.cli.settings_flags import settings_from
        from streamtrack.training.links.train import train_links

        settings = settings_from(None, assignments, None, diameter_px=diameter)
        train_links(data, output, model or "nuclei", settings, minutes, print_line)
        return
    if assignments:
        raise StreamtrackError("--set is for --links-only. Leave it out, or add that option.")
    from streamtrack.training.train import Plan
    from streamtrack.training.train import train as train_model

    train_model(Plan(tuple(data), output, minutes, model, fresh, modality, diameter, device, channel, z), print_line)
