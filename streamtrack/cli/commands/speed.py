"""The command that times this machine."""

from typing import Annotated

import typer

from streamtrack.cli.commands.options import Device, Model

app = typer.Typer()


@app.command()
def benchmark(
    device: Device = "auto",
    model: Model = None,
    frames: Annotated[int, typer.Option(min=2, max=100_000, help="How many frames to time.")] = 24,
    size: Annotated[int, typer.Option(min=128, max=8192, metavar="PX", help="The side of a frame.")] = 2048,
) -> None:
    """Time the detector on simulated cells, and compare its answers with the CPU's."""
    from streamtrack.cli.timing import run_benchmark

    run_benchmark(device, model, frames, size)
