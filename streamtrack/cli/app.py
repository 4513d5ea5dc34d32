"""The commands. Each imports what it needs when it runs, so that --help is quick."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from streamtrack.errors import StreamtrackError, require_extra

app = typer.Typer(
    help="Cell lineages while the microscope is still acquiring.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
FORMATS = "csv, parquet, tracks, ctc, mot, geff, trackmate, napari, labels, movie"
METHODS = "learned|paper|bise"
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")]
Truth = Annotated[Path, typer.Option(metavar="PATH", help="Cell Tracking Challenge annotations, such as 01_GT.")]
Margin = Annotated[int, typer.Option(min=0, metavar="PX", help="Leave out cells wholly this near to the edge.")]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Where the detector runs.")]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="RUN", help="The folder for the results.")]
OnePosition = Annotated[str | None, typer.Option(metavar="NAME", help="Only this position.")]
Axes = Annotated[str | None, typer.Option(help="The order of the axes, such as tcyx.")]
Channel = Annotated[str | None, typer.Option(help="The channel to track: its name, or its number from 0.")]
Planes = Annotated[str | None, typer.Option("--z", metavar="N|max|mean", help="Of z stacks: a plane, or a projection.")]
Measured = Annotated[
    list[str] | None, typer.Option(metavar="CHANNEL", help="Measure this beside the tracked one.  [default: all]")
]
Model = Annotated[Path | None, typer.Option(help="An ONNX model.  [default: fluorescent nuclei]")]
Diameter = Annotated[
    str | None, typer.Option(metavar="PX", help="Width of a typical cell, as 22 or 14um.  [default: estimated]")
]
SettingsFile = Annotated[Path | None, typer.Option(metavar="FILE.toml", help="Further settings.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Any setting, as max_gap_min=20.")
]


@app.command()
def demo(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="RUN", help="A new folder.  [default: demo-run]")
    ] = None,
    frames: Annotated[int, typer.Option(min=1, help="How long the movie is.")] = 120,
    seed: Annotated[int, typer.Option(min=0, help="Another number gives other cells.")] = 0,
    device: Device = "auto",
) -> None:
    """Track a simulated microscope live, and score the result."""
    from streamtrack.cli.demo import run_demo

    raise typer.Exit(run_demo(output, frames, seed, device))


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
    channel: Channel = None,
    z: Planes = None,
    measure: Measured = None,
    model: Model = None,
    device: Device = "auto",
    diameter: Diameter = None,
    pixel_size: Annotated[float | None, typer.Option(metavar="UM", help="[default: from the metadata]")] = None,
    z_step: Annotated[float | None, typer.Option(metavar="UM", help="[default: from the metadata]")] = None,
    interval: Annotated[float | None, typer.Option(metavar="MINUTES", help="[default: from the metadata]")] = None,
    method: Annotated[str | None, typer.Option(metavar=METHODS, help="How to link.  [default: learned]")] = None,
    settings: SettingsFile = None,
    assignments: Assignments = None,
) -> None:
    """Track a movie, finished or growing. The same command again resumes."""
    from streamtrack.cli.flags import settings_from
    from streamtrack.cli.watching import run_watched
    from streamtrack.pipeline.job import Job
    from streamtrack.pipeline.session import Session

    units = {"pixel_size_um": pixel_size, "z_step_um": z_step, "interval_min": interval}
    job = Job.of(
        source,
        output,
        labels=labels,
        detections=detections,
        settings=settings_from(settings, assignments, diameter, method=method, **units),
        model=model,
        device=device,
        axes=axes,
        channel=channel,
        z=z,
        measure=measure,
        positions=position,
        follow=follow,
        frames=frames,
        idle_timeout_s=idle_timeout,
    )
    with Session(job) as session:
        raise typer.Exit(run_watched(session, job))


@app.command()
def acquire(
    sequence: Annotated[Path, typer.Argument(metavar="SEQUENCE", help="A useq sequence, in YAML or JSON.")],
    config: Annotated[Path, typer.Option(metavar="FILE.cfg", help="Micro-Manager's hardware configuration.")],
    output: Output,
    save: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Where the images go.  [default: RUN.ome.zarr]")
    ] = None,
    channel: Channel = None,
    z: Planes = None,
    model: Model = None,
    device: Device = "auto",
    diameter: Diameter = None,
    settings: SettingsFile = None,
    assignments: Assignments = None,
) -> None:
    """Run an acquisition in Micro-Manager, save its images, and track it live."""
    require_extra("microscope", "pymmcore_plus", "yaml")
    from streamtrack.cli.acquiring import run_acquire
    from streamtrack.cli.flags import settings_from

    chosen = settings_from(settings, assignments, diameter)
    options = {"channel": channel, "z": z, "model": model, "device": device, "settings": chosen}
    raise typer.Exit(run_acquire(sequence, config, output, save, options))


@app.command()
def inspect(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="Anything that track takes.")],
    axes: Axes = None,
    channel: Channel = None,
    z: Planes = None,
) -> None:
    """Show what is understood of a source, and what tracking it would need."""
    from streamtrack.cli.inspecting import run_inspect

    run_inspect(source, axes, channel, z)


@app.command()
def status(
    run: RunFolder,
    watch: Annotated[bool, typer.Option("--watch", help="Keep it up to date until the run ends.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show how a run is going, from another terminal."""
    from streamtrack.cli.status import run_status

    run_status(run, watch, as_json)


