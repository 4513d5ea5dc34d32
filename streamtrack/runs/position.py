"""One position of a run, finished or not, as the tracker stored it."""

import json
from collections.abc import Callable, Collection, Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from streamtrack.columns import Array, Floats, Ints, State
from streamtrack.events import Event
from streamtrack.runs import event_log
from streamtrack.runs.corrections.overlay import Record
from streamtrack.runs.database import Database
from streamtrack.runs.field_moves import FieldMoves, read_field_moves
from streamtrack.runs.metadata import PositionMetadata
from streamtrack.runs.slice_reader import blank_slice, read_carried, read_slices
from streamtrack.runs.slices import FrameSlice
from streamtrack.units import Calibration
from streamtrack.updates import Rows

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

ALL_FRAMES = range(2**31)
GUESSED_DIAMETER_PX = 20


class _RestatedTimes(Calibration):
    """A calibration whose interval was given after tracking. It wins over the frames' timestamps."""

    def time_s(self, frame: int, stamped_s: float | None) -> float | None:
        return super().time_s(frame, None)


class Position:
    """One field of view of a run, as `Run.positions` returns it. Each call shows it as it stands at that moment.

    The modules that build its tables are imported on first use, since pandas is slow to import.
    """

    def __init__(self, file: Path | None, remote: bool, given: Calibration | None = None) -> None:
        """Without a file it is an empty position, whose tables have their columns and no rows.

        `remote` says that the file lies on a network share. The units that are `given` replace the stored ones.
        """
        self.file = file
        self._database = Database(file, remote)
        self._given = given or Calibration()
        self.on_frames: Callable[[int], object] = lambda count: None
        """Is called with the number of frames that have just been read, to show progress."""
        self.name = self.metadata().name

    def metadata(self) -> PositionMetadata:
        """What it was tracked from and with, and how far tracking has come."""
        rows = self._database.query("SELECT name, json FROM facts")
        return PositionMetadata.from_stored({name: json.loads(text) for name, text in rows})

    def calibration(self) -> Calibration:
        """The pixel size and the interval: as they were given on opening, and else as they were stored."""
        calibration = self._given.over(self.metadata().calibration)
        return _RestatedTimes(**vars(calibration)) if self._given.interval_s else calibration

    # Tables

    def table_parts(
        self,
        margin_px: int = 0,
        frames: range | None = None,
        lineages: Collection[int] | None = None,
        covariance: bool = False,
    ) -> Iterator["pd.DataFrame"]:
        """Yield the table of cells in parts of whole frames: at least one, though it may be empty.

        `lineages` are track ids, whose whole families are wanted. `covariance` adds columns such as `covariance_yx`.
        """
        from streamtrack.runs.cell_table import cell_table_parts

        return cell_table_parts(self, margin_px, ALL_FRAMES if frames is None else frames, lineages, covariance)

    def tracks(self) -> "pd.DataFrame":
        """One row per track whose start is committed."""
        from streamtrack.runs.track_table import track_table

        return track_table(self)

    def frames(self) -> "pd.DataFrame":
        """One row per frame, missing ones included."""
        from streamtrack.runs.frame_table import frame_table

        return frame_table(self, self._database)

    def carried_sample(self) -> "pa.Table | None":
        """The further columns of the user's table of detections, as in its first frame. None if it had none."""
        return next(iter(read_carried(self._database, "LIMIT 1").values()), None)

    # Cells and tracks

    def slices(
        self, margin_px: int = 0, masks: bool = False, start: int = 0, stop: int = ALL_FRAMES.stop
    ) -> Generator[FrameSlice, None, None]:
        """Yield each frame from `start` up to `stop` or to the newest, missing ones included.

        The detections have their masks only if `masks` is true. The cells that lie wholly in the margin are left out.
        """
        for frame_slice in read_slices(self._database, range(start, stop), masks or margin_px > 0, self.on_frames):
            yield frame_slice.without_margin(margin_px)

    def rows(self, start: int, stop: int) -> Rows:
        """The rows of these frames, committed and provisional, without the cost of reading their detections."""
        # One query, so that no frame can pass from provisional to committed halfway.
        sql = (
            "SELECT arrays FROM lineage WHERE frame >= ? AND frame < ? "
            "UNION ALL SELECT arrays FROM latest WHERE name = 'provisional'"
        )
        parts = [Rows(**self._database.arrays(blob)) for (blob,) in self._database.query(sql, start, stop)]
        rows = Rows.concat(parts) if parts else blank_slice(None, 2).rows
        return rows[(rows.frame >= start) & (rows.frame < stop)]

    def records(self) -> list[Record]:
        """The committed tracks, in the order of their ids."""
        return [Record(*row) for row in self._database.query("SELECT * FROM tracks")]

    def record(self, track_id: int) -> Record | None:
        """One committed track as the tracker stored it, without any correction. None if there is no such track."""
        rows = self._database.query("SELECT * FROM tracks WHERE track_id = ?", track_id)
        return Record(*rows[0]) if rows else None

    def daughter_ids(self, track_id: int) -> list[int]:
        """A track's daughters as the tracker stored them, without any correction."""
        rows = self._database.query("SELECT track_id FROM tracks WHERE parent_id = ?", track_id)
        return [daughter_id for (daughter_id,) in rows]

    def track_count(self) -> int:
        """How many tracks the tracker has committed."""
        return self._database.value("SELECT count(*) FROM tracks") or 0

    def highest_id(self) -> int:
        """The highest track id that the tracker has given. Only a track that a correction made has a higher one."""
        return self.metadata().highest_id

    def correction_count(self) -> int:
        """How many corrections apply to its rows and tracks."""
        return 0

    def checked(self) -> Ints:
        """What a person has confirmed or corrected, each as (frame << 32) + track id.

        The frame after a track's last stands for its end.
        """
        return np.zeros(0, np.int64)

    # Events

    def log(
        self, kind: str | None = None, after: int = 0, limit: int = -1, newest_first: bool = False
    ) -> dict[int, Event]:
        """The events of one kind, or of all, by their number in the log. That counts from 1."""
        values = (after, limit) if kind is None else (after, kind, limit)
        rows = self._database.query(event_log.select(kind is not None, newest_first), *values)
        if not rows:
            return {}
        calibration = self.calibration()
        shape = self.metadata().shape
        return {row[0]: event_log.event(row, self.name, calibration, shape) for row in rows}

    def event_counts(self) -> dict[str, int]:
        """How many division events have each status."""
        return dict(self._database.query("SELECT status, count(*) FROM events WHERE kind = 'division' GROUP BY status"))

    # What is known of each frame

    def first_frame(self) -> int:
        """The number of the first frame that was taken, or 0 if there is none yet."""
        return self._database.value("SELECT min(frame) FROM frames") or 0

    def cell_counts(self) -> list[tuple[int, int]]:
        """For each frame that had an image, its number and how many detections it has."""
        return self._database.query("SELECT frame, cells FROM frames")

    def times_s(self) -> Floats:
        """The time of each frame, by its timestamp or by the interval. It is NaN where neither is known."""
        stamps_s = dict(self._database.query("SELECT frame, time_s FROM frames"))
        calibration = self.calibration()
        frames = range(max(stamps_s, default=-1) + 1)
        return np.array([calibration.time_s(frame, stamps_s.get(frame)) for frame in frames], float)

    def timestamps_s(self) -> dict[int, float]:
        """The timestamp of each frame that has one."""
        return dict(self._database.query("SELECT frame, time_s FROM frames WHERE time_s IS NOT NULL"))

    def stages_um(self) -> dict[int, tuple[float, ...]]:
        """The stage's (x, y) or (x, y, z) at each frame where it was recorded."""
        sql = "SELECT frame, stage_x_um, stage_y_um, stage_z_um FROM frames WHERE stage_x_um NOT NULL"
        return {frame: (x, y) if z is None else (x, y, z) for frame, x, y, z in self._database.query(sql)}

    def diameter_px(self, frame: int) -> float | None:
        """The diameter of a typical cell, as it was known at that frame or else first after it."""
        known = "SELECT diameter_px FROM frames WHERE diameter_px > 0"
        earlier = self._database.value(f"{known} AND frame <= ? ORDER BY frame DESC LIMIT 1", frame)
        diameter_px = earlier or self._database.value(f"{known} AND frame > ? ORDER BY frame LIMIT 1", frame)
        return float(diameter_px) if diameter_px else None

    def scale_px(self, frame: int) -> float:
        """The diameter of a typical cell at that frame, or a guess if the run has seen no cell."""
        return self.diameter_px(frame) or GUESSED_DIAMETER_PX

    def drifts_px(self, frames: range) -> Floats:
        """The drift since the first frame, with a row for each of these frames. A missing frame's is interpolated."""
        axes = self.metadata().axes
        columns = ", ".join(f"drift_{axis}_px" for axis in axes)
        sql = f"SELECT frame, {columns} FROM frames WHERE frame BETWEEN ? AND ?"
        rows = self._database.query(sql, frames[0], frames[-1])
        if not rows:
            return np.zeros((len(frames), len(axes)))
        taken_frames, *drifts_px = np.array(rows, float).T
        return np.column_stack([np.interp(frames, taken_frames, drift_px) for drift_px in drifts_px])

    def field_moves(self, frames: range = ALL_FRAMES) -> FieldMoves:
        """The stage's moves and the field's jumps over these frames."""
        return read_field_moves(self._database, frames, self.metadata().axes, self.calibration())

    def preview_jpeg(self, frame: int) -> bytes | None:
        """The small picture that the run keeps of a frame's tracked channel, as a JPEG. None if it had no image."""
        jpeg: bytes | None = self._database.value("SELECT preview FROM pixels WHERE frame = ?", frame)
        return jpeg

    def preview(self, frame: int) -> Array | None:
        """The small picture that the run keeps of a frame's tracked channel, in 8 bits. None if it had no image."""
        import cv2

        jpeg = self.preview_jpeg(frame)
        return None if jpeg is None else cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)

    # What it takes to recognise the source, and to go on tracking

    def image_checksums(self, frame: int) -> list[int]:
        """The checksums that a frame's image may have: the frame's, and the image's alone if it came with cells."""
        rows = self._database.query("SELECT checksum FROM frames WHERE frame = ?", frame)
        if self._database.has_table("images"):
            rows += self._database.query("SELECT checksum FROM images WHERE frame = ?", frame)
        return [checksum for (checksum,) in rows]

    def checksums(self) -> dict[int, int]:
        """By frame, the checksum of its image and its given cells together."""
        return dict(self._database.query("SELECT frame, checksum FROM frames"))

    def last_device(self) -> str | None:
        """The kind of device that found the newest frame's cells, or None if there is no frame."""
        device: str | None = self._database.value("SELECT device FROM frames ORDER BY frame DESC LIMIT 1")
        return device

    def files(self) -> dict[int, dict[str, list[str]]]:
        """By frame, the names of the files that it was read from, if it came from a folder."""
        if not self._database.has_table("files"):
            return {}
        return {frame: json.loads(text) for frame, text in self._database.query("SELECT * FROM files")}

    def state(self) -> State:
        """The tracker's stored state, as of the newest frame."""
        blob = self._database.value("SELECT arrays FROM latest WHERE name = 'state'")
        return {} if blob is None else self._database.arrays(blob)
