"""Signs of trouble that show without ground truth. Each is warned of as it begins, and again only after it cleared."""

import math
import shutil
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from streamtrack.columns import Array, State
from streamtrack.detection.pixel_operations import HOST
from streamtrack.runs.event_log import RunWarning
from streamtrack.updates import Update

BLURRED = 0.65
SHARP_AGAIN = 0.8
"""Shares of the usual sharpness: below the first the focus is lost, and above the second it is back."""
COLLAPSED = 0.5
RECOVERED = 0.7
"""The same two shares of the usual cell count."""
FEWEST_CELLS = 6
"""With fewer, a share of them says nothing."""
SAMPLE_DIAMETER_PX = 14
TROUBLES = ("focus", "cell_count", "jolt", "turnover", "timestamps")
LASTING_TROUBLES = ("focus", "cell_count", "turnover")
GROWING_FRAMES = 3
"""The backlog must set a new record in this many frames, without being cleared in between."""
LOW_BYTES = 2**30
FULL_WITHIN_S = 3600


def sharpness(image: Array, shrink: int) -> float:
    """Detail of a seventh of a cell's width, against that of half. Brightness and pixel noise hardly touch it."""
    pixels = image.max(axis=0) if image.ndim == 3 else image
    height, width = (max(1, side // shrink) for side in pixels.shape)
    pixels = HOST.floats(pixels[: height * shrink, : width * shrink])
    fine = cv2.pyrDown(HOST.shrink(pixels, (height, width), shrink) if shrink > 1 else pixels)
    del pixels  # of a large frame it is the most that this holds
    coarse_detail = _detail(cv2.pyrDown(cv2.pyrDown(fine)))
    return _detail(fine) / coarse_detail if coarse_detail else 0.0


def _detail(image: Array) -> float:
    """The root mean square of the Laplacian."""
    return float(cv2.norm(cv2.Laplacian(image, -1)) / image.size**0.5)


@dataclass
class Health:
    """The health checks of one position. They are stored with each frame, so a resume changes no warning."""

    shrink: int = 0
    usual_sharpness: float = 0.0
    usual_cells: float = 0.0
    usual_turnover: float = 0.0
    time_s: float = -math.inf
    drift_y_px: float = 0.0
    drift_x_px: float = 0.0
    focus: bool = False
    cell_count: bool = False
    jolt: bool = False
    turnover: bool = False
    timestamps: bool = False
    """These five say what has been warned of, and has not cleared since."""

    def state(self) -> State:
        """All that it remembers."""
        return {name: np.array(value) for name, value in vars(self).items()}

    @classmethod
    def restored(cls, state: State) -> Self:
        """Undo `state`. What another version stored and this one does not know is left out."""
        return cls(**{name: value.item() for name, value in state.items() if name in cls.__dataclass_fields__})

    def measure_sharpness(self, image: Array | None, diameter_px: float | None) -> float | None:
        """A frame's sharpness, always at the scale of the first cells that were seen."""
        if image is None or not diameter_px:
            return None
        self.shrink = self.shrink or max(1, round(diameter_px / SAMPLE_DIAMETER_PX))
        return sharpness(image, self.shrink)

    def check(
        self, update: Update, cells: int, diameter_px: float, frame_sharpness: float | None, time_s: float | None
    ) -> list[RunWarning]:
        """Take in a frame, and return the warnings about the troubles that begin with it."""
        where = f"at frame {update.frame}"
        turnover = _turnover(update, diameter_px)
        messages = {
            "focus": self._check_focus(frame_sharpness, where),
            "cell_count": self._check_cell_count(cells, where),
            "jolt": self._check_jolt(update, diameter_px, where),
        }
        # Tracks also end when the cell count falls, which has its own warning.
        if not (messages["cell_count"] or self.cell_count):
            messages["turnover"] = self._check_turnover(turnover, cells, where)
        if time_s is not None and time_s <= self.time_s:
            messages["timestamps"] = f"The timestamp repeats or goes back {where}, so frames are counted instead."

        if frame_sharpness is not None:
            self.usual_sharpness = _updated(self.usual_sharpness, frame_sharpness, bool(messages["focus"]))
        self.usual_cells = _updated(self.usual_cells, cells, bool(messages["cell_count"]))
        self.usual_turnover += 0.1 * (turnover - self.usual_turnover)
        self.drift_y_px, self.drift_x_px = update.drift_px[-2:]
        self.time_s = -math.inf if time_s is None else time_s

        warnings = []
        for trouble in TROUBLES:
            message = messages.get(trouble)
            if message and not getattr(self, trouble):
                warnings.append(RunWarning(trouble.replace("_", " "), message))
            setattr(self, trouble, bool(message))
        return warnings

    def troubles(self) -> tuple[str, ...]:
        """The reasons of the warnings that have not cleared."""
        return tuple(trouble.replace("_", " ") for trouble in LASTING_TROUBLES if getattr(self, trouble))

    def _check_focus(self, frame_sharpness: float | None, where: str) -> str | None:
        least = (SHARP_AGAIN if self.focus else BLURRED) * self.usual_sharpness
        if frame_sharpness is None or not frame_sharpness < least:
            return None
        return f"Focus may be lost {where}: sharpness fell to {frame_sharpness / self.usual_sharpness:.0%}."

    def _check_cell_count(self, cells: int, where: str) -> str | None:
        fewest = (RECOVERED if self.cell_count else COLLAPSED) * self.usual_cells
        if self.usual_cells < FEWEST_CELLS or cells >= fewest:
            return None
        return f"The cell count fell from about {self.usual_cells:.0f} to {cells} {where}."

    def _check_jolt(self, update: Update, diameter_px: float, where: str) -> str | None:
        move_y_px = update.drift_px[-2] - self.drift_y_px
        move_x_px = update.drift_px[-1] - self.drift_x_px
        if not diameter_px or math.hypot(move_y_px, move_x_px) <= diameter_px:
            return None
        return f"The field jumped by {move_x_px:.0f} px in x and {move_y_px:.0f} px in y {where}. Tracks follow it."

    def _check_turnover(self, turnover: int, cells: int, where: str) -> str | None:
        most = max(FEWEST_CELLS, 0.4 * max(cells, self.usual_cells), 3 * self.usual_turnover)
        if not self.usual_cells or turnover <= most:
            return None
        return f"{turnover} tracks start or end in mid-field {where}, among {cells} cells."


def _updated(usual: float, now: float, is_troubled: bool) -> float:
    """A running mean, in which a trouble that lasts becomes the usual state only slowly."""
    if not usual:
        return now
    weight = 0.02 if is_troubled else 0.1
    return usual + weight * (now - usual)


def _turnover(update: Update, diameter_px: float) -> int:
    """Tracks that begin in the newest frame or end before it, away from the outermost cells and from divisions."""
    rows = update.provisional
    now = rows[rows.frame == update.frame]
    before = rows[rows.frame == update.frame - 1]
    if not len(now) or not len(before):
        return 0
    places = np.concatenate([now.centre_px, before.centre_px])[:, -2:]
    is_inner = ((places > places.min(axis=0) + diameter_px) & (places < places.max(axis=0) - diameter_px)).all(axis=1)
    has_begun = ~np.isin(now.track_id, before.track_id) & (now.parent_id == 0)
    has_ended = ~np.isin(before.track_id, np.concatenate([now.track_id, now.parent_id]))
    return int((np.concatenate([has_begun, has_ended]) & is_inner).sum())


class Pace:
    """Whether the tracker keeps up with a position. Working off a backlog, or a batch, is keeping up."""

    def __init__(self) -> None:
        self._most_waiting = 0
        self._records = 0

    @property
    def is_behind(self) -> bool:
        """Whether the backlog has kept growing, and has not been cleared since."""
        return self._records >= GROWING_FRAMES

    def check(self, frame: int, waiting: int) -> list[RunWarning]:
        """Take in how many frames wait after this one. Returns a warning if tracking has just fallen behind."""
        if waiting <= 1:
            self._most_waiting = waiting
            self._records = 0
        elif waiting > self._most_waiting:
            self._most_waiting = waiting
            self._records += 1
            if self._records == GROWING_FRAMES:
                return [
                    RunWarning("lag", f"Tracking is falling behind: {waiting} frames are waiting at frame {frame}.")
                ]
        return []


class Disk:
    """The free space under a folder, and how fast it goes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._has_warned = False
        self._readings: deque[tuple[float, int]] = deque(maxlen=30)
        """The time and the free bytes, about once a minute."""

    def check(self) -> RunWarning | None:
        """A warning, if the disk has just become nearly full or is about to."""
        try:
            free_bytes = shutil.disk_usage(self._folder).free
        except OSError:
            return None
        left_s = self._time_left_s(free_bytes)
        if free_bytes > 2 * LOW_BYTES and left_s > 2 * FULL_WITHIN_S:
            self._has_warned = False
        if self._has_warned or (free_bytes >= LOW_BYTES and left_s >= FULL_WITHIN_S):
            return None
        self._has_warned = True
        outlook = f", and at this rate is full in {left_s / 60:.0f} min" if left_s < FULL_WITHIN_S else ""
        return RunWarning("disk", f"The disk of {self._folder} has {free_bytes / 1e9:.1f} GB left{outlook}.")

    def _time_left_s(self, free_bytes: int) -> float:
        now_s = time.monotonic()
        if not self._readings or now_s - self._readings[-1][0] > 60:
            self._readings.append((now_s, free_bytes))
        first_s, first_free_bytes = self._readings[0]
        used_bytes = first_free_bytes - free_bytes
        if used_bytes <= 0 or now_s - first_s <= 300:
            return math.inf
        return free_bytes * (now_s - first_s) / used_bytes
