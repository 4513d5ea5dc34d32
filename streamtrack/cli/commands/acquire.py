"""The options and help of `streamtrack acquire`."""

from pathlib import Path
from typing import Annotated

import typer

from streamtrack.cli import options
from streamtrack.cli.startup import importing
from streamtrack.errors import require_extra


def acquire(
    sequence: Annotated[Path, typer.Argument(metavar="SEQUENCE", help="The plan: a useq sequence, in YAML or JSON.")],
    config: Annotated[Path, typer.Option(metavar="FILE.cfg", help="Load this Micro-Manager hardware configuration.")],
    output: options.Output,
    save: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Save the images here.  [default: RUN.ome.zarr]")
    ] = None,
    channel: options.Channels = None,
    z: options.Planes = None,
    model: options.Model = None,
    detector: options.OutsideDetector = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    diameter: options.Diameter = None,
    settings: options.SettingsFile = None,
    assignments: options.Assignments = None,
) -> None:
    """Run an acquisition in Micro-Manager, and track it live.

    The images are saved, whatever becomes of the tracking.
    """
    require_extra("microscope", "pymmcore_plus", "ruamel")
    with importing():
        from streamtrack.cli.actions.acquire import run_acquire
        from streamtrack.cli.settings_flags import settings_from

    tracking_options = {
        "channel": channel,
        "z": z,
        "model": model,
        "detector": detector,
        "device": device,
        "threads": threads,
        "settings": settings_from(settings, assignments, diameter),
    }
    raise typer.Exit(run_acquire(sequence, config, output, save, tracking_options))
