"""What the figures of one position's single cells need, in memory that does not grow with its rows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from streamtrack.analysis.position import PositionAnalysis
from streamtrack.analysis.reporters import with_signals
from streamtrack.columns import Floats, Ints
from streamtrack.errors import StreamtrackError
from streamtrack.report.scales import Scales

MOST_LINEAGES = 12
MOST_LEAVES = 160
MOST_ROWS = 120_000
"""The most rows in each of the two samples: the largest lineages, and tracks drawn at random."""
MOST_POINTS_IN_TIME = 1000
"""More than that cannot be told apart in a figure."""


class SampledRows(NamedTuple):
    """The rows of the lineages that are shown, the places of tracks drawn at random, and each frame's quartiles."""

    lineages: pd.DataFrame
    paths: pd.DataFrame
    quartiles: pd.DataFrame


class CellSamples:
    """One position, with the lineages that are shown in detail. By default those are the largest."""

    def __init__(self, analysis: PositionAnalysis, lineages: list[int] | None = None) -> None:
        self.analysis = analysis
        self.position = analysis.position
        self.metadata = analysis.metadata
        self.channels = analysis.channels
        self.tracks = analysis.all_tracks
        self.frames = self.position.frames()[: len(analysis.times_min)]
        self.frame_step = max(1, len(analysis.times_min) // MOST_POINTS_IN_TIME)
        """The rows are sampled in every so many frames."""
        self._lineages = lineages
        time = Scales.of([analysis]).time
        self.time_label = time.label
        clocks = pd.DataFrame({"frame": np.arange(len(analysis.times_min)), "time_min": analysis.times_min})
        self._times = time.of(clocks).to_numpy()

    def times(self, frames: "Ints | pd.Series[int]") -> Floats:
        """The times of these frames, in the unit of `time_label`."""
        return np.asarray(self._times.take(np.asarray(frames), mode="clip"))

    @cached_property
    def shown(self) -> pd.DataFrame:
        """The tracks of the lineages that are shown in detail."""
        tracks = self.tracks
        if self._lineages is not None:
            unknown = set(self._lineages) - set(tracks["lineage_id"])
            if unknown:
                raise StreamtrackError(f"There is no lineage {min(unknown)}. See the column lineage_id of tracks().")
            return tracks[tracks["lineage_id"].isin(self._lineages)]
        sizes = tracks.groupby("lineage_id").agg(tracks=("frames", "size"), rows=("frames", "sum"))
        sizes = sizes.sort_values(["tracks", "rows"], ascending=False)
        leaves = (sizes["tracks"] + 1) // 2
        fits = (leaves.cumsum() <= MOST_LEAVES) & (sizes["rows"].cumsum() <= MOST_ROWS)
        chosen = tracks[tracks["lineage_id"].isin(sizes.index[: np.clip(fits.sum(), 1, MOST_LINEAGES)])]
        # One lineage alone can be too large, and then its first generations stand for it.
        return chosen if fits.any() else chosen[chosen["generation"] <= np.log2(MOST_LEAVES) + 1]

    @cached_property
    def rows(self) -> SampledRows:
        """All that the figures need of the rows, from one pass over them."""
        shuffled = self.tracks.sample(frac=1, random_state=0)
        rows_before = shuffled["frames"].cumsum().shift(fill_value=0)
        sampled_ids = shuffled["track_id"][rows_before < MOST_ROWS]
        lineages = []
        paths = []
        quartiles = []
        for part in self.position.table_parts(frames=range(0, self.analysis.frames.stop, self.frame_step)):
            rows = with_signals(part, self.channels)
            lineages.append(rows[rows["track_id"].isin(self.shown["track_id"])])
            paths.append(rows.loc[rows["track_id"].isin(sampled_ids), ["track_id", "frame", "y_px", "x_px"]])
            if self.channels and len(rows):
                levels = rows.groupby("frame")[[f"signal_{name}" for name in self.channels]]
                quartiles.append(levels.quantile(np.array([0.25, 0.5, 0.75])))
        return SampledRows(
            lineages=pd.concat(lineages).sort_values("track_id", kind="stable"),
            paths=pd.concat(paths).sort_values("track_id", kind="stable"),
            quartiles=pd.concat(quartiles) if quartiles else pd.DataFrame(),
        )

    @property
    def colours(self) -> list[str]:
        """The measurements that are worth colouring by, the likeliest first: reporters, area, the tracked channel."""
        metadata = self.metadata
        means = [f"mean_{name}" for name in self.channels]
        if metadata.layout.bare_points:
            return [*means, "speed_px_per_frame"]
        area = "area_um2" if metadata.ndim == 2 and self.position.calibration().pixel_size_um else "area_px"
        if not means:
            return [area]
        tracked_mean = means.pop(metadata.tracked_channel)
        return [*means, area, tracked_mean]
