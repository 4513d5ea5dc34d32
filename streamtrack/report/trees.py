"""The figure of a position's family trees."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from streamtrack.errors import StreamtrackError
from streamtrack.report.samples import CellSamples
from streamtrack.report.style import NO_TRACKS, Chart, literal, new_figure, note

END_MARKERS = {"died": "+", "fused": "o", "lost": "x"}
GAP_BETWEEN_TREES = 0.8


def lineage_trees(cells: CellSamples, colour: str | None = None) -> Chart:
    """The lineages that are shown in detail, coloured by a column of the table."""
    rows = cells.rows.lineages
    colour = colour or cells.colours[0]
    measurements = list(rows.select_dtypes(["number", "bool"]).columns)
    if colour not in measurements:
        raise StreamtrackError(f"There is no measurement {colour!r}. Choose from: {', '.join(measurements)}.")
    numbers = rows[list(dict.fromkeys(["track_id", "parent_id", "frame", "time_s", colour]))]
    if not len(rows):
        return note(NO_TRACKS, numbers)
    heights = _heights(cells.shown)
    line_count = max(heights.values(), default=0) + 1
    figure, (axes,) = new_figure(float(np.clip(1.2 + 0.11 * line_count, 2.2, 9)))
    _draw_branches(axes, cells, heights)

    # Each row is a short line of its own, from its frame to the next.
    times = np.column_stack([cells.times(rows["frame"]), cells.times(rows["frame"] + cells.frame_step)])
    row_heights = rows["track_id"].map(heights).to_numpy()
    segments = np.dstack([times, np.column_stack([row_heights, row_heights])])
    width = float(np.clip(350 / line_count, 1.6, 4))
    lines = LineCollection(list(segments), linewidths=width, rasterized=True, antialiased=False)
    values = rows[colour].to_numpy(float)
    lines.set_array(values)
    axes.add_collection(lines)
    if np.isfinite(values).any():
        lines.set_clim(*np.nanpercentile(values, [2, 98]))
        figure.colorbar(lines, ax=axes, label=literal(colour), shrink=min(1, 2.5 / figure.get_figheight()), pad=0.01)

    founders = cells.shown["track_id"][cells.shown["parent_id"] == 0].tolist()
    axes.set_yticks([heights[founder] for founder in founders], list(map(str, founders)))
    axes.set(xlabel=cells.time_label, ylabel="lineage", ylim=(line_count, -1))
    axes.spines["left"].set_visible(False)
    axes.tick_params(left=False)
    return Chart(figure, numbers)


def _draw_branches(axes: Axes, cells: CellSamples, heights: dict[int, float]) -> None:
    """Draw a grey line for each track, join it to its mother, and mark how it ends."""
    tracks = cells.shown
    y = tracks["track_id"].map(heights)
    start = cells.times(tracks["first_frame"])
    end = cells.times(tracks["last_frame"] + 1)
    is_born = (tracks["parent_id"] > 0).to_numpy()
    axes.hlines(y, start, end, color="0.8", linewidth=1)
    axes.vlines(start[is_born], y[is_born], tracks["parent_id"][is_born].map(heights), color="0.55", linewidth=0.7)
    for reason, marker in END_MARKERS.items():
        has_ended = (tracks["end_reason"] == reason).to_numpy()
        axes.plot(end[has_ended], y[has_ended], marker, color="0.2", markersize=5, fillstyle="none", zorder=3)


def _heights(tracks: pd.DataFrame) -> dict[int, float]:
    """By track id, its line in the figure. Each leaf has one of its own, and a mother lies between her daughters."""
    daughters: dict[int, list[int]] = {}
    for track_id, parent_id in tracks[["track_id", "parent_id"]].to_numpy().tolist():
        daughters.setdefault(parent_id, []).append(track_id)
    heights: dict[int, float] = {}
    next_line = 0.0
    for founder in daughters.get(0, ()):
        pending = [founder]
        mothers = []
        while pending:
            track_id = pending.pop()
            if track_id in daughters:
                mothers.append(track_id)
                pending += daughters[track_id]
            else:
                heights[track_id] = next_line
                next_line += 1
        for mother in reversed(mothers):
            heights[mother] = float(np.mean([heights[daughter] for daughter in daughters[mother]]))
        next_line += GAP_BETWEEN_TREES
    return heights
