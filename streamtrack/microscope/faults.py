"""What goes wrong at the microscope. pymmcore-plus only logs a failed snap, stage move, channel change or autofocus."""

import contextlib
import logging
import math
from collections.abc import Iterable, Iterator
from typing import Any


def is_fault(record: logging.LogRecord) -> bool:
    """Whether a log record tells of a device that failed. A try that is about to be repeated does not count."""
    return record.levelno == logging.WARNING and record.module != "_util"


def channel_failed(records: Iterable[logging.LogRecord]) -> bool:
    """Whether one of the records says that the channel could not be set."""
    return any(record.funcName == "_set_event_channel" for record in records)


def stage_error_um(core: Any, event: Any) -> float:
    """How far the stage is from where an event wants it. It is 0 if that cannot be told."""
    if event.x_pos is None or event.y_pos is None:
        return 0.0
    try:
        return math.dist(core.getXYPosition(), (event.x_pos, event.y_pos))
    except Exception:  # a device's errors are of any kind
        return 0.0


def shows_other_cells(core: Any, event: Any) -> bool:
    """Whether the stage is more than half a field of view from where an event wants it."""
    side_um = min(core.getImageWidth(), core.getImageHeight()) * (core.getPixelSizeUm() or 1.0)
    return bool(stage_error_um(core, event) > side_um / 2)


def single_events(event: Any) -> list[Any]:
    """The events that a hardware burst is made of. Any other event stands for itself."""
    return list(getattr(event, "events", [event]))


def with_empty_slots(core: Any, payloads: Iterable[Any]) -> Iterator[Any]:
    """Yield the images of one snap, and then None for each camera that gave none.

    None makes the writer leave an empty slot. Without it, every later image would be saved one slot early.
    """
    image_count = 0
    for payload in payloads:
        image_count += 1
        yield payload
    for _ in range(core.getNumberOfCameraChannels() - image_count):
        yield None


@contextlib.contextmanager
def keeping_slots(core: Any) -> Iterator[None]:
    """Inside the block, a failed snap of the core's present engine leaves an empty slot in the saved images."""
    engine = core.mda.engine
    snap = getattr(engine, "exec_single_event", None)
    if snap is None:  # an engine that is not built on pymmcore-plus's
        yield
        return
    # An engine cannot be replaced while it runs, and may be of the user's own class.
    engine.exec_single_event = lambda event: with_empty_slots(core, snap(event))
    try:
        yield
    finally:
        engine.exec_single_event = snap
