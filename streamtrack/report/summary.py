"""What the figures of one position need, in memory that does not grow with its rows."""

from functools import cached_property

import numpy as np
import pandas as pd

from streamtrack.columns import Floats, Ints
from streamtrack.errors import StreamtrackError
from streamtrack.runs.position import Position

MOST_LINEAGES, MOST_LEAVES = 12, 160
LEAST_GROWTH = 1.3
MOST_ROWS = 120_000
"""Of each of the two samples: the largest lineages, and tracks drawn at random."""


class Summary:
    def __init__(self, position: Position, lineages: list[int] | None = None) -> None:
        """`lineages` are those to show in detail. By default they are the largest."""
        self.position, self._lineages = position, lineages
        self.facts, self.frames, self.tracks = position.facts(), position.frames(), position.tracks()
        self.channels: list[str] = self.facts["channels"]
        times_s = self.frames["time_s"].to_numpy()
        known = np.flatnonzero(~np.isnan(times_s))
        self.first = int(self.frames["missing"].to_numpy().argmin()) if len(self.frames) else 0
        """The first frame that was taken."""
        self.unit, self.times = "frames", np.arange(len(times_s), dtype=float)
        """The time of each frame, and its unit."""
        if len(known) > 1 and (np.diff(times_s[known]) > 0).all():
            span_s = times_s[known[-1]] - times_s[known[0]]
            self.unit, seconds = ("h", 3600) if span_s >= 7200 else ("min", 60) if span_s >= 120 else ("s", 1)
            self.times = np.interp(self.times, known, times_s[known]) / seconds
        self.tracks["last_frame"] = self.tracks["last_frame"].fillna(self.facts["frontier"]).astype(int)

    def at(self, frames: "Ints | pd.Series[int]") -> Floats:
        return np.asarray(self.times.take(np.asarray(frames), mode="clip"))

    @cached_property
    def counts(self) -> Ints:
        """Tracks alive in each committed frame. False detections are not among them, and cells in a gap are."""
        size = self.facts["frontier"] + 2
        starts, ends = (
            np.bincount(own, minlength=size) for own in (self.tracks["first_frame"], self.tracks["last_frame"] + 1)
        )
        return np.asarray((starts[:size] - ends[:size]).cumsum()[:-1])

    @cached_property
    def growth(self) -> tuple[Floats, Floats] | None:
        """Times and counts of an exponential fit to the half of the run that grew fastest, if the run grew at all.

        A fit to all of it would mix the growth with the lag before it and the confluence after.
        """
        seen = np.flatnonzero(self.counts)
        # Cells also enter and leave, so a small rise is no growth.
        if len(seen) < 10 or self.counts.max() < LEAST_GROWTH * np.median(self.counts[seen[:5]]):
            return None
        halves = [seen[start : start + len(seen) // 2] for start in np.linspace(0, len(seen) // 2, 11).astype(int)]
        fits = [(np.polyfit(self.times[half], np.log2(self.counts[half]), 1), self.times[half]) for half in halves]
        line, times = max(fits, key=lambda fit: fit[0][0])
        return (times, 2 ** np.polyval(line, times)) if line[0] * np.ptp(times) > np.log2(1.1) else None

    @property
    def doubling(self) -> float | None:
        return float(np.ptp(self.growth[0]) / np.ptp(np.log2(self.growth[1]))) if self.growth else None

    @cached_property
    def lives(self) -> tuple[Floats, Floats]:
        """How long the complete cycles lasted, and how long those were seen that have a birth or a division only."""
        tracks = self.tracks
        seen = self.at(tracks["last_frame"] + 1) - self.at(tracks["first_frame"])
        cut = (tracks["start_reason"] == "born") != (tracks["end_reason"] == "divided")
        return seen[tracks["complete_cycle"]], seen[cut]

    @property
    def divisions(self) -> int:
        return int((self.tracks["end_reason"] == "divided").sum())

    @cached_property
    def shown(self) -> pd.DataFrame:
        """The tracks of the lineages that are shown in detail."""
        tracks = self.tracks.assign(rows=self.tracks["last_frame"] - self.tracks["first_frame"] + 1)
        if self._lineages is not None:
            if unknown := set(self._lineages) - set(tracks["lineage_id"]):
                raise StreamtrackError(f"There is no lineage {min(unknown)}. See the column lineage_id of tracks().")
            return tracks[tracks["lineage_id"].isin(self._lineages)]
        sizes = tracks.groupby("lineage_id")["rows"].agg(["size", "sum"]).sort_values(["size", "sum"], ascending=False)
        fits = (((sizes["size"] + 1) // 2).cumsum() <= MOST_LEAVES) & (sizes["sum"].cumsum() <= MOST_ROWS)
        chosen = tracks[tracks["lineage_id"].isin(sizes.index[: np.clip(fits.sum(), 1, MOST_LINEAGES)])]
        # One lineage alone can be too large, and then its first generations stand for it.
        return chosen[chosen["generation"] <= np.log2(MOST_LEAVES) + 1] if not fits.any() else chosen

    @cached_property
    def rows(self) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """In one pass: the rows of `shown`, the places of a sample of tracks, and each frame's quartiles of signal."""
        order = self.tracks.sample(frac=1, random_state=0)
        sampled = order["track_id"][
            (order["last_frame"] - order["first_frame"]).cumsum().shift(fill_value=0) < MOST_ROWS
        ]
        every = max(1, len(self.times) // 1000)  # more points than that cannot be told apart
        shown, paths, quartiles = [], [], []
        for part in self.position.table_parts(frames=range(self.facts["frontier"] + 1)):
            signal = part.assign(**{f"signal_{k}": part[f"mean_{k}"] - part[f"background_{k}"] for k in self.channels})
            signal = signal[signal["frame"] % every == 0]
            shown.append(signal[signal["track_id"].isin(self.shown["track_id"])])
            paths.append(signal.loc[signal["track_id"].isin(sampled), ["track_id", "frame", "y_px", "x_px"]])
            if self.channels and len(signal):
                levels = signal.groupby("frame")[[f"signal_{name}" for name in self.channels]]
                quartiles.append(levels.quantile(np.array([0.25, 0.5, 0.75])))
        by_track = (pd.concat(own).sort_values("track_id", kind="stable") for own in (shown, paths))
        return next(by_track), next(by_track), pd.concat(quartiles) if quartiles else pd.DataFrame()

    @property
    def colours(self) -> list[str]:
        """Measurements that are worth colouring by, the likeliest first: reporters, area, the tracked channel."""
        means = [f"mean_{name}" for name in self.channels]
        if self.position.of_points():
            return [*means, "speed_px_per_frame"]
        flat = self.facts["ndim"] == 2
        tracked = [means.pop(self.facts["tracked"])] if means else []
        return [*means, "area_um2" if flat and self.position.calibration().pixel_size_um else "area_px", *tracked]
