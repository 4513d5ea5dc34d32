"""The options and help of `streamtrack benchmark`."""

from typing import Annotated

import typer

from streamtrack.cli import options
from streamtrack.cli.startup import importing


def benchmark(
    device: options.Device = "auto",
    model: options.Model = None,
    frames: Annotated[int, typer.Option(min=2, max=100_000, help="Time this many frames.")] = 24,
    size: Annotated[int, typer.Option(min=128, max=8192, metavar="PX", help="Make frames this wide and high.")] = 2048,
) -> None:
    """Time this computer on simulated cells.

    It also checks that the chosen device finds the same cells as the CPU.
    """
    with importing():
        from streamtrack.cli.actions.benchmark import run_benchmark

    run_benchmark(device, model, frames, size)