@app.command()
def export(
    run: RunFolder,
    format_name: Annotated[str, typer.Option("--format", metavar="FORMAT", help=f"One of: {FORMATS}.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PATH", help="A new file or folder.")],
    margin: Margin = 0,
    position: OnePosition = None,
) -> None:
    """Write a run's tracks in another format."""
    from streamtrack.cli.reading import reading
    from streamtrack.cli.wording import count
    from streamtrack.runs.export import export as write
    from streamtrack.runs.reader import open_run

    opened = open_run(run, position)
    facts = [own.facts() for own in opened.positions().values()]
    with reading(opened, f"Writing {output.name}"):
        write(opened, format_name, output, margin)
    print(f"Wrote {output}.")
    if pending := max((own["newest"] - own["frontier"] for own in facts), default=0):
        print(f"The run is not finished, so its last {count(pending, 'frame')} may still change.")


@app.command()
def report(
    run: RunFolder,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="A new file.")],
    position: OnePosition = None,
    colour: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The measurement that colours the trees, such as mean_GFP.")
    ] = None,
) -> None:
    """Write a report of a run: one HTML file that works offline."""
    from streamtrack.cli.reading import reading
    from streamtrack.report.page import write_report
    from streamtrack.runs.reader import open_run

    with reading(opened := open_run(run, position), f"Drawing {output.name}", counted=False):
        write_report(opened, output, colour)
    print(f"Wrote {output}.")


@app.command()
def evaluate(
    run: RunFolder,
    truth: Truth,
    margin: Margin = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as one flat JSON object.")] = False,
    errors: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="List the errors here instead.")] = None,
    position: OnePosition = None,
) -> None:
    """Score a run against annotations, and list its errors."""
    from streamtrack.cli.scoring import run_evaluate

    run_evaluate(run, position, truth, margin, as_json, errors)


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
    data: Annotated[list[Path], typer.Argument(metavar="DATA...", help="Folders of annotated images.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL.onnx", help="A new model file.")],
    minutes: Annotated[float, typer.Option(min=0.01, max=1e5, metavar="M", help="How long it may take.")] = 10,
    model: Annotated[Path | None, typer.Option(help="The model to start from.  [default: the bundled one]")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start from random weights instead.")] = False,
    modality: Annotated[
        str, typer.Option(metavar="auto|fluorescence|phase|dic", help="The kind of microscopy.")
    ] = "auto",
    diameter: Annotated[
        float | None, typer.Option(min=4, max=2000, metavar="PX", help="Width of a typical cell.  [default: measured]")
    ] = None,
    device: Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Where to train.")] = "auto",
) -> None:
    """Train a model on your own cells. The same command again resumes."""
    require_extra("train", "torch", "onnx", "onnxscript")
    from streamtrack.cli.watching import say
    from streamtrack.training.train import Plan
    from streamtrack.training.train import train as run

    run(Plan(tuple(data), output, minutes, model, fresh, modality, diameter, device), say)


def main() -> None:
    # Its matrices are tiny, and idle BLAS threads would spin on cores that the camera's software needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # what it fails to decode is reported as missing
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a log in a legacy code page
    try:
        app(prog_name="streamtrack")
    except (StreamtrackError, OSError) as error:
        from streamtrack.cli.wording import printable

        remedy = "" if isinstance(error, StreamtrackError) else ". Check the path, its permissions and the disk."
        sys.exit(f"Error: {printable(str(error))}{remedy}")
