"""Figures of single cells: lineage trees, reporter traces, trajectories and divisions."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection

from streamtrack.columns import Floats
from streamtrack.errors import StreamtrackError
from streamtrack.report.colours import FAINT, MAIN, track_colours
from streamtrack.report.pictures import STRIP_FRAMES, TILE_PX, film_strip
from streamtrack.report.style import WIDTH_IN, Chart, literal, new_figure, note
from streamtrack.report.summary import Summary

MOST_TRACED, MOST_PANELS, MOST_STRIPS = 3, 6, 12
NO_TRACKS = "There is no committed track."
END_MARKERS = {"died": "+", "fused": "o", "lost": "x"}


def lineage_trees(summary: Summary, colour: str | None = None) -> Chart:
    """The lineages that are shown in detail, coloured by a column of the table."""
    tracks = summary.shown
    rows = summary.samples.lineages
    colour = colour or summary.colours[0]
    if colour not in (numbers := list(rows.select_dtypes(["number", "bool"]))):
        raise StreamtrackError(f"There is no measurement {colour!r}. Choose from: {', '.join(map(str, numbers))}.")
    shown = rows[list(dict.fromkeys(["track_id", "parent_id", "frame", "time_s", colour]))]
    if not len(rows):
        return note(NO_TRACKS, shown)
    height = _heights(tracks)
    leaves = max(height.values(), default=0) + 1
    figure, (axes,) = new_figure(float(np.clip(1.2 + 0.11 * leaves, 2.2, 9)))
    y, start, end = (
        tracks["track_id"].map(height),
        summary.at(tracks["first_frame"]),
        summary.at(tracks["last_frame"] + 1),
    )
    born = (tracks["parent_id"] > 0).to_numpy()
    axes.hlines(y, start, end, color="0.8", linewidth=1)
    axes.vlines(start[born], y[born], tracks["parent_id"][born].map(height), color="0.55", linewidth=0.7)
    stride = np.diff(np.unique(rows["frame"])).min(initial=10**9) if rows["frame"].nunique() > 1 else 1
    x, y_rows = (
        np.column_stack([summary.at(rows["frame"]), summary.at(rows["frame"] + stride)]),
        rows["track_id"].map(height),
    )
    values = rows[colour].to_numpy(float)
    width = float(np.clip(350 / leaves, 1.6, 4))
    lines = LineCollection(
        np.dstack([x, np.column_stack([y_rows] * 2)]).tolist(), linewidths=width, rasterized=True, antialiased=False
    )
    lines.set_array(values)
    axes.add_collection(lines)
    if np.isfinite(values).any():
        lines.set_clim(*np.nanpercentile(values, [2, 98]))
        figure.colorbar(lines, ax=axes, label=literal(colour), shrink=min(1, 2.5 / figure.get_figheight()), pad=0.01)
    for reason, marker in END_MARKERS.items():
        ended = (tracks["end_reason"] == reason).to_numpy()
        axes.plot(end[ended], y[ended], marker, color="0.2", markersize=5, fillstyle="none")
    roots = tracks["track_id"][~born].tolist()
    axes.set_yticks([height[root] for root in roots], list(map(str, roots)))
    axes.set(xlabel=summary.time_label, ylabel="lineage", ylim=(leaves, -1))
    axes.spines["left"].set_visible(False)
    axes.tick_params(left=False)
    return Chart(figure, shown)


def traces(summary: Summary) -> Chart:
    """A few lineages against the whole population, for each channel."""
    channels = summary.channels[:MOST_PANELS]
    rows, _, quartiles = summary.samples
    if not len(quartiles):
        return note(NO_TRACKS if channels else "There were no images to measure.", quartiles)
    figure, every = new_figure(0.6 + 2.1 * len(channels), len(channels), sharex=True)
    lineages = summary.shown["lineage_id"].value_counts().index[:MOST_TRACED]
    lineage_of = rows["track_id"].map(summary.shown.set_index("track_id")["lineage_id"])
    for axes, channel in zip(every, channels, strict=True):
        spread = quartiles[f"signal_{channel}"].unstack().dropna()
        times = summary.at(spread.index.to_numpy())
        axes.fill_between(
            times, spread[0.25], spread[0.75], color=FAINT, alpha=0.3, linewidth=0, label="all cells: middle half"
        )
        axes.plot(times, spread[0.5], color="0.25", linewidth=1.5, label="median")
        for k, lineage in enumerate(lineages):
            own = rows[lineage_of == lineage].dropna(subset=f"signal_{channel}")
            lines = _paths(own, np.column_stack([summary.at(own["frame"]), own[f"signal_{channel}"]]))
            axes.add_collection(
                LineCollection(lines, colors=f"C{k}", linewidths=0.8, label=f"lineage {lineage}", rasterized=True)
            )
        axes.autoscale()
        axes.set_ylabel(f"{literal(channel, 24)}\nmean above background")
    every[0].legend(frameon=False, ncols=5, loc="lower left", bbox_to_anchor=(0, 1), fontsize="small")
    every[-1].set_xlabel(summary.time_label)
    traced = rows.loc[lineage_of.isin(lineages), ["track_id", "frame", *quartiles.columns]]
    spreads = quartiles.rename_axis(["frame", "quantile"]).reset_index()
    return Chart(figure, pd.concat([spreads, traced]))


def trajectories(summary: Summary) -> Chart:
    """Over the last committed picture, in the colours of the lineages."""
    paths = summary.samples.paths
    shape = summary.metadata.shape
    height, width = shape[-2:] if shape else (np.append(paths[name], 1).max() for name in ("y_px", "x_px"))
    figure, (axes,) = new_figure(float(np.clip(WIDTH_IN * height / width, 2, 7.5)))
    pixel = summary.position.calibration().pixel_size_um
    seen = summary.frames["frame"][~summary.frames["missing"] & (summary.frames["frame"] <= summary.metadata.frontier)]
    extent: Any = (np.array([0, width, height, 0]) - 0.5) * (pixel or 1)
    if len(seen) and (grey := summary.position.preview(int(seen.iloc[-1]))) is not None:
        axes.imshow(grey, cmap="gray", vmin=0, vmax=330, extent=extent)
    lineages = summary.tracks.set_index("track_id")["lineage_id"][paths["track_id"].unique()].to_numpy()
    lines = _paths(paths, paths[["x_px", "y_px"]].to_numpy() * (pixel or 1))
    thickness = 1.4 if len(lines) < 100 else 0.8 if len(lines) < 1500 else 0.4
    axes.add_collection(
        LineCollection(lines, colors=track_colours(lineages) / 255, linewidths=thickness, rasterized=True)
    )
    unit = "µm" if pixel else "px"
    axes.set(
        xlim=extent[:2], ylim=extent[2:], xlabel=f"x ({unit})", ylabel=f"y ({unit})", aspect="equal", facecolor="black"
    )
    if len(lines) < len(summary.tracks):
        axes.set_title(f"{len(lines):,} of {len(summary.tracks):,} tracks, at random", loc="left", fontsize="medium")
    return Chart(figure, paths)


def division_gallery(summary: Summary) -> Chart:
    """Committed divisions, spread evenly over the run."""
    births = summary.tracks.query("parent_id > 0").groupby("parent_id")["first_frame"].min().sort_values(kind="stable")
    spread = np.unique(np.linspace(0, len(births) - 1, min(MOST_STRIPS, len(births))).round().astype(int))
    newborn = ((mother, summary.position.rows(frame, frame + 1)) for mother, frame in births.iloc[spread].items())
    chosen = [rows[rows.parent_id == mother] for mother, rows in newborn]
    shown = births.iloc[spread].reset_index()
    if not chosen:
        return note("There is no committed division.", shown)
    lines = -(-len(chosen) // 2)
    figure, every = new_figure(0.35 + 0.98 * lines, lines, 2)
    for axes in every:
        axes.set_axis_off()
    diameter = float(summary.frames["diameter_px"].median())
    for axes, division in zip(every, chosen, strict=False):
        axes.imshow(film_strip(summary.position, division, diameter), interpolation="none")
        axes.axvline(-STRIP_FRAMES.start * (TILE_PX + 2) - 0.5, color=MAIN, linewidth=1.5)
        daughters = " and ".join(map(str, division.track_id))
        sure = np.floor(100 * division.confidence.min()) / 100
        axes.set_title(
            f"frame {division.frame[0]}: {division.parent_id[0]} into {daughters}, {sure:.0%} sure",
            loc="left",
            fontsize="small",
            pad=2,
        )
    return Chart(figure, shown)


def _heights(tracks: pd.DataFrame) -> dict[int, float]:
    """Each leaf gets a line of its own, and each mother lies between her daughters."""
    children: dict[int, list[int]] = {}
    for track, parent in tracks[["track_id", "parent_id"]].to_numpy().tolist():
        children.setdefault(parent, []).append(track)
    height, line = dict[int, float](), 0.0
    for root in children.get(0, ()):
        pending, mothers = [root], []
        while pending:
            if (track := pending.pop()) in children:
                mothers.append(track)
                pending += children[track]
            else:
                height[track], line = line, line + 1
        for mother in reversed(mothers):
            height[mother] = float(np.mean([height[daughter] for daughter in children[mother]]))
        line += 0.8
    return height


def _paths(rows: pd.DataFrame, points: Floats) -> list[Floats]:
    """One for each track of rows that are sorted by it."""
    return np.split(points, np.flatnonzero(np.diff(rows["track_id"])) + 1) if len(rows) else []
