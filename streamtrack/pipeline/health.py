"""Signs of trouble that need no truth. Each is said as it begins, and again only after it has cleared."""

import shutil
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from streamtrack.columns import Array, State
from streamtrack.detection.planes import HOST
from streamtrack.runs.log import Warning_
from streamtrack.updates import Update

BLURRED, COLLAPSED = 0.65, 0.5
"""Shares of the usual sharpness and of the usual cell count."""
FEWEST_CELLS = 6
"""With fewer, a share of them says nothing."""
SAMPLE_DIAMETER_PX = 14
GROWING_FRAMES = 3
"""The backlog must set a new record in this many frames, without being cleared in between."""
LOW_BYTES, FULL_WITHIN_S = 2**30, 3600


def sharpness(image: Array, shrink: int) -> float:
    """Detail of a seventh of a cell's width, against that of half. Brightness and pixel noise hardly touch it."""
    pixels = image.max(axis=0) if image.ndim == 3 else image
    height, width = (max(1, side // shrink) for side in pixels.shape)
    pixels = HOST.floats(pixels[: height * shrink, : width * shrink])
    fine = cv2.pyrDown(HOST.shrink(pixels, (height, width), shrink) if shrink > 1 else pixels)
    del pixels  # of a large frame it is the most that this holds
    detail, bulk = (
        cv2.norm(cv2.Laplacian(level, -1)) / level.size**0.5 for level in (fine, cv2.pyrDown(cv2.pyrDown(fine)))
    )
    return detail / bulk if bulk else 0.0


@dataclass
class Health:
    """Of one position. It is stored with each frame, so a resumed run warns as an unbroken one does."""

    shrink: int = 0
    usual_sharpness: float = 0.0
    usual_cells: float = 0.0
    usual_turnover: float = 0.0
    time_s: float = -np.inf
    drift_y_px: float = 0.0
    drift_x_px: float = 0.0
    focus: bool = False
    cell_count: bool = False
    jolt: bool = False
    turnover: bool = False
    timestamps: bool = False
    """These five say what has been warned of, and has not cleared since."""

    def state(self) -> State:
        return {name: np.array(value) for name, value in vars(self).items()}

    @classmethod
    def restored(cls, state: State) -> Self:
        """What another version stored and this one does not know is left out."""
        return cls(**{name: value.item() for name, value in state.items() if name in cls.__dataclass_fields__})

    def measure(self, image: Array | None, diameter_px: float | None) -> float | None:
        """The sharpness, always at the scale of the first cells that were seen."""
        if image is None or not diameter_px:
            return None
        self.shrink = self.shrink or max(1, round(diameter_px / SAMPLE_DIAMETER_PX))
        return sharpness(image, self.shrink)

    def check(
        self, update: Update, cells: int, diameter_px: float, sharp: float | None, time_s: float | None
    ) -> list[Warning_]:
        at, troubles = f"at frame {update.frame}", dict[str, str]()
        if sharp is not None:
            if sharp < (0.8 if self.focus else BLURRED) * self.usual_sharpness:
                troubles["focus"] = f"Focus may be lost {at}: sharpness fell to {sharp / self.usual_sharpness:.0%}."
            self.usual_sharpness = _settle(self.usual_sharpness, sharp, "focus" in troubles)
        if self.usual_cells >= FEWEST_CELLS and cells < (0.7 if self.cell_count else COLLAPSED) * self.usual_cells:
            troubles["cell_count"] = f"The cell count fell from about {self.usual_cells:.0f} to {cells} {at}."
        y, x = update.drift_px[-2] - self.drift_y_px, update.drift_px[-1] - self.drift_x_px
        if diameter_px and np.hypot(y, x) > diameter_px:
            troubles["jolt"] = f"The field jumped by {x:.0f} px in x and {y:.0f} px in y {at}. Tracks follow it."
        turnover = _turnover(update, diameter_px)
        burst = turnover > max(FEWEST_CELLS, 0.4 * max(cells, self.usual_cells), 3 * self.usual_turnover)
        if burst and self.usual_cells and "cell_count" not in troubles and not self.cell_count:
            troubles["turnover"] = f"{turnover} tracks start or end in mid-field {at}, among {cells} cells."
        if time_s is not None and time_s <= self.time_s:
            troubles["timestamps"] = f"The timestamp repeats or goes back {at}, so frames are counted instead."

        self.usual_cells = _settle(self.usual_cells, cells, "cell_count" in troubles)
        self.usual_turnover += 0.1 * (turnover - self.usual_turnover)
        self.drift_y_px, self.drift_x_px = update.drift_px[-2:]
        self.time_s = -np.inf if time_s is None else time_s
        new = [(name.replace("_", " "), message) for name, message in troubles.items() if not getattr(self, name)]
        for name in ("focus", "cell_count", "jolt", "turnover", "timestamps"):
            setattr(self, name, name in troubles)
        return new

    def troubles(self) -> list[str]:
        return [name.replace("_", " ") for name in ("focus", "cell_count", "turnover") if getattr(self, name)]


def _settle(usual: float, now: float, troubled: bool) -> float:
    """A trouble that lasts becomes the usual state only slowly."""
    return usual + (0.02 if troubled else 0.1) * (now - usual) if usual else now


def _turnover(update: Update, diameter_px: float) -> int:
    """Tracks that begin in the newest frame or end before it, away from the outermost cells and from divisions."""
    rows = update.provisional
    now, before = (rows[rows.frame == frame] for frame in (update.frame, update.frame - 1))
    if not len(now) or not len(before):
        return 0
    places = np.concatenate([now.centre_px, before.centre_px])[:, -2:]
    inner = ((places > places.min(axis=0) + diameter_px) & (places < places.max(axis=0) - diameter_px)).all(axis=1)
    begun = ~np.isin(now.track_id, before.track_id) & (now.parent_id == 0)
    ended = ~np.isin(before.track_id, np.concatenate([now.track_id, now.parent_id]))
    return int((np.concatenate([begun, ended]) & inner).sum())


class Pace:
    """Whether the tracker keeps up with a position. Working off a backlog, or a batch, is keeping up."""

    def __init__(self) -> None:
        self._most, self._records, self.behind = 0, 0, False

    def check(self, frame: int, waiting: int) -> Iterator[Warning_]:
        if waiting <= 1:
            self._most, self._records, self.behind = waiting, 0, False
        elif waiting > self._most:
            self._most, self._records = waiting, self._records + 1
            if self._records == GROWING_FRAMES:
                self.behind = True
                yield "lag", f"Tracking is falling behind: {waiting} frames are waiting at frame {frame}."


class Disk:
    """The free space under a folder, and how fast it goes."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._warned = folder, False
        self._readings: deque[tuple[float, int]] = deque(maxlen=30)

    def check(self) -> Iterator[Warning_]:
        now = time.monotonic()
        try:
            free = shutil.disk_usage(self._folder).free
        except OSError:
            return
        if not self._readings or now - self._readings[-1][0] > 60:
            self._readings.append((now, free))
        then, before = self._readings[0]
        left_s = free * (now - then) / (before - free) if before > free and now - then > 300 else np.inf
        if free < LOW_BYTES or left_s < FULL_WITHIN_S:
            soon = f", and at this rate is full in {left_s / 60:.0f} min" if left_s < FULL_WITHIN_S else ""
            if not self._warned:
                yield "disk", f"The disk of {self._folder} has {free / 1e9:.1f} GB left{soon}."
            self._warned = True
        elif free > 2 * LOW_BYTES and left_s > 2 * FULL_WITHIN_S:
            self._warned = False
