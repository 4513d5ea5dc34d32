"""Figures of single cells: reporter traces, trajectories and divisions."""

import math

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection

from streamtrack.columns import Floats
from streamtrack.report.colours import FAINT, MAIN, track_colours
from streamtrack.report.pictures import BIRTH_IN_STRIP_PX, film_strip
from streamtrack.report.samples import CellSamples
from streamtrack.report.style import NO_TRACKS, WIDTH_IN, Chart, literal, new_figure, note
from streamtrack.updates import Rows

MOST_TRACED_LINEAGES = 3
MOST_CHANNELS = 6
MOST_STRIPS = 12
DIMMED_WHITE = 330
"""The grey level that would be white. It lies above 255, so that the paths stand out from the picture."""


def traces(cells: CellSamples) -> Chart:
    """A few lineages against the whole population, for each channel."""
    channels = cells.channels[:MOST_CHANNELS]
    rows = cells.rows.lineages
    quartiles = cells.rows.quartiles
    if not len(quartiles):
        return note(NO_TRACKS if channels else "There were no images to measure.", quartiles)
    figure, panels = new_figure(0.6 + 2.1 * len(channels), len(channels), sharex=True)
    lineage_ids = cells.shown["lineage_id"].value_counts().index[:MOST_TRACED_LINEAGES]
    lineage_of_row = rows["track_id"].map(cells.shown.set_index("track_id")["lineage_id"])
    for axes, channel in zip(panels, channels, strict=True):
        signal = f"signal_{channel}"
        spread = quartiles[signal].unstack().dropna()
        times = cells.times(spread.index.to_numpy())
        label = "all cells: middle half"
        axes.fill_between(times, spread[0.25], spread[0.75], color=FAINT, alpha=0.3, linewidth=0, label=label)
        axes.plot(times, spread[0.5], color="0.25", linewidth=1.5, label="median")
        for number, lineage_id in enumerate(lineage_ids):
            family = rows[lineage_of_row == lineage_id].dropna(subset=signal)
            lines = _by_track(family, np.column_stack([cells.times(family["frame"]), family[signal]]))
            label = f"lineage {lineage_id}"
            axes.add_collection(
                LineCollection(lines, colors=f"C{number}", linewidths=0.8, label=label, rasterized=True)
            )
        axes.autoscale()
        axes.set_ylabel(f"{literal(channel, 24)}\nmean above background")
    panels[0].legend(frameon=False, ncols=5, loc="lower left", bbox_to_anchor=(0, 1), fontsize="small")
    panels[-1].set_xlabel(cells.time_label)
    traced = rows.loc[lineage_of_row.isin(lineage_ids), ["track_id", "frame", *quartiles.columns]]
    spreads = quartiles.rename_axis(["frame", "quantile"]).reset_index()
    return Chart(figure, pd.concat([spreads, traced]))


def trajectories(cells: CellSamples) -> Chart:
    """The cells' paths over the last committed picture, in the colours of their lineages."""
    paths = cells.rows.paths
    if cells.metadata.shape:
        height, width = cells.metadata.shape[-2:]
    else:
        height, width = paths[["y_px", "x_px"]].to_numpy().max(axis=0, initial=1)
    pixel_size_um = cells.position.calibration().pixel_size_um
    unit = "µm" if pixel_size_um else "px"
    scale = pixel_size_um or 1
    left, right, bottom, top = (np.array([0, width, height, 0]) - 0.5) * scale
    figure, (axes,) = new_figure(float(np.clip(WIDTH_IN * height / width, 2, 7.5)))
    frames = cells.frames
    taken = frames["frame"][~frames["missing"] & (frames["frame"] <= cells.metadata.frontier)]
    picture = cells.position.preview(int(taken.iloc[-1])) if len(taken) else None
    if picture is not None:
        axes.imshow(picture, cmap="gray", vmin=0, vmax=DIMMED_WHITE, extent=(left, right, bottom, top))

    lineage_ids = cells.tracks.set_index("track_id")["lineage_id"][paths["track_id"].unique()].to_numpy()
    lines = _by_track(paths, paths[["x_px", "y_px"]].to_numpy() * scale)
    colours = track_colours(lineage_ids) / 255
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=_line_width(len(lines)), rasterized=True))
    axes.set(xlim=(left, right), ylim=(bottom, top), xlabel=f"x ({unit})", ylabel=f"y ({unit})")
    axes.set(aspect="equal", facecolor="black")
    if len(lines) < len(cells.tracks):
        axes.set_title(f"{len(lines):,} of {len(cells.tracks):,} tracks, at random", loc="left", fontsize="medium")
    return Chart(figure, paths)


def division_gallery(cells: CellSamples) -> Chart:
    """Film strips of committed divisions, spread evenly over the run."""
    daughters = cells.tracks[cells.tracks["parent_id"] > 0]
    birth_frames = daughters.groupby("parent_id")["first_frame"].min().sort_values(kind="stable")
    evenly = np.linspace(0, len(birth_frames) - 1, min(MOST_STRIPS, len(birth_frames)))
    chosen = birth_frames.iloc[np.unique(evenly.round().astype(int))]
    if not len(chosen):
        return note("There is no committed division.", chosen.reset_index())
    line_count = math.ceil(len(chosen) / 2)
    figure, panels = new_figure(0.35 + 0.98 * line_count, line_count, 2)
    for axes in panels:
        axes.set_axis_off()
    diameter_px = float(cells.frames["diameter_px"].median())
    for axes, (mother_id, frame) in zip(panels, chosen.items(), strict=False):
        rows = cells.position.rows(frame, frame + 1)
        newborn = rows[rows.parent_id == mother_id]
        axes.imshow(film_strip(cells.position, newborn, diameter_px), interpolation="none")
        axes.axvline(BIRTH_IN_STRIP_PX, color=MAIN, linewidth=1.5)
        axes.set_title(_division_words(newborn), loc="left", fontsize="small", pad=2)
    return Chart(figure, chosen.reset_index())


def _division_words(newborn: Rows) -> str:
    daughters = " and ".join(map(str, newborn.track_id))
    confidence = np.floor(100 * newborn.confidence.min()) / 100
    return f"frame {newborn.frame[0]}: {newborn.parent_id[0]} into {daughters}, {confidence:.0%} sure"


def _line_width(path_count: int) -> float:
    if path_count < 100:
        return 1.4
    return 0.8 if path_count < 1500 else 0.4


def _by_track(rows: pd.DataFrame, points: Floats) -> list[Floats]:
    """The points of each track. There is a point for each row, and the rows are sorted by track."""
    return np.split(points, np.flatnonzero(np.diff(rows["track_id"])) + 1) if len(rows) else []
