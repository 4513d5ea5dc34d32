"""`streamtrack acquire`: runs a Micro-Manager acquisition and tracks it. Its images are saved even if that fails."""

import threading
from pathlib import Path
from typing import Any

from streamtrack.cli.interrupts import INTERRUPTED, stop_on_interrupt
from streamtrack.cli.phrases import count
from streamtrack.cli.progress.display import showing_progress
from streamtrack.cli.progress.summary import noting_stored_frames, print_summary
from streamtrack.cli.terminal import print_line
from streamtrack.errors import StreamtrackError, require_new
from streamtrack.microscope.acquisition import Acquisition, load_microscope
from streamtrack.microscope.attachment import attach
from streamtrack.microscope.channels import tracked_channel
from streamtrack.microscope.plans import read_plan
from streamtrack.pipeline.job import Job
from streamtrack.settings import Settings
from streamtrack.units import Calibration


def run_acquire(sequence_file: Path, config: Path, run: Path, save: Path | None, options: dict[str, Any]) -> int:
    """Acquire, save and track, and return the exit code. `options` are those of `attach`.

    Everything that can be checked is checked before the first image is taken.
    """
    save = _checked_save_path(save, run)
    sequence = read_plan(sequence_file)
    job = Job.of(None, run, **options)
    tracked_channel(sequence, job.choice)  # it raises if the options do not fit the plan
    core = load_microscope(config)
    _check_units(job.settings, sequence, core)
    acquisition = Acquisition(core, sequence, save)

    live = attach(core, run, **options)
    session = live.session
    title = f"{sequence_file.name} → {run}"
    print_line(f"Saving the images to {save}. Ctrl-C ends the acquisition.")
    with noting_stored_frames(session, job), stop_on_interrupt(core.mda.cancel), showing_progress(session, title):
        _run_in_thread(acquisition)
        live.close()
    progress = session.progress
    print_summary(progress, job, resumable=False)

    if acquisition.images_failed:
        failed = count(acquisition.images_failed, "image")
        print_line(f"{failed} could not be taken, and left an empty slot in {save}.")
    if acquisition.errors:
        cause = acquisition.errors[0].rstrip(".")
        raise StreamtrackError(f"The acquisition failed: {cause}. {save} and {run} hold what was taken.")
    was_cancelled = core.mda.status.finish_reason == "canceled"
    return INTERRUPTED if was_cancelled or not progress.finished else 0


def _checked_save_path(save: Path | None, run: Path) -> Path:
    """Where the images go, which by default is beside the run. Raises if they cannot be saved there."""
    if save is None:
        run = run.resolve()
        save = run.with_name(f"{run.name}.ome.zarr")
    if not save.name.lower().endswith((".zarr", ".tif", ".tiff")):
        raise StreamtrackError(f"--save cannot be {save}. Give a name that ends in .ome.zarr or .ome.tiff.")
    require_new(save)
    return save


def _check_units(settings: Settings, sequence: Any, core: Any) -> None:
    """Raise if a setting is in micrometres or minutes, and the microscope and the plan give no way to convert it."""
    interval = getattr(sequence.time_plan, "interval", None)
    interval_s = interval.total_seconds() if interval else None
    settings.calibrated(Calibration(core.getPixelSizeUm(), None, interval_s)).in_pixels()


def _run_in_thread(acquisition: Acquisition) -> None:
    """Run the acquisition to its end, with the main thread left free to handle Ctrl-C."""
    thread = threading.Thread(target=acquisition.run, name="acquisition")
    thread.start()
    while thread.is_alive():
        thread.join(0.2)  # on Windows, Ctrl-C does not interrupt a wait without a timeout
