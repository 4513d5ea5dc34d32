"""The engine that `streamtrack acquire` runs. A failing device costs the images it touches, and no others."""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from typing import Any

from pymmcore_plus.mda import MDAEngine, SkipEvent
from useq import AcquireImage

from streamtrack.microscope.faults import (
    channel_failed,
    shows_other_cells,
    single_events,
    stage_error_um,
    with_empty_slots,
)
from streamtrack.microscope.log_listener import LOG, LogListener

STAGE_TOLERANCE_UM = 20.0


class FaultTolerantEngine(MDAEngine):  # type: ignore[misc]
    """An engine that leaves an empty slot for an image that fails, or that would show the wrong place or channel.

    It logs each fault as pymmcore-plus does. `position_names` replace those of the sequence in its events.
    """

    def __init__(self, core: Any, position_names: dict[int, str]) -> None:
        super().__init__(core)
        self._position_names = position_names
        self.images_failed = 0

    def event_iterator(self, events: Iterable[Any]) -> Iterator[Any]:
        """Yield the events to run, with the names that the user gave their positions."""
        yield from super().event_iterator(map(self._with_position_name, events))

    def setup_event(self, event: Any) -> None:
        """Move the devices for an event, and skip the event if that fails."""
        if not self._try_setup(event):
            image_count = len(single_events(event)) if isinstance(event.action, AcquireImage) else 0
            self.images_failed += image_count
            raise SkipEvent(num_frames=image_count)
        # The image is still saved, since it may be the stage's report that is wrong.
        if not getattr(event, "x_sequence", None):
            error_um = stage_error_um(self.mmcore, event)
            if error_um > STAGE_TOLERANCE_UM:
                LOG.warning("The stage is %.0f µm from where it should be.", error_um)

    def exec_single_event(self, event: Any) -> Iterator[Any]:
        """Take the image of an event and yield it, or yield None for an empty slot."""
        payloads = []
        try:
            payloads = list(super().exec_single_event(event))
        except Exception as error:  # a device's errors are of any kind
            LOG.warning("Failed to read the image. %s", error)
        if not payloads:
            self.images_failed += 1
            self._close_shutter(event)
        yield from with_empty_slots(self.mmcore, payloads)

    def _with_position_name(self, event: Any) -> Any:
        name = self._position_names.get(event.index.get("p"))
        return event.model_copy(update={"pos_name": name}) if name else event

    def _try_setup(self, event: Any) -> bool:
        """Move the devices for an event, and return whether its image would be the right one."""
        records: list[logging.LogRecord] = []
        try:
            with LogListener(records.append):
                super().setup_event(event)
        except Exception as error:  # such as a focus drive that fails, or a device that stays busy
            LOG.warning("Failed to set up the image. %s", error)
            return False
        if channel_failed(records):
            # The devices may be halfway between two channels, so the next event must set its own in any case.
            self.mmcore._last_config = ("", "")
            return False
        stage_failed = bool(records) and shows_other_cells(self.mmcore, event)
        return not stage_failed

    def _close_shutter(self, event: Any) -> None:
        """Close the shutter after a failed snap. pymmcore-plus would leave the light on until the next image."""
        if self._autoshutter_was_set and not event.keep_shutter_open:
            with contextlib.suppress(Exception):
                self.mmcore.setShutterOpen(False)
