"""Turns the columns of a table of detections into frames, centres and Gaussians."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from streamtrack.columns import Array, Floats, Ints
from streamtrack.ellipses import covariance_from_axes, equivalent_diameter
from streamtrack.errors import StreamtrackError, option
from streamtrack.sources.folder import seqinfo
from streamtrack.sources.limits import MAX_FRAME
from streamtrack.sources.tables import headers
from streamtrack.sources.tables.dates import CLOCK_OR_DATE, seconds_of
from streamtrack.sources.tables.headers import PIXELS, Column
from streamtrack.sources.tables.positions import ALWAYS_NAMED, may_name_positions
from streamtrack.sources.tables.spreadsheet import SAVE_AS_UTF_8, UNDECODED, Sheet
from streamtrack.units import MICROMETRES, SECONDS, Calibration, convert

MOT = ("frame", "id", "left", "top", "width", "height", "conf")
"""The columns of MOTChallenge's files, which have no header."""
SIZES = ("major", "minor", "area", "width", "height", "diameter", "radius")
NO_LENGTHS = ("frame", "score", "label", "angle", "angle_rad", "orientation")
CLOCK = "clock"
"""The unit of times that are written as 01:30:00 or 2024-03-01 09:55."""


class Table:
    """A sheet whose columns are known by their role, such as "x" or "frame", whatever they are called."""

    def __init__(self, content: Path | pd.DataFrame, calibration: Calibration, bare: tuple[str, ...] = MOT) -> None:
        """`calibration` turns lengths into pixels. `bare` are the columns of a file without a header."""
        self.sheet = Sheet(content, headers.is_header, headers.NEEDS, bare, may_name_positions)
        self.from_one = not self.sheet.has_header
        """Frames and pixels count from 1, as MOTChallenge's do."""
        self._calibration = calibration
        self._columns = headers.roles_of(self.sheet.names)
        self._skip_further_headers()
        for role in SIZES:
            if role in self and np.isnan(self.sheet.numbers(self._columns[role].name)).all():
                del self._columns[role]  # as in streamtrack's own table of bare points
        if "estimated" in self:  # in streamtrack's own tables, these rows were not seen
            self.sheet.drop(np.isin(np.char.lower(self.text("estimated").astype(str)), ("true", "1")))
        self._choose_time_columns()
        self.strays = self._drop_rows_before_frame_one() if self.from_one else 0
        """How many rows were left out as lying before the first frame."""

    def __contains__(self, role: str) -> bool:
        return role in self._columns

    @property
    def frame_word(self) -> str:
        """What the column of frames is called, such as "frame" or "time"."""
        return headers.bare_word(self._columns["frame"].name)

    def further_columns(self) -> pd.DataFrame:
        """Return the columns that play no part in tracking, under the names that the table gives them."""
        sheet = self.sheet
        if not sheet.has_header:
            return pd.DataFrame()
        roles = dict(self._columns)
        if self._has("major", "minor") or self._has("width", "height"):
            roles.pop("area", None)  # an ellipse's area is not the one that was measured
        used = {"", *ALWAYS_NAMED, *(column.name for column in roles.values())}
        names = [name for name in sheet.names if name not in used]
        return pd.DataFrame({sheet.heading(name): sheet.values(name, may_name_positions(name)) for name in names})

    def unused_times(self) -> tuple[str, str] | None:
        """Return the name of a column of times that give their rows no timestamp, and one of those times."""
        if "time_s" in self:
            name, unit = self._columns["time_s"]
            if unit != CLOCK:
                return None
            unread = self.text("time_s")[np.isnan(self.numbers("time_s", required=False))]
            return next(((name, text) for text in unread if text), None)
        for name in headers.frame_columns(self.sheet.names):
            is_beside_frames = name != self._columns["frame"].name and headers.bare_word(name) in ("time", "timestamp")
            if is_beside_frames and self.sheet.varies(name):
                return name, self.sheet.text(name)[-1]
        return None

    def moments(self) -> Floats:
        """Return each row's frame as the table states it or, if it has no frames, its time."""
        return self.numbers(self._moment_role)

    def text(self, role: str) -> Array:
        """Return a column's cells as text."""
        return self.sheet.text(self._columns[role].name)

    def numbers(self, role: str, required: bool = True) -> Floats:
        """Return a column, with lengths in pixels and `time_s` in seconds. Unless `required`, it may hold NaN."""
        name, unit = self._columns[role]
        if UNDECODED in unit:
            raise StreamtrackError(f"The unit of the column {name} of {self.sheet.file} is not UTF-8. {SAVE_AS_UTF_8}")
        values = seconds_of(self.text(role)) if unit == CLOCK else self.sheet.numbers(name)
        if required and np.isnan(values).any():
            row = int(np.isnan(values).argmax())
            if unit == CLOCK and (text := self.text(role)[row]):
                self.sheet.refuse(row, f"holds the time {text!r}. Write it like 01:30:00 or 2024-03-01 09:55.")
            self.sheet.refuse(row, f"has no {name}. Fill it in, or remove the line.")
        if role == "time_s":
            return values * (convert(1, unit, SECONDS) or 1)
        if role in NO_LENGTHS or unit in PIXELS:
            return values
        return values * self._pixels_per_unit(role)

    def frames(self, length: int | None = None) -> Ints:
        """Return each row's frame, from 0. `length` is that of the sequence, if it is known."""
        count = MAX_FRAME if length is None else length
        frames = self.numbers("frame") - self._origin
        is_wrong = (frames % 1 != 0) | (frames < 0) | (frames >= count)
        if is_wrong.any():
            span = f"{self._origin} to {self._origin + count - 1:,}"
            why = "" if length is None else f", which is what {seqinfo.NAME} allows"
            self.sheet.refuse(int(is_wrong.argmax()), f"has a frame that is no whole number from {span}{why}.")
        return frames.astype(np.int64)

    def centres(self) -> Floats:
        """Return the centres as (N, 2) or (N, 3). A z that never changes is no axis."""
        if self._has("x", "y"):
            y = self.numbers("y")
            x = self.numbers("x")
        else:
            height, width = (self.numbers("height"), self.numbers("width")) if self.from_one else self._box_sizes()
            # A box is given by the corners of pixels, and a centre counts from the middle of the first.
            y = self.numbers("top") + height / 2 - 0.5 - self._origin
            x = self.numbers("left") + width / 2 - 0.5 - self._origin
        if "z" in self and self.text("z").any() and np.ptp(self.numbers("z")):
            return np.column_stack([self.numbers("z"), y, x])
        return np.column_stack([y, x])

    def covariances(self, ndim: int, voxel_depth: float) -> Floats | None:
        """Return the cells' covariances, or None for bare points. In 3D every cell is a ball."""
        if ndim == 2 and self._has("major", "minor"):
            return covariance_from_axes(self._size("major"), self._size("minor"), self._angle_rad())
        if ndim == 2 and (self._has("width", "height") or "x" not in self):
            height, width = self._box_sizes()
            return covariance_from_axes(width, height, self._angle_rad())
        if "diameter" in self:
            return balls(self._size("diameter"), ndim, voxel_depth)
        if "radius" in self:
            return balls(2 * self._size("radius"), ndim, voxel_depth)
        if "area" in self:
            volume = self._size("area") * (voxel_depth if ndim == 3 else 1)
            return balls(equivalent_diameter(volume, ndim), ndim, voxel_depth)
        return None

    @property
    def _origin(self) -> int:
        """The number of the first frame and of the first pixel."""
        return 1 if self.from_one else 0

    @property
    def _moment_role(self) -> str:
        return "frame" if "frame" in self else "time_s"

    def _has(self, *roles: str) -> bool:
        return all(role in self for role in roles)

    def _pixels_per_unit(self, role: str) -> float:
        name, unit = self._columns[role]
        problem = f"The column {name} of {self.sheet.file} is in {unit}."
        is_area = role == "area"
        side_um = convert(1, unit.rstrip("2²^") if is_area else unit, MICROMETRES)
        if not side_um or (is_area and unit[-1] not in "2²"):
            raise StreamtrackError(f"{problem} Give it in pixels.")
        step_um = self._calibration.pixel_size_um
        if role == "z":
            step_um = self._calibration.z_step_um or step_um
        if not step_um:
            raise StreamtrackError(f"{problem} Give {option('--pixel-size')} in µm.")
        return (side_um / step_um) ** 2 if is_area else side_um / step_um

    def _box_sizes(self) -> tuple[Floats, Floats]:
        """Return the heights and the widths."""
        if self.from_one:  # a box that was clipped to the frame from outside it has its sides swapped
            return np.abs(self.numbers("height")).clip(1), np.abs(self.numbers("width")).clip(1)
        if self._has("width", "height"):
            return self._size("height"), self._size("width")
        height = self.numbers("bottom") - self.numbers("top")
        width = self.numbers("right") - self.numbers("left")
        return self._positive(height, "height"), self._positive(width, "width")

    def _size(self, role: str) -> Floats:
        return self._positive(self.numbers(role), role)

    def _positive(self, sizes: Floats, role: str) -> Floats:
        """A region of one pixel or one line is measured as having no width, which a Gaussian cannot have."""
        if (sizes < 0).any():
            self.sheet.refuse(int((sizes < 0).argmax()), f"gives a negative {role}. Correct it.")
        return np.maximum(sizes, 1.0)

    def _angle_rad(self) -> Floats:
        if "angle" in self:
            angle = self.numbers("angle")
            return angle if self._columns["angle"].unit == "rad" else np.radians(angle)
        if "orientation" in self:  # scikit-image's, in radians from the y axis
            return np.pi / 2 - self.numbers("orientation")
        return self.numbers("angle_rad") if "angle_rad" in self else np.zeros(len(self.sheet))

    def _choose_time_columns(self) -> None:
        """The header alone cannot tell a clock from a counter, nor a counter from a column that holds only 0."""
        counters = []
        for name in headers.frame_columns(self.sheet.names):
            is_text = headers.bare_word(name) in headers.TIME_WORDS and not self.sheet.is_numeric(name)
            if is_text and any(map(CLOCK_OR_DATE.search, self.sheet.text(name)[:100])):
                self._columns.setdefault("time_s", Column(name, CLOCK))
            else:
                counters.append(name)
        self._columns.pop("frame", None)
        if counters:
            self._columns["frame"] = Column(next(filter(self.sheet.varies, counters), counters[0]), "")
        elif self._columns["time_s"].unit == CLOCK:
            self._require_no_midnight()

    def _require_no_midnight(self) -> None:
        """Times of day that pass midnight would be put in the wrong order."""
        times_h = np.unique(self.numbers("time_s")) / 3600
        if len(times_h) < 3 or times_h[-1] >= 24:
            return
        over_midnight_h = 24 - np.ptp(times_h)
        if np.diff(times_h).max() > max(2 * over_midnight_h, 3):
            raise StreamtrackError(
                f"The times of {self.sheet.file} seem to pass midnight. Add their dates, or a column frame."
            )

    def _skip_further_headers(self) -> None:
        """TrackMate repeats its header in other words, and then gives the units."""
        first_places = self.text("x" if "x" in self else "left")[:4]
        rows = next((row for row, text in enumerate(first_places) if _has_digit(text)), 0)
        if not rows:
            return
        for role, column in self._columns.items():
            if stated := re.fullmatch(r"[(\[](.*)[)\]]", self.text(role)[rows - 1]):
                self._columns[role] = Column(column.name, stated[1].casefold())
        if not any(map(_has_digit, self.text(self._moment_role)[:rows])):
            self.sheet.drop(slice(rows))

    def _drop_rows_before_frame_one(self) -> int:
        """Some of CTMC's files have a box in frame 0. A file that counts from 0 would have a whole frame there."""
        frames = self.sheet.numbers("frame")
        early = int((frames == 0).sum())
        if not 0 < 2 * early < (frames == 1).sum():
            return 0
        self.sheet.drop(frames == 0)
        return early


def balls(diameter_px: Floats, ndim: int, voxel_depth: float) -> Floats:
    """Return the covariances of discs or balls of these diameters, with z in planes."""
    of_unit_diameter = np.diag([voxel_depth**-2, 1, 1][-ndim:]) / (4 * (ndim + 2))
    return np.asarray(diameter_px[:, None, None] ** 2 * of_unit_diameter)


def _has_digit(text: str) -> bool:
    return bool(re.search(r"\d", text))
