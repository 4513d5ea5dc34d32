"""Turns the columns of a table of detections, as the usual programs name them, into Gaussians."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from streamtrack.columns import Floats, Ints
from streamtrack.ellipses import covariance_from_axes, equivalent_diameter
from streamtrack.errors import StreamtrackError
from streamtrack.sources.folder import seqinfo
from streamtrack.sources.limits import MAX_FRAME
from streamtrack.sources.tables.positions import ALWAYS_NAMED, may_name_positions
from streamtrack.sources.tables.spreadsheet import SAVE_AS_UTF_8, UNDECODED, Sheet
from streamtrack.units import MICROMETRES, SECONDS, Calibration, convert

FRAME_WORDS = "frame frame_id frame_index frame_number frame_no timepoint time_point t slice time timestamp imagenumber"
TIME_WORDS = ("time", "t", "timestamp", "elapsed", "elapsed_time")
CLOCK = "clock"
"""The unit of times that are written as 01:30:00 or 2024-03-01 09:55."""
CLOCK_OR_DATE = re.compile(r"\d:\d\d|^\d+[-/.]\d+[-/.]\d+$")
SPELLINGS = {
    **{
        a: f"{a} position_{a} centroid_{a} center_{a} centre_{a} {a}_center {a}_centre c{a} location_center_{a}"
        for a in "xyz"
    },
    "left": "left bb_left xmin x_min x1",
    "top": "top bb_top ymin y_min y1",
    "right": "right xmax x_max x2",
    "bottom": "bottom ymax y_max y2",
    "width": "width bb_width w",
    "height": "height bb_height h",
    "major": "major major_axis major_axis_length axis_major_length",
    "minor": "minor minor_axis minor_axis_length axis_minor_length",
    "angle": "angle angle_deg",
    "angle_rad": "angle_rad",
    "orientation": "orientation",
    "diameter": "diameter equivalent_diameter equivalent_diameter_area",
    "radius": "radius",
    "area": "area volume",
    "score": "score conf confidence probability",
    "label": "label id",
    "estimated": "estimated",
}
MOT = ("frame", "id", "left", "top", "width", "height", "conf")
PIXELS = ("", "px", "pixel", "pixels")
NEEDS = "the columns frame, x and y, or frame and those of a box (MOTChallenge's rows of plain numbers need none)"


def _name_and_unit(column: str) -> tuple[str, str]:
    """x_um, x (µm) and x [um] are all x in µm."""
    bracketed = re.fullmatch(r"(.*?)_?[(\[](.*)[)\]]", column)
    name, unit = bracketed.groups() if bracketed else column.rpartition("_")[::2]
    known = unit in PIXELS or convert(1, unit.rstrip("2"), MICROMETRES | SECONDS)
    return (name, unit) if name and (known or bracketed) else (column, "")


def _recognise(columns: list[str]) -> dict[str, tuple[str, str]]:
    """Each quantity's column and unit."""
    spelled: dict[str, tuple[str, str]] = {}
    for column in sorted(columns, key=lambda column: _name_and_unit(column)[1] in PIXELS):
        name, unit = _name_and_unit(column)
        name = _word(column) if _word(column) in TIME_WORDS else name
        spelled["time_s" if name in TIME_WORDS and convert(1, unit, SECONDS) else name] = column, unit
    # scikit-image numbers the axes.
    numbered = [name for name in ("centroid_0", "centroid_1", "centroid_2") if name in spelled]
    spelled = dict(zip("xyz", (spelled[name] for name in reversed(numbered)), strict=False)) | spelled
    found = {role: next((spelled[n] for n in names.split() if n in spelled), None) for role, names in SPELLINGS.items()}
    found["time_s"] = spelled.get("time_s")
    found["frame"] = next(((column, "") for column in _frame_columns(columns)), None)
    return {role: column for role, column in found.items() if column}


def _word(column: str) -> str:
    """A column's name without its unit, and without the prefix that CellProfiler gives to what file names say."""
    return _name_and_unit(column)[0].removeprefix("image_").removeprefix("metadata_")


def _frame_columns(columns: list[str]) -> list[str]:
    """Those that may number the frames, the likeliest first."""
    unitless = [column for column in columns if not convert(1, _name_and_unit(column)[1], SECONDS)]
    return [column for word in FRAME_WORDS.split() for column in unitless if _word(column) == word]


def _is_header(columns: list[str]) -> bool:
    has = _recognise(columns).keys()
    boxed = {"left", "top"} <= has and ({"width", "height"} <= has or {"right", "bottom"} <= has)
    return ("frame" in has or "time_s" in has) and (boxed or {"x", "y"} <= has)


