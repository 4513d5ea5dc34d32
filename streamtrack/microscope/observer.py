"""Follows one pymmcore-plus acquisition: its images, those that failed, and its end."""

import contextlib
import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from streamtrack.microscope.faults import channel_failed, is_fault, keeping_slots, shows_other_cells, single_events
from streamtrack.microscope.log_listener import LogListener

POLL_S = 0.1


@dataclass(frozen=True, eq=False)
class Exposure:
    """One image that the acquisition took, or should have taken."""

    event: Any
    """The `useq.MDAEvent` that asked for the image."""
    meta: dict[str, Any]
    """The metadata that pymmcore-plus gives with the image."""
    image: Any
    """None if it was not taken, or shows the wrong place or channel."""
    faults: tuple[str, ...] = ()


class Receiver(Protocol):
    """What an `Observer` reports to. It is called by one thread at a time, and must neither raise nor wait."""

    def on_exposure(self, exposure: Exposure) -> None:
        """Take an image, or the news that one failed."""

    def on_poll(self, event_under_way: Any) -> None:
        """Do what depends on time passing. It gets the event whose image is being taken, or else None."""

    def on_end(self) -> None:
        """Finish, since no more images will come."""


@dataclass
class _EventUnderWay:
    """The event that the microscope is working on, and what has come of it so far."""

    events: list[Any]
    """One for each image that it should give, since a hardware burst has many. An autofocus has none."""
    images_received: int = 0
    fault_records: list[logging.LogRecord] = field(default_factory=list)


class Observer:
    """Reports the acquisition that a core is running, or else its next one, to a `Receiver`."""

    def __init__(self, core: Any, receiver: Receiver) -> None:
        self._core = core
        self._receiver = receiver
        self._lock = threading.RLock()
        self._ended = threading.Event()
        self._connections = contextlib.ExitStack()
        self._current = _EventUnderWay([])
        self._autofocus_faults: tuple[str, ...] = ()
        self._has_begun = core.mda.is_running()
        self._previous_is_ending = core.mda.status.phase == "finishing"
        """Whether the next end that is signalled may be that of the acquisition before this one."""
        self.thread: threading.Thread | None = None
        """The thread that runs the acquisition, once it is known."""

    def start(self) -> None:
        """Connect to the core."""
        signals = self._core.mda.events
        with self._lock:
            self._connect(signals.sequenceStarted, self._sequence_started)
            self._connect(signals.eventStarted, self._event_started)
            self._connect(signals.frameReady, self._frame_ready)
            self._connect(signals.sequenceFinished, self._sequence_finished)
            self._connections.enter_context(LogListener(self._logged))
        threading.Thread(target=self._poll, name="streamtrack observer", daemon=True).start()

    def end(self) -> None:
        """Report what is outstanding and then the end, and disconnect. A second call does nothing."""
        with self._lock:
            if self._ended.is_set():
                return
            self._ended.set()
            self._report_missing_images()
            self._receiver.on_end()
        self._connections.close()

    def _connect(self, signal: Any, slot: Callable[..., None]) -> None:
        """Have a signal call `slot` on the acquisition's thread, until the observer ends."""
        from pymmcore_plus.mda.events import MDASignaler

        def guarded(*arguments: Any) -> None:
            try:
                slot(*arguments)
            except Exception:  # it would end the acquisition
                logging.getLogger("streamtrack").exception("Part of the acquisition could not be followed.")

        if isinstance(self._core.mda.events, MDASignaler):
            signal.connect(guarded)
        else:
            from qtpy.QtCore import Qt

            # Qt would queue the signal for the main thread, which may be waiting for this very acquisition.
            signal.connect(guarded, Qt.ConnectionType.DirectConnection)
        self._connections.callback(signal.disconnect, guarded)

    def _sequence_started(self, *_: Any) -> None:
        if self.thread is not None:  # this is a later acquisition, and ours never said that it had finished
            self.end()
        self._has_begun = True

    def _event_started(self, event: Any) -> None:
        with self._lock:
            if self._ended.is_set():
                return
            if self.thread is None:
                self.thread = threading.current_thread()
                self._connections.enter_context(keeping_slots(self._core))
            self._has_begun = True
            self._report_missing_images()
            takes_images = event.action.type == "acquire_image"
            self._current = _EventUnderWay(single_events(event) if takes_images else [])

    def _logged(self, record: logging.LogRecord) -> None:
        if threading.current_thread() is self.thread and is_fault(record) and self._core.mda.is_running():
            self._current.fault_records.append(record)

    def _frame_ready(self, image: Any, event: Any, meta: Any) -> None:
        with self._lock:
            if self._ended.is_set():
                return
            records = self._current.fault_records
            if records and (channel_failed(records) or shows_other_cells(self._core, event)):
                image = None
            self._current.images_received += 1
            self._receiver.on_exposure(Exposure(event, meta, image, self._take_faults()))

    def _take_faults(self) -> tuple[str, ...]:
        """The faults of the event under way. Those of an autofocus go with the first image after it."""
        faults = (*self._autofocus_faults, *(record.getMessage() for record in self._current.fault_records))
        self._autofocus_faults = ()
        return faults

    def _report_missing_images(self) -> None:
        """Close the event under way. If images are missing with no fault, they were skipped or cancelled."""
        current = self._current
        if current.fault_records and not current.events:
            self._autofocus_faults = self._take_faults()
        elif current.fault_records:
            self._report_failed_images(current)
        self._current = _EventUnderWay([])

    def _report_failed_images(self, current: _EventUnderWay) -> None:
        """Report each image that an event should still have given, for every camera."""
        camera_count = self._core.getNumberOfCameraChannels()
        for slot in range(current.images_received, len(current.events) * camera_count):
            event_number, camera = divmod(slot, camera_count)
            event = current.events[event_number]
            if camera_count > 1:
                event = event.model_copy(update={"index": {**event.index, "cam": camera}})
            meta = {"camera_device": self._core.getPhysicalCameraDevice(camera)}
            self._receiver.on_exposure(Exposure(event, meta, None, self._take_faults()))

    def _sequence_finished(self, *_: Any) -> None:
        if self._has_begun or not self._previous_is_ending:
            self.end()
        self._previous_is_ending = False

    def _poll(self) -> None:
        """Notice what no signal tells: that an event is over, and that an acquisition's teardown has raised."""
        while not self._ended.wait(POLL_S):
            with self._lock:
                if self._ended.is_set():
                    return
                phase = self._core.mda.status.phase
                if phase != "acquiring":
                    self._report_missing_images()
                events = self._current.events
                self._receiver.on_poll(events[0] if events else None)
                is_ours = self._has_begun or not self._previous_is_ending
            thread_is_gone = self.thread is not None and not self.thread.is_alive()
            if (phase == "finishing" and is_ours) or thread_is_gone:
                self.end()
