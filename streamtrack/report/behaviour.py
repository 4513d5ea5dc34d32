"""Figures of what cells do: how they move, and how their reporters change through the cycle."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from streamtrack.analysis.experiment import Analysis
from streamtrack.columns import Floats
from streamtrack.report.colours import FAINT
from streamtrack.report.groups import Groups
from streamtrack.report.scales import Measure, Scales
from streamtrack.report.style import Chart, limits_with_zero, literal, new_figure, note, say_instead

MOST_CHANNELS = 4
FEWEST_FRAMES = 5
"""A shorter track is nearly always straight, and says little of how its cell moves."""
SHOWN_SHARE = 0.1
"""A mean curve is drawn as far as this share of its cells reach."""
NO_RATIO = "nothing to show.\nIn a crowded field, give the dark level with --dark."


def motion(analysis: Analysis) -> Chart:
    """How the tracks' speed, persistence and directionality are distributed."""
    table = analysis.motion()
    tracks = pd.concat([field.measured_tracks for field in analysis.fields], ignore_index=True)
    tracks = tracks[tracks["frames"] >= FEWEST_FRAMES]
    if not len(tracks):
        return note(f"There is no track of {FEWEST_FRAMES} frames or more.", table)
    speed = Scales.of(analysis.fields).speed
    groups = Groups(analysis)
    fast_speed = np.nan_to_num(speed.of(tracks).quantile(0.99))
    spans = {
        speed: (0, 1.2 * fast_speed or 1),
        Measure("persistence", "persistence"): (-1, 1),
        Measure("directionality", "directionality"): (0, 1),
    }
    figure, panels = new_figure(2.7, columns=3)
    for axes, (measure, span) in zip(panels, spans.items(), strict=True):
        for name, rows in groups.split(tracks):
            counts, edges = np.histogram(measure.of(rows).dropna().clip(*span), 20, span)
            axes.stairs(100 * counts / max(1, counts.sum()), edges, color=groups.colours[name], linewidth=1.5)
        axes.set(xlabel=measure.label, xlim=span)
    panels[0].set_ylabel("% of tracks")
    groups.add_legend(figure)
    return Chart(figure, table)


def msd(analysis: Analysis) -> Chart:
    """The mean squared displacement of each position's tracks, on logarithmic axes."""
    scales = Scales.of(analysis.fields)
    lag = scales.duration("lag", "lag")
    area = Measure("msd_um2", "MSD", "µm²") if scales.is_in_um else Measure("msd_px2", "MSD", "px²")
    by_lag = pd.concat([field.msd for field in analysis.fields]).groupby(["position", "lag_frames"], sort=False)
    table = by_lag[["lag_min", "msd_px2", "msd_um2"]].mean().assign(tracks=by_lag.size()).reset_index()
    shown = table[_is_well_founded(table, "tracks") & (area.of(table) > 0)].sort_values("lag_frames")
    if not len(shown):
        return note("No cell has moved.", table)
    groups = Groups(analysis)
    figure, (axes,) = new_figure(3.4)
    groups.draw_curves(axes, shown, lag.of(shown), area.of(shown))
    shortest = shown[shown["lag_frames"] == shown["lag_frames"].min()]
    lags = np.array([lag.of(shortest).mean(), lag.of(shown).max()])
    axes.plot(lags, area.of(shortest).mean() * lags / lags[0], ":", color=FAINT)
    axes.set(xscale="log", yscale="log", xlabel=lag.label, ylabel=area.label)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        low, high = axis.get_view_interval()
        axis.set_minor_formatter(NullFormatter() if high > 12 * low else StrMethodFormatter("{x:g}"))
    groups.add_legend(figure)
    return Chart(figure, table)


def aligned_traces(analysis: Analysis) -> Chart:
    """Each channel's level, and its ratio of nucleus to ring, before division and after birth."""
    table = analysis.traces()
    traces = pd.concat([field.traces for field in analysis.fields], ignore_index=True)
    if not len(traces):
        return note("No division with measured images is committed.", table)
    offset = Scales.of(analysis.fields).duration("offset")
    tracked = {field.metadata.tracked_channel_name for field in analysis.fields}
    levels = []
    for channel in traces["channel"].unique()[:MOST_CHANNELS]:
        levels.append((channel, "signal", "above background"))
        if channel not in tracked:  # the ring is defined as where the tracked label is not
            levels.append((channel, "ratio", "nucleus / ring"))
    groups = Groups(analysis)
    figure, panels = new_figure(0.6 + 1.9 * len(levels), len(levels), 2, sharex="col", sharey="row")
    for (channel, column, name), *pair in zip(levels, panels[::2], panels[1::2], strict=True):
        for axes, moment in zip(pair, ("division", "birth"), strict=True):
            rows = traces[(traces["channel"] == channel) & (traces["aligned_to"] == moment)]
            rows = rows[_is_well_founded(rows, "cells")].dropna(subset=column)
            groups.draw_curves(axes, rows, offset.of(rows), rows[column])
            if not len(rows):
                reason = NO_RATIO if column == "ratio" else "nothing to show."
                say_instead(axes, f"{literal(channel)}, {name}: {reason}")
        pair[0].set_ylim(limits_with_zero(np.concatenate([_heights(axes) for axes in pair])))
        pair[0].set_ylabel(f"{literal(channel, 22)}\n{name}")
    panels[-2].set_xlabel(f"time to division ({offset.unit})")
    panels[-1].set_xlabel(f"time since birth ({offset.unit})")
    groups.add_legend(figure)
    return Chart(figure, table)


def _heights(axes: Axes) -> Floats:
    """The y of every point of the lines in a panel."""
    return np.concatenate([np.zeros(0), *(np.asarray(line.get_ydata()) for line in axes.lines)])


def _is_well_founded(curves: pd.DataFrame, count: str) -> "pd.Series[bool]":
    """Which points of each position's curve rest on enough cells, as counted in the column `count`."""
    return curves[count] >= SHOWN_SHARE * curves.groupby("position")[count].transform("max")
