"""Commands that make a run, or look at its source."""

from pathlib import Path
from typing import Annotated

import typer

from streamtrack.cli.commands.options import (
    METHODS,
    Assignments,
    Axes,
    Channels,
    Device,
    Diameter,
    Measured,
    Model,
    Output,
    OutsideDetector,
    Planes,
    RunFolder,
    SettingsFile,
    Threads,
)
from streamtrack.errors import require_extra

app = typer.Typer()
PixelSize = Annotated[float | None, typer.Option(metavar="UM", help="[default: from the metadata]")]
ZStep = PixelSize
Interval = Annotated[float | None, typer.Option(metavar="MINUTES", help="[default: from the metadata]")]


@app.command()
def demo(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="RUN", help="A new folder.  [default: demo-run]")
    ] = None,
    frames: Annotated[int, typer.Option(min=1, help="How long the movie is.")] = 120,
    seed: Annotated[int, typer.Option(min=0, help="Another number gives other cells.")] = 0,
    cells: Annotated[str, typer.Option(metavar="nuclei|phase|bacteria|tissue", help="What to simulate.")] = "nuclei",
    device: Device = "auto",
) -> None:
    """Track a simulated microscope live, and score the result."""
    from streamtrack.cli.demo import run_demo

    raise typer.Exit(run_demo(output, frames, seed, device, cells))


@app.command()
def track(
    output: Output,
    source: Annotated[
        str | None, typer.Argument(metavar="[SOURCE]", help="A zarr store or its URL, a movie file, or a folder.")
    ] = None,
    labels: Annotated[
        str | None, typer.Option(metavar="PATH", help="Your own masks, in place of the detector.")
    ] = None,
    detections: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Points, boxes or ellipses; or a run to link again.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Wait for frames as the store or folder grows.")] = False,
    frames: Annotated[int | None, typer.Option(metavar="N", help="End after this many frames.")] = None,
    idle_timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="With --follow: end once nothing is written for so long.")
    ] = None,
    position: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Track only this position. May be repeated.")
    ] = None,
    axes: Axes = None,
    channel: Channels = None,
    z: Planes = None,
    measure: Measured = None,
    model: Model = None,
    detector: OutsideDetector = None,
    device: Device = "auto",
    threads: Threads = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Spread the positions over this Dask scheduler's workers.")
    ] = None,
    diameter: Diameter = None,
    pixel_size: PixelSize = None,
    z_step: ZStep = None,
    interval: Interval = None,
    method: Annotated[str | None, typer.Option(metavar=METHODS, help="How to link.  [default: learned]")] = None,
    settings: SettingsFile = None,
    assignments: Assignments = None,
) -> None:
    """Track a movie, finished or growing. The same command again resumes."""
    from streamtrack.api import open_session
    from streamtrack.cli.flags import settings_from
    from streamtrack.cli.watching import run_watched
    from streamtrack.pipeline.job import Job

    units = {"pixel_size_um": pixel_size, "z_step_um": z_step, "interval_min": interval}
    job = Job.of(
        source,
        output,
        labels=labels,
        detections=detections,
        settings=settings_from(settings, assignments, diameter, method=method, **units),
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
        raise typer.Exit(run_watched(session, job))


@app.command()
def acquire(
    sequence: Annotated[Path, typer.Argument(metavar="SEQUENCE", help="A useq sequence, in YAML or JSON.")],
    config: Annotated[Path, typer.Option(metavar="FILE.cfg", help="Micro-Manager's hardware configuration.")],
    output: Output,
    save: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Where the images go.  [default: RUN.ome.zarr]")
    ] = None,
    channel: Channels = None,
    z: Planes = None,
    model: Model = None,
    detector: OutsideDetector = None,
    device: Device = "auto",
    threads: Threads = None,
    diameter: Diameter = None,
    settings: SettingsFile = None,
    assignments: Assignments = None,
) -> None:
    """Run an acquisition in Micro-Manager, save its images, and track it live."""
    require_extra("microscope", "pymmcore_plus", "ruamel")
    from streamtrack.cli.acquiring import run_acquire
    from streamtrack.cli.flags import settings_from

    chosen = settings_from(settings, assignments, diameter)
    options = {"channel": channel, "z": z, "model": model, "device": device, "threads": threads, "settings": chosen}
    raise typer.Exit(run_acquire(sequence, config, output, save, options | {"detector": detector}))


@app.command()
def preview(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="Anything that track takes.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PICTURE.png", help="A new picture file.")],
    position: Annotated[
        str | None, typer.Option(metavar="NAME", help="The position to show.  [default: the first]")
    ] = None,
    axes: Axes = None,
    channel: Channels = None,
    z: Planes = None,
    model: Model = None,
    detector: OutsideDetector = None,
    device: Device = "auto",
    threads: Threads = None,
    diameter: Diameter = None,
    pixel_size: PixelSize = None,
    z_step: ZStep = None,
    interval: Interval = None,
    settings: SettingsFile = None,
    assignments: Assignments = None,
) -> None:
    """Draw the cells found in the first, a middle and the last frame, and grade them."""
    from streamtrack.cli.flags import settings_from
    from streamtrack.cli.previewing import run_preview
    from streamtrack.pipeline.job import Job

    units = {"pixel_size_um": pixel_size, "z_step_um": z_step, "interval_min": interval}
    chosen = settings_from(settings, assignments, diameter, **units)
    pixels = {"positions": position, "axes": axes, "channel": channel, "z": z}
    finding = {"model": model, "detector": detector, "device": device, "threads": threads}
    run_preview(Job.of(source, output, settings=chosen, **pixels, **finding), output)


@app.command()
def inspect(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="Anything that track takes.")],
    axes: Axes = None,
    channel: Channels = None,
    z: Planes = None,
) -> None:
    """Show what is understood of a source, and what tracking it would need."""
    from streamtrack.cli.inspecting import run_inspect

    run_inspect(source, axes, channel or [], z)


@app.command()
def status(
    run: RunFolder,
    watch: Annotated[bool, typer.Option("--watch", help="Keep it up to date until the run ends.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show how a run is going, from another terminal."""
    from streamtrack.cli.status import run_status

    run_status(run, watch, as_json)
