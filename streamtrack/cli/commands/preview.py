"""The options and help of `streamtrack preview`."""

from pathlib import Path
from typing import Annotated

import typer

from streamtrack.cli import options
from streamtrack.cli.startup import importing


def preview(
    source: options.Source,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PICTURE.png", help="Write this new picture.")],
    position: Annotated[
        str | None, typer.Option(metavar="NAME", help="Show this position.  [default: the first]")
    ] = None,
    axes: options.Axes = None,
    channel: options.Channels = None,
    z: options.Planes = None,
    model: options.Model = None,
    detector: options.OutsideDetector = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    diameter: options.Diameter = None,
    pixel_size: options.PixelSize = None,
    z_step: options.ZStep = None,
    interval: options.Interval = None,
    settings: options.SettingsFile = None,
    assignments: options.Assignments = None,
) -> None:
    """Draw and grade the cells found in three frames of a movie.

    The picture shows the first frame, a middle one and the last. Look at it before you track the whole movie.
    """
    with importing():
        from streamtrack.cli.actions.preview import run_preview
        from streamtrack.cli.settings_flags import settings_from
        from streamtrack.pipeline.job import Job

    chosen_settings = settings_from(
        settings, assignments, diameter, pixel_size_um=pixel_size, z_step_um=z_step, interval_min=interval
    )
    job = Job.of(
        source,
        output,
        settings=chosen_settings,
        positions=position,
        axes=axes,
        channel=channel,
        z=z,
        model=model,
        detector=detector,
        device=device,
        threads=threads,
    )
    run_preview(job, output)