class Table:
    """A sheet whose columns are known by their role, such as "x" or "frame", whatever they are called."""

    def __init__(self, file: Path, calibration: Calibration, bare: tuple[str, ...] = MOT) -> None:
        self.sheet = Sheet(file, _is_header, NEEDS, bare, may_name_positions)
        self._calibration = calibration
        self._columns = _recognise(self.sheet.names)
        self.from_one = not self.sheet.has_header
        """MOTChallenge counts frames and pixels from 1."""
        self._skip_further_headers()
        for role in {"major", "minor", "area", "width", "height", "diameter", "radius"} & self._columns.keys():
            if np.isnan(self.sheet.numbers(self._columns[role][0])).all():  # as in our own table of bare points
                del self._columns[role]
        if "estimated" in self:  # in a table of our own, these rows were not seen
            self.sheet.drop(np.isin(np.char.lower(self.text("estimated").astype(str)), ("true", "1")))
        self._choose_time_columns()
        self.strays = 0
        """How many rows were left out as lying before the first frame."""
        if self.from_one:
            # Some of CTMC's files have a box in frame 0. A file that counts from 0 would have a whole frame there.
            frame = self.sheet.numbers("frame")
            if 0 < 2 * (early := frame == 0).sum() < (frame == 1).sum():
                self.sheet.drop(early)
                self.strays = int(early.sum())

    def __contains__(self, role: str) -> bool:
        return role in self._columns

    @property
    def frame_word(self) -> str:
        """What the column of frames is called, such as "frame" or "time"."""
        return _word(self._columns["frame"][0])

    def further_columns(self) -> pd.DataFrame:
        """The columns that play no part in tracking, under the names that the file gives them."""
        roles = dict(self._columns)
        if {"major", "minor"} <= roles.keys() or {"width", "height"} <= roles.keys():
            roles.pop("area", None)  # an ellipse's area is not the one that was measured
        used = {"", *ALWAYS_NAMED, *(column for column, _ in roles.values())}
        sheet = self.sheet
        names = [name for name in sheet.names if name not in used and sheet.has_header]
        return pd.DataFrame({sheet.heading(name): sheet.values(name, may_name_positions(name)) for name in names})

    def moments(self) -> Floats:
        """Each row's frame as the table states it or, if it has no frames, its time."""
        return self.numbers("frame" if "frame" in self else "time_s")

    def text(self, role: str) -> Floats:
        return self.sheet.text(self._columns[role][0])

    def numbers(self, role: str, required: bool = True) -> Floats:
        """Lengths come in pixels, and `time_s` in seconds."""
        column, unit = self._columns[role]
        if UNDECODED in unit:
            raise StreamtrackError(
                f"The unit of the column {column} of {self.sheet.file} is not UTF-8. {SAVE_AS_UTF_8}"
            )
        values = self._clock_s(column) if unit == CLOCK else self.sheet.numbers(column)
        if required and np.isnan(values).any():
            row = int(np.isnan(values).argmax())
            if text := self.text(role)[row] if unit == CLOCK else "":
                self.sheet.refuse(row, f"holds the time {text!r}. Write it like 01:30:00 or 2024-03-01 09:55.")
            self.sheet.refuse(row, f"has no {column}. Fill it in, or remove the line.")
        if role == "time_s":
            return values * (convert(1, unit, SECONDS) or 1)
        if role in ("frame", "score", "label") or role.startswith(("angle", "orient")) or unit in PIXELS:
            return values
        known = self._calibration
        step = (known.z_step_um or known.pixel_size_um) if role == "z" else known.pixel_size_um
        side = convert(1, unit.rstrip("2²^"), MICROMETRES)
        if role == "area" and unit[-1] in "2²" and step and side:
            return values * (side / step) ** 2
        if role == "area" or not (micrometres := convert(1, unit, MICROMETRES)):
            raise StreamtrackError(f"The column {column} of {self.sheet.file} is in {unit}. Give it in pixels.")
        if not step:
            raise StreamtrackError(f"The column {column} of {self.sheet.file} is in {unit}. Give --pixel-size in µm.")
        return values * (micrometres / step)

    def frames(self, length: int | None = None) -> Ints:
        """From 0. `length` is that of the sequence, if known."""
        stated, count = self.numbers("frame") - self.from_one, MAX_FRAME if length is None else length
        if (bad := (stated % 1 != 0) | (stated < 0) | (stated >= count)).any():
            span = f"{int(self.from_one)} to {count - 1 + self.from_one:,}"
            why = "" if length is None else f", which is what {seqinfo.NAME} allows"
            self.sheet.refuse(int(bad.argmax()), f"has a frame that is no whole number from {span}{why}.")
        return stated.astype(np.int64)

    def centres(self) -> Floats:
        """(N, 2) or (N, 3). A z that never changes is no axis."""
        if "x" in self and "y" in self:
            yx = [self.numbers("y"), self.numbers("x")]
        else:  # a box is given by the corners of pixels, and a centre counts from the middle of the first
            sizes = map(self.numbers, ("height", "width")) if self.from_one else self._box_sizes()
            edges = zip(("top", "left"), sizes, strict=True)
            yx = [self.numbers(edge) + size / 2 - 0.5 - self.from_one for edge, size in edges]
        z = self.numbers("z") if "z" in self and self.text("z").any() else np.zeros(1)
        return np.column_stack([z, *yx] if len(z) and np.ptp(z) else yx)

    def covariances(self, ndim: int, voxel_depth: float) -> Floats | None:
        """None for bare points. In 3D every cell is a ball."""
        if ndim == 2 and "major" in self and "minor" in self:
            return covariance_from_axes(self._size("major"), self._size("minor"), self._angle_rad())
        if ndim == 2 and ({"width", "height"} <= self._columns.keys() or "x" not in self):
            height, width = self._box_sizes()
            return covariance_from_axes(width, height, self._angle_rad())
        if "diameter" in self or "radius" in self:
            return balls(self._size("diameter") if "diameter" in self else 2 * self._size("radius"), ndim, voxel_depth)
        if "area" in self:
            volume = self._size("area") * (voxel_depth if ndim == 3 else 1)
            return balls(equivalent_diameter(volume, ndim), ndim, voxel_depth)
        return None

    def _box_sizes(self) -> tuple[Floats, Floats]:
        if self.from_one:  # a box that was clipped to the frame from outside it has its sides swapped
            return np.abs(self.numbers("height")).clip(1), np.abs(self.numbers("width")).clip(1)
        if "width" in self and "height" in self:
            return self._size("height"), self._size("width")
        height, width = (self.numbers(far) - self.numbers(near) for near, far in (("top", "bottom"), ("left", "right")))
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
            return self.numbers("angle") if self._columns["angle"][1] == "rad" else np.radians(self.numbers("angle"))
        if "orientation" in self:  # scikit-image's, in radians from the y axis
            return np.pi / 2 - self.numbers("orientation")
        return self.numbers("angle_rad") if "angle_rad" in self else np.zeros(len(self.sheet))

    def _choose_time_columns(self) -> None:
        """The header alone cannot tell a clock from a counter, nor a counter from a column that holds only 0."""
        counters = []
        for column in _frame_columns(self.sheet.names):
            is_text = _word(column) in TIME_WORDS and not self.sheet.is_numeric(column)
            if is_text and any(map(CLOCK_OR_DATE.search, self.sheet.text(column)[:100])):
                self._columns.setdefault("time_s", (column, CLOCK))
            else:
                counters.append(column)
        self._columns.pop("frame", None)
        if counters:
            self._columns["frame"] = next(filter(self.sheet.varies, counters), counters[0]), ""
        elif self._columns["time_s"][1] == CLOCK:
            self._require_no_midnight()

    def _clock_s(self, column: str) -> Floats:
        """Seconds from hours:minutes:seconds, or from the earliest ISO date. NaN for anything else."""
        text = pd.Series(self.sheet.text(column), dtype="string")
        if (is_date := text.str.match(r"\d{4}[-/]\d\d[-/]\d\d")).any():
            dates = pd.to_datetime(
                text.where(is_date).str.replace("/", "-"), format="ISO8601", utc=True, errors="coerce"
            )
            elapsed = dates - dates.min()
        else:
            is_duration = text.str.fullmatch(r"(\d+ days? )?\d+:\d\d:\d\d(\.\d+)?")
            elapsed = pd.to_timedelta(text.where(is_duration), errors="coerce")
        return np.asarray(elapsed.dt.total_seconds(), float)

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
        place = "x" if "x" in self else "left"
        rows = next((k for k, text in enumerate(self.text(place)[:4]) if re.search(r"\d", text)), 0)
        for role, (column, unit) in self._columns.items() if rows else ():
            stated = re.fullmatch(r"[(\[](.*)[)\]]", self.text(role)[rows - 1])
            self._columns[role] = column, stated[1].casefold() if stated else unit
        if rows and not any(
            re.search(r"\d", text) for text in self.text("frame" if "frame" in self else "time_s")[:rows]
        ):
            self.sheet.drop(slice(rows))


def balls(diameter_px: Floats, ndim: int, voxel_depth: float) -> Floats:
    """Their covariances, with z in planes."""
    shape = np.diag([voxel_depth**-2, 1, 1][-ndim:]) / (4 * (ndim + 2))
    return np.asarray(diameter_px[:, None, None] ** 2 * shape)
