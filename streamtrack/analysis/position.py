"""The analysis of one position, as it stood at one moment. Only committed frames count."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from streamtrack.analysis import cycles, growth, motion, reporters
from streamtrack.analysis.dark import DarkLevels
from streamtrack.analysis.edge import interior_of
from streamtrack.analysis.filters import Filters
from streamtrack.columns import Floats
from streamtrack.errors import StreamtrackError
from streamtrack.reasons import END_REASONS
from streamtrack.runs.grading.grader import Quality
from streamtrack.runs.position import Position
from streamtrack.runs.quality import quality_of
from streamtrack.runs.tables import with_position

SPEEDS = ["speed_px_per_frame", "speed_um_per_min"]


class _Measured(NamedTuple):
    """What one pass over the rows finds. `by_track` also has the tracks that the filters leave out."""

    by_track: pd.DataFrame
    msd: pd.DataFrame
    traces: pd.DataFrame


class PositionAnalysis:
    """Each table is worked out when it is first asked for. Rows are held only until their track has ended."""

    def __init__(
        self, position: Position, filters: Filters | None = None, dark: Mapping[str, float] | None = None
    ) -> None:
        """`dark` has the dark levels that the user gave, by channel."""
        self.position = position
        self.filters = filters or Filters()
        self._given_dark = dark or {}
        self.metadata = position.metadata()
        self.channels = list(self.metadata.channels)
        self.frames = range(position.first_frame(), self.metadata.frontier + 1)
        """The frames that are committed."""
        self.times_min = _times_min(position.times_s())
        """The time of each frame. All are NaN if the interval is unknown."""
        self.all_tracks = _as_of(position.tracks(), self.metadata.frontier)
        """The committed tracks, before any filter."""
        if self.filters.limits_size and self.metadata.layout.bare_points:
            raise StreamtrackError("The cells were tracked as bare points, which have no area. Leave out the limits.")

    @property
    def interval_min(self) -> float:
        """The usual time between frames, or NaN."""
        if len(self.times_min) < 2:
            return (self.position.calibration().interval_s or np.nan) / 60
        return float(np.median(np.diff(self.times_min)))

    @cached_property
    def quality(self) -> Quality:
        """How far its tracking can be trusted."""
        return quality_of(self.position)

    @cached_property
    def tracks(self) -> pd.DataFrame:
        """The tracks that pass the filters."""
        tracks = self._tracks_of_right_size
        return tracks[tracks["frames"] >= self.filters.min_frames]

    @cached_property
    def measured_tracks(self) -> pd.DataFrame:
        """`tracks`, with the size, motion and reporter levels of each."""
        return self.tracks.join(self._measured.by_track, on="track_id")

    @cached_property
    def growth(self) -> pd.DataFrame:
        """One row per frame. Short tracks count too, or the divisions in the first frames would be missed."""
        tracks = self._tracks_of_right_size
        interior = interior_of(self.position, tracks, self.frames)
        has_edge = self.metadata.shape is not None
        return self._named(growth.growth_of(tracks, self.times_min, self.frames, interior, has_edge))

    @cached_property
    def cycles(self) -> pd.DataFrame:
        """One row per track whose birth was seen."""
        return cycles.cycles_of(self.tracks, self.times_min)

    @cached_property
    def survival(self) -> pd.DataFrame:
        """The Kaplan-Meier curve of the cycles."""
        curve = cycles.kaplan_meier(self.cycles["age_frames"].to_numpy(), self.cycles["divided"].to_numpy())
        curve.insert(1, "age_min", curve["age"] * self.interval_min)
        return self._named(curve.rename(columns={"age": "age_frames"}))

    @cached_property
    def relatives(self) -> pd.DataFrame:
        """The pairs of sisters, and of mother and daughter."""
        return cycles.relatives_of(self.tracks, self.frames.stop - 1)

    @property
    def fates(self) -> pd.DataFrame:
        """How many tracks ended in each way."""
        counts = self.tracks["end_reason"].value_counts().reindex(END_REASONS, fill_value=0).to_numpy()
        shares = counts / (counts.sum() or np.nan)
        return self._named(pd.DataFrame({"fate": END_REASONS, "tracks": counts, "share": shares}))

    @property
    def msd(self) -> pd.DataFrame:
        """Each track's mean squared displacement at each lag."""
        return self._measured.msd

    @property
    def traces(self) -> pd.DataFrame:
        """The mean reporter levels after birth and before division."""
        return self._measured.traces

    def cell_parts(self, frame_count: int | None = None) -> Iterator[pd.DataFrame]:
        """Yield the rows of `tracks` in parts, with reporter levels and ages.

        With `frame_count`, only the frames before that one are read.
        """
        for part in self._parts(frame_count):
            yield part[part["track_id"].isin(self.tracks["track_id"])]

    @cached_property
    def _tracks_of_right_size(self) -> pd.DataFrame:
        if not self.filters.limits_size:
            return self.all_tracks
        area_px = self.all_tracks["track_id"].map(self._measured.by_track["area_px"])
        return self.all_tracks[self.filters.right_size(area_px)]

    @cached_property
    def _measured(self) -> _Measured:
        axes = self.metadata.axes
        calibration = self.position.calibration()
        voxel_um = np.array([calibration.step_um(axis) for axis in axes], float)
        field_moves = self.position.field_moves()
        frame_counts = self.all_tracks.set_index("track_id")["frames"]
        by_track = []
        msd = []
        trace_sums = []
        for rows in self._whole_tracks():
            centres_px = rows[[f"{axis}_px" for axis in axes]].to_numpy()
            places_px = centres_px - field_moves.known_at(rows["frame"].to_numpy())
            measured = self._measured_tracks(rows, places_px, voxel_um)
            by_track.append(measured)

            is_long_enough = frame_counts[measured.index] >= self.filters.min_frames
            passes = self.filters.right_size(measured["area_px"]) & is_long_enough
            is_kept = rows["track_id"].isin(measured.index[passes]).to_numpy()
            rows = rows[is_kept]
            msd.append(motion.squared_displacements(rows, places_px[is_kept], voxel_um, self.times_min))
            trace_sums += reporters.trace_sums(rows, self.channels)
        return _Measured(
            by_track=pd.concat(by_track),
            msd=self._named(pd.concat(msd).sort_values(["track_id", "lag_frames"])),
            traces=self._named(reporters.aligned_traces(trace_sums)),
        )

    def _measured_tracks(self, rows: pd.DataFrame, places_px: Floats, voxel_um: Floats) -> pd.DataFrame:
        """By track id, the size, motion and reporter levels of some whole tracks."""
        by_track = rows.groupby("track_id")
        sizes = [name for name in ("area_px", "area_um2", "volume_um3") if name in rows]
        in_px = motion.paths_of(rows, places_px)
        in_um = motion.paths_of(rows, places_px * voxel_um)
        # Without units, directions are still known if a plane is taken to be as deep as a pixel is wide.
        with_directions = in_px if np.isnan(voxel_um).any() else in_um
        columns = [
            by_track[sizes].median(),
            by_track[SPEEDS].mean(),
            in_px[["path", "displacement"]].add_suffix("_px"),
            in_um[["path", "displacement"]].add_suffix("_um"),
            with_directions[["directionality", "persistence"]],
            by_track[reporters.level_columns(self.channels)].median(),
        ]
        return pd.concat(columns, axis=1)

    def _parts(self, frame_count: int | None = None) -> Iterator[pd.DataFrame]:
        """Yield the committed rows in parts of whole frames, with their reporter levels and ages."""
        dark_levels = DarkLevels(self._given_dark)
        committed = range(self.frames.stop)
        for part in self.position.table_parts(frames=committed[:frame_count]):
            rows = reporters.with_signals(part, self.channels)
            rows = reporters.with_ratios(rows, self.channels, dark_levels)
            yield reporters.with_ages(rows, self.all_tracks, self.times_min)

    def _whole_tracks(self) -> Iterator[pd.DataFrame]:
        """Yield the rows in which cells were seen, a few whole tracks at a time, sorted by track and frame."""
        last_frames = self.all_tracks.set_index("track_id")["last_frame"]
        waiting: list[pd.DataFrame] = []
        for part in self._parts():
            seen = part[~part["estimated"] & part["track_id"].isin(last_frames.index)]
            waiting.append(seen.select_dtypes("number"))
            ended = last_frames.index[last_frames <= part["frame"].to_numpy().max(initial=-1)]
            whole = pd.concat([rows[rows["track_id"].isin(ended)] for rows in waiting])
            waiting = [rows[~rows["track_id"].isin(ended)] for rows in waiting]
            waiting = [rows for rows in waiting if len(rows)]
            yield whole.sort_values(["track_id", "frame"], ignore_index=True)

    def _named(self, table: pd.DataFrame) -> pd.DataFrame:
        return with_position(table.reset_index(drop=True), self.position.name)


def _times_min(times_s: Floats) -> Floats:
    """The times in minutes, with any gap filled in. Times that do not advance are of no use, and become NaN."""
    known = np.flatnonzero(~np.isnan(times_s))
    if len(known) == len(times_s) == 1:
        return times_s / 60
    if len(known) < 2 or (np.diff(times_s[known]) <= 0).any():
        return np.full(len(times_s), np.nan)
    return np.interp(np.arange(len(times_s)), known, times_s[known]) / 60


def _as_of(tracks: pd.DataFrame, last_frame: int) -> pd.DataFrame:
    """The tracks as if the run had ended with this frame, and the number of `frames` of each."""
    tracks = tracks[tracks["first_frame"] <= last_frame]
    ends = tracks["last_frame"].fillna(last_frame).astype(int).clip(upper=last_frame)
    goes_on = ends == last_frame
    return tracks.assign(
        last_frame=ends,
        end_reason=tracks["end_reason"].mask(goes_on, "run ended"),
        complete_cycle=tracks["complete_cycle"] & ~goes_on,
        cycle_frames=tracks["cycle_frames"].mask(goes_on),
        cycle_min=tracks["cycle_min"].mask(goes_on),
        frames=ends - tracks["first_frame"] + 1,
    )
