"""Runs a Micro-Manager acquisition in front of the user. Whatever becomes of the tracking, the images are saved."""

import contextlib
import itertools
import logging
import re
import reprlib
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ome_writers
import pymmcore_plus
import useq
import yaml
from pydantic import ValidationError

from streamtrack.cli.watching import kept, on_signals, say, shown, sum_up
from streamtrack.errors import StreamtrackError, require_new
from streamtrack.microscope.attachment import attach, tracked_channel
from streamtrack.pipeline.job import Job
from streamtrack.units import Calibration

MAX_TIME_POINTS = 10**6


def run_acquire(sequence_file: Path, config: Path, run: Path, save: Path | None, options: dict[str, Any]) -> int:
    """Returns the exit code. All that can be checked is checked before the first image is taken."""
    save = save or run.resolve().with_name(f"{run.resolve().name}.ome.zarr")
    if not save.name.lower().endswith((".zarr", ".tif", ".tiff")):
        raise StreamtrackError(f"--save cannot be {save}. Give a name that ends in .ome.zarr or .ome.tiff.")
    save.parent.mkdir(parents=True, exist_ok=True)
    require_new(save)
    sequence, job = _read_sequence(sequence_file), Job.of(None, run, **options)
    tracked_channel(sequence, job.choice)
    core = _load(config)
    interval = getattr(sequence.time_plan, "interval", None)
    job.settings.calibrated(Calibration(core.getPixelSizeUm(), None, interval and interval.total_seconds())).in_pixels()
    _check_channels(sequence, core)
    _check_saving(sequence, core)

    live, failures = attach(core, run, **options), list[Exception]()

    def acquire() -> None:
        try:
            core.mda.run(sequence, output=save)
        except Exception as error:  # a device's errors are of any kind
            failures.append(error)
        finally:
            live.feed.close()

    thread, progress = threading.Thread(target=acquire, name="acquisition"), live.session.progress
    say(f"Saving the images to {save}. Ctrl-C ends the acquisition.")
    with kept(progress, job), on_signals(core.mda.cancel), shown(progress, f"{sequence_file.name} → {run}"):
        thread.start()
        while thread.is_alive():
            thread.join(0.2)
        live.wait()
    code = sum_up(progress, job, resumable=False)
    if failures:
        raise StreamtrackError(f"The acquisition failed: {failures[0]}. {save} and {run} hold what was taken.")
    return 130 if core.mda.status.finish_reason == "canceled" else code


def _read_sequence(file: Path) -> Any:
    try:
        with file.open(encoding="utf-8-sig") as opened:  # given text, PyYAML would draw the place over several lines
            stated = yaml.safe_load(opened)
        if not isinstance(stated, dict):
            raise ValueError("it has no field, such as time_plan")
        sequence = useq.MDASequence(**stated)
        _check_names(stated, sequence)
        length = sum(1 for _ in itertools.islice(sequence.time_plan or (), MAX_TIME_POINTS + 1))  # `sizes` lists all
    except ValidationError as error:
        raise StreamtrackError(f"{file} is not a useq sequence: {_cause(error)}. Correct it.") from error
    except ZeroDivisionError as error:
        raise StreamtrackError(f"{file} has a duration with an interval of 0. Give loops instead.") from error
    except (yaml.YAMLError, TypeError, ValueError) as error:
        reason = " ".join(str(error).split())[:400]
        raise StreamtrackError(f"{file} is not a useq sequence: {reason}. Correct it.") from error
    if length > MAX_TIME_POINTS:
        raise StreamtrackError(f"{file} takes over {MAX_TIME_POINTS:,} time points. Check its loops and duration.")
    if length < 2:
        raise StreamtrackError(
            f"{file} takes a single time point. Give it a time_plan, such as {{interval: 300, loops: 576}}."
        )
    return sequence


def _cause(error: ValidationError) -> str:
    """useq tries each kind of plan, so most of its complaints are of fields that were never meant."""
    problems = error.errors()
    if wrong := next((one for one in problems if one["type"] not in ("missing", "model_type")), None):
        place = ".".join(part for part in map(str, wrong["loc"]) if re.fullmatch(r"[a-z_]+", part))
        return f"{place or 'it'} cannot be {reprlib.repr(wrong['input'])}. {wrong['msg']}"
    names = sorted({str(one["loc"][-1]) for one in problems if one["type"] == "missing"})
    return f"{problems[0]['loc'][0]} is incomplete" + f", and needs some of {', '.join(names)}" * bool(names)


def _check_names(stated: Any, parsed: Any) -> None:
    """useq passes over names that it does not know, so a mistyped one would change the experiment in silence."""
    if isinstance(stated, dict) and (fields := getattr(type(parsed), "model_fields", None)):
        known = {*fields, *(field.alias for field in fields.values())}
        if unknown := set(stated) - known:
            raise ValueError(f"it has no field {min(unknown)!r}, only {', '.join(fields)}")
        for name in stated.keys() & fields.keys():
            _check_names(stated[name], getattr(parsed, name))
    elif isinstance(stated, list) and isinstance(parsed, Iterable):
        for pair in zip(stated, getattr(parsed, "phases", parsed), strict=False):
            _check_names(*pair)


def _check_saving(sequence: Any, core: Any) -> None:
    """pymmcore-plus would save such a plan as one heap of images, with nothing to say which is which."""
    try:
        ome_writers.useq_to_acquisition_settings(sequence, core.getImageWidth(), core.getImageHeight())
    except NotImplementedError as error:
        raise StreamtrackError(
            f"This plan cannot be saved with its axes: {error} Give every position and channel the same time points "
            "and planes, or save it from your own script and use streamtrack.attach."
        ) from error


def _load(config: Path) -> Any:
    if not config.is_file():
        raise StreamtrackError(f"There is no file {config}. Give the configuration that Micro-Manager saved.")
    pymmcore_plus.configure_logging(log_to_stderr=False)  # it would write across the view
    logging.getLogger("pymmcore-plus").addHandler(logging.NullHandler())
    core = pymmcore_plus.CMMCorePlus()
    try:
        core.loadSystemConfiguration(config.resolve())
    except (OSError, RuntimeError, ValueError) as error:
        raise StreamtrackError(f"Micro-Manager cannot load {config}: {error} Check it with: mmcore list") from error
    if not core.getCameraDevice():
        raise StreamtrackError(f"{config} sets up no camera. Add one in Micro-Manager's hardware wizard.")
    return core


def _check_channels(sequence: Any, core: Any) -> None:
    """pymmcore-plus only logs a channel that it cannot set, and takes the image with whatever light is on."""
    for channel in sequence.channels:
        known: tuple[str, ...] = ()
        with contextlib.suppress(RuntimeError):
            known = core.getAvailableConfigs(channel.group)
        if channel.config not in known:
            raise StreamtrackError(
                f"The microscope has no channel {channel.config!r} in its group {channel.group!r}. "
                f"It has: {', '.join(known) or 'none'}."
            )
