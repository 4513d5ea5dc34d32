"""Gives each row of a table of detections its frame number and its time."""

from collections.abc import Generator

import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.errors import option
from streamtrack.sources.protocol import Notice
from streamtrack.sources.tables.columns import Table
from streamtrack.sources.tables.groups import rows_by_group
from streamtrack.sources.tables.own_times import times_of_frames


def frames_and_times(
    table: Table, centre_px: Floats, position: Ints, interval_s: float | None
) -> Generator[Notice, None, tuple[Ints, Floats]]:
    """Return each row's frame from 0, and its time in seconds or NaN. `interval_s` is the one that the user gave."""
    times_s = table.numbers("time_s", required=False) if "time_s" in table else np.full(len(position), np.nan)
    stated = table.moments()
    if "frame" not in table:
        times_s = times_of_frames(stated, centre_px, position, str(table.sheet.file))
        return _in_order(times_s, position), times_s
    steps = _steps(stated, position)
    if _are_times(table.frame_word, stated, steps):
        stated = times_of_frames(stated, centre_px, position, str(table.sheet.file))
        steps = _steps(stated, position)
        if "time_s" not in table and interval_s and len(steps):
            times_s = stated * (interval_s / np.median(steps))
        elif "time_s" not in table:
            yield Notice(
                f"The column {table.frame_word} holds times without a unit, so it only sets the order of the frames. "
                f"Name it time_s or time_min, or give {option('--interval')}."
            )
        return _in_order(stated, position), times_s

    if interval_s is None and (unused := table.unused_times()):
        column, example = unused
        yield Notice(
            f"Times such as {example!r} in the column {column} are not used, since their unit or their day and month "
            f"are unclear. Write them like 2024-03-01 09:55, name the column time_s or time_min, or give "
            f"{option('--interval')}."
        )
    frame = table.frames()
    if table.frame_word == "imagenumber" and position.any():  # CellProfiler counts on from one position to the next
        first = np.full(position.max() + 1, frame.max())
        np.minimum.at(first, position, frame)
        frame = frame - first[position]
    step = _common_step(steps) if len(steps) > 1 else 1
    if step > 1:
        second = np.unique(frame)[1]
        yield Notice(f"The table's frames go in steps of {step}, so its frame {second} is frame {second // step} here.")
        frame = frame // step
    return frame, times_s


def _steps(moments: Floats, position: Ints) -> Floats:
    """Return the steps from each frame or time of a position to its next."""
    order = np.lexsort((moments, position))
    steps = np.diff(moments[order])
    return np.asarray(steps[(steps > 0) & (np.diff(position[order]) == 0)])


def _are_times(word: str, stated: Floats, steps: Floats) -> bool:
    """Whether a column without a unit holds times. One that is called t or time point may also count in fives."""
    if word not in ("time", "timestamp", "t", "timepoint", "time_point"):
        return False
    if (stated % 1 != 0).any() or (stated < 0).any():
        return True
    if not len(steps):
        return False
    if word in ("time", "timestamp"):
        has_mostly_gaps = np.ptp(stated) > 20 * len(steps)  # as when rows are stamped a millisecond apart
        return bool(np.mean(steps == 1) < 0.5 or has_mostly_gaps)
    return bool(steps.min() > _common_step(steps))


def _common_step(steps: Floats) -> int:
    return int(np.gcd.reduce(steps.astype(np.int64)))


def _in_order(times: Floats, position: Ints) -> Ints:
    """Number the frames consecutively. A position keeps in step with the longest, unless it has its own times."""
    rows_of_positions = rows_by_group(position)
    distinct = [np.unique(times[rows]) for rows in rows_of_positions]
    longest = max(distinct, key=len)
    frame = np.empty(len(times), np.int64)
    for rows, readings in zip(rows_of_positions, distinct, strict=True):
        basis = longest if np.isin(readings, longest).all() else readings
        frame[rows] = basis.searchsorted(times[rows])
    return frame
