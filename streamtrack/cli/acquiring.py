"""Runs a Micro-Manager acquisition in front of the user. Whatever becomes of the tracking, the images are saved."""

import threading
from pathlib import Path
from typing import Any

from streamtrack.cli.watching import INTERRUPTED, kept, on_signals, say, shown, sum_up
from streamtrack.cli.wording import count
from streamtrack.errors import StreamtrackError, require_new
from streamtrack.microscope.acquisition import Acquisition, load_microscope
from streamtrack.microscope.attachment import attach
from streamtrack.microscope.layout import tracked_channel
from streamtrack.microscope.plans import read_plan
from streamtrack.pipeline.job import Job
from streamtrack.units import Calibration


def run_acquire(sequence_file: Path, config: Path, run: Path, save: Path | None, options: dict[str, Any]) -> int:
    """Acquire, save and track, and return the exit code. All that can be checked is, before the first image."""
    save = save or run.resolve().with_name(f"{run.resolve().name}.ome.zarr")
    if not save.name.lower().endswith((".zarr", ".tif", ".tiff")):
        raise StreamtrackError(f"--save cannot be {save}. Give a name that ends in .ome.zarr or .ome.tiff.")
    require_new(save)
    sequence = read_plan(sequence_file)
    job = Job.of(None, run, **options)
    tracked_channel(sequence, job.choice)
    core = load_microscope(config)
    interval = getattr(sequence.time_plan, "interval", None)
    job.settings.calibrated(Calibration(core.getPixelSizeUm(), None, interval and interval.total_seconds())).in_pixels()
    acquisition = Acquisition(core, sequence, save)

    live = attach(core, run, **options)
    progress = live.session.progress
    thread = threading.Thread(target=acquisition.run, name="acquisition")
    say(f"Saving the images to {save}. Ctrl-C ends the acquisition.")
    with kept(progress, job), on_signals(core.mda.cancel), shown(progress, f"{sequence_file.name} → {run}"):
        thread.start()
        while thread.is_alive():
            thread.join(0.2)  # a wait without a timeout is deaf to Ctrl-C on Windows
        live.close()
    code = sum_up(progress, job, resumable=False)
    if acquisition.images_failed:
        say(f"{count(acquisition.images_failed, 'image')} could not be taken, and left an empty slot in {save}.")
    if acquisition.errors:
        cause = acquisition.errors[0].rstrip(".")
        raise StreamtrackError(f"The acquisition failed: {cause}. {save} and {run} hold what was taken.")
    return INTERRUPTED if core.mda.status.finish_reason == "canceled" else code
