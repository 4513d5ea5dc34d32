"""The options and help of `streamtrack track`."""

from pathlib import Path
from typing import Annotated

import typer

from streamtrack.cli import options
from streamtrack.cli.startup import importing


def track(
    output: options.Output,
    source: Annotated[
        str | None, typer.Argument(metavar="[SOURCE]", help="A zarr store or its URL, a movie file, or a folder.")
    ] = None,
    labels: Annotated[
        str | None, typer.Option(metavar="PATH", help="Link your own masks instead of detecting cells.")
    ] = None,
    detections: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Link a table of points, boxes or ellipses, or a run's cells.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Wait for frames as the store or folder grows.")] = False,
    frames: Annotated[int | None, typer.Option(metavar="N", help="End after this many frames.")] = None,
    idle_timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="With --follow, end once nothing is written for this long.")
    ] = None,
    position: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Track only this position. Repeat it to track several.")
    ] = None,
    axes: options.Axes = None,
    channel: options.Channels = None,
    z: options.Planes = None,
    measure: Annotated[
        list[str] | None,
        typer.Option(metavar="CHANNEL", help="Measure this channel as well as the tracked one.  [default: all]"),
    ] = None,
    model: options.Model = None,
    detector: options.OutsideDetector = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Spread the positions over this Dask scheduler's workers.")
    ] = None,
    diameter: options.Diameter = None,
    pixel_size: options.PixelSize = None,
    z_step: options.ZStep = None,
    interval: options.Interval = None,
    method: Annotated[
        str | None, typer.Option(metavar=options.METHODS, help="Link cells by this method.  [default: learned]")
    ] = None,
    settings: options.SettingsFile = None,
    assignments: options.Assignments = None,
) -> None:
    """Track a movie that is finished or still growing.

    To resume a run that was stopped, give the same command again.
    """
    with importing():
        from streamtrack.api import open_session
        from streamtrack.cli.progress.display import run_with_display
        from streamtrack.cli.settings_flags import settings_from
        from streamtrack.pipeline.job import Job

    chosen_settings = settings_from(
        settings,
        assignments,
        diameter,
        method=method,
        pixel_size_um=pixel_size,
        z_step_um=z_step,
        interval_min=interval,
    )
    job = Job.of(
        source,
        output,
        labels=labels,
        detections=detections,
        settings=chosen_settings,
        model=model,
        detector=detector,
        device=device,
        axes=axes,
        channel=channel,
        z=z,
        measure=measure,
        positions=position,
        follow=follow,
        frames=frames,
        idle_timeout_s=idle_timeout,
        threads=threads,
    )
    with open_session(job, scheduler=scheduler) as session:
        raise typer.Exit(run_with_display(session, job))
