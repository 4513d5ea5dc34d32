"""Checks a plan against a microscope, runs it, and saves its images."""

import contextlib
import logging
from pathlib import Path
from typing import Any

import pymmcore_plus

from streamtrack.errors import StreamtrackError
from streamtrack.microscope.engine import FaultTolerantEngine
from streamtrack.microscope.log_listener import LOG, LogListener
from streamtrack.microscope.saving import ColourWriter, is_colour, position_names, store_layout, with_portable_names


def load_microscope(config: Path) -> Any:
    """Make a pymmcore-plus core with the devices of a Micro-Manager configuration file."""
    if not config.is_file():
        raise StreamtrackError(f"There is no file {config}. Give the configuration that Micro-Manager saved.")
    pymmcore_plus.configure_logging(log_to_stderr=False)  # it would write across the view
    LOG.addHandler(logging.NullHandler())
    core = pymmcore_plus.CMMCorePlus()
    try:
        core.loadSystemConfiguration(config.resolve())
    except (OSError, RuntimeError, ValueError) as error:
        raise StreamtrackError(f"Micro-Manager cannot load {config}: {error} Check it with: mmcore list") from error
    if not core.getCameraDevice():
        raise StreamtrackError(f"{config} sets up no camera. Add one in Micro-Manager's hardware wizard.")
    return core


class Acquisition:
    """One run of a plan. Creating it raises if the microscope cannot follow the plan, or it cannot be saved."""

    def __init__(self, core: Any, sequence: Any, save: Path) -> None:
        self._core = core
        self._save = save
        self._sequence = with_portable_names(sequence)
        _check_channels(sequence, core)
        _check_devices(sequence, core)
        store_layout(self._sequence, core)  # it raises if the images cannot be saved
        self._engine = FaultTolerantEngine(core, position_names(sequence))
        self._images_taken = 0
        self.errors: list[str] = []
        """What ended the acquisition early, or kept its images from being saved."""

    @property
    def images_failed(self) -> int:
        """How many images could not be taken, and left an empty slot."""
        return self._engine.images_failed

    def run(self) -> None:
        """Take and save the images. It does not raise, but adds to `errors`."""
        self._core.mda.set_engine(self._engine)
        self._core.mda.events.frameReady.connect(self._count_image)
        # pymmcore-plus only logs that it could not close the store or tear down.
        with LogListener(self._cancel_on_error, logging.ERROR):
            try:
                if is_colour(self._core):
                    self._run_in_colour()
                else:
                    self._core.mda.run(self._sequence, output=self._save)
            except Exception as error:  # a device's errors are of any kind
                self.errors.append(str(error))
        if self.images_failed and not self._images_taken:
            self.errors.append("not one image could be taken")

    def _run_in_colour(self) -> None:
        with contextlib.closing(ColourWriter(self._save, self._sequence, self._core)) as writer:
            self._core.mda.events.frameReady.connect(writer.write)
            self._core.mda.run(self._sequence)

    def _count_image(self) -> None:
        self._images_taken += 1

    def _cancel_on_error(self, record: logging.LogRecord) -> None:
        self.errors.append(record.getMessage())
        self._core.mda.cancel()


def _check_channels(sequence: Any, core: Any) -> None:
    """Raise if the plan names a channel that the microscope does not have."""
    for channel in sequence.channels:
        available: tuple[str, ...] = ()
        with contextlib.suppress(RuntimeError):
            available = core.getAvailableConfigs(channel.group)
        if channel.config not in available:
            raise StreamtrackError(
                f"The microscope has no channel {channel.config!r} in its group {channel.group!r}. "
                f"It has: {', '.join(available) or 'none'}."
            )


def _check_devices(sequence: Any, core: Any) -> None:
    """Raise if the plan needs a device that is missing. pymmcore-plus would take all the images at one place."""
    places = {(position.x, position.y) for position in sequence.stage_positions}
    needs = (
        ("XY stage", len(places) > 1 or sequence.grid_plan, core.getXYStageDevice()),
        ("focus drive", sequence.z_plan, core.getFocusDevice()),
        ("autofocus", sequence.autofocus_plan, core.getAutoFocusDevice()),
    )
    for name, is_needed, device in needs:
        if is_needed and not device:
            raise StreamtrackError(
                f"The microscope has no {name}, which the plan needs. Add one in Micro-Manager's hardware wizard."
            )
