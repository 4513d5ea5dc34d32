"""Figures of whole populations: growth, cell cycles, health, and positions side by side."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from streamtrack.report.colours import ALARM, FAINT, MAIN, SECOND
from streamtrack.report.style import literal, new_figure, say_instead, time_label
from streamtrack.report.summary import Summary

MOST_COMPARED = 96
TROUBLES = ("focus", "cell count", "jolt", "turnover", "timestamps", "lag", "disk")


def growth(summary: Summary) -> Figure:
    figure, (axes,) = new_figure(3.3, width_in=5)
    times = summary.times[: len(summary.counts)]
    axes.plot(times[summary.first :], summary.counts[summary.first :], color=MAIN, label="cells")
    if summary.growth and summary.doubling:
        axes.plot(*summary.growth, "--", color=SECOND, label=f"doubling in {summary.doubling:.3g} {summary.unit}")
        axes.legend(frameon=False)
    axes.set(xlabel=time_label(summary), ylabel="cells in the field", ylim=(0, 1.08 * summary.counts.max(initial=1)))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def cycle_times(summary: Summary) -> Figure:
    figure, (axes,) = new_figure(3.3, width_in=5)
    complete, cut = summary.lives
    if not len(complete) + len(cut):
        say_instead(axes, "No cell divided.")
        return figure
    # Whole frames to a bin, or some bins would hold one frame more than others.
    step, longest = float(np.median(np.diff(summary.times))), np.concatenate([complete, cut]).max()
    width = step * np.ceil(longest / step / 25 + 1e-9)
    bins = np.arange(-step / 2, longest + width, width).tolist()
    median = f", median {np.median(complete):.3g} {summary.unit}" if len(complete) else ""
    axes.hist(complete, bins, color=MAIN, label=f"{len(complete):,} complete{median}")
    axes.hist(
        cut, bins, histtype="step", color=FAINT, linewidth=1.5, label=f"{len(cut):,} cut short: at least this long"
    )
    axes.set(xlabel=f"from birth to division ({summary.unit})", ylabel="cells", ylim=(0, 1.3 * axes.get_ylim()[1]))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False, loc="upper left")
    return figure


def health(summary: Summary) -> Figure:
    frames, tracks = summary.frames, summary.tracks
    odd = [
        tracks["first_frame"][tracks["start_reason"] == "appeared"],
        tracks["last_frame"][tracks["end_reason"] == "lost"],
    ]
    panels = {
        "detections": frames["cells"].to_numpy(float, na_value=np.nan),
        "appeared\nor lost": np.bincount(np.concatenate(odd), minlength=len(frames)).astype(float),
        "sharpness": frames["sharpness"].to_numpy(),
        "drift (px)": np.hypot(*frames[["drift_y_px", "drift_x_px"]].to_numpy().T),
        "lag (s)": frames["lag_s"].to_numpy(),
    }
    panels = {name: values for name, values in panels.items() if name == "detections" or not np.isnan(values).all()}
    figure, every = new_figure(0.6 + 0.95 * len(panels), len(panels), sharex=True)
    warned = [event.frame for event in summary.position.log("warning").values() if event.reason in TROUBLES]
    for axes, (name, values) in zip(every, panels.items(), strict=True):
        axes.plot(summary.times[summary.first :], values[summary.first :], color=MAIN, linewidth=1)
        for marked, colour in (
            (frames["frame"][frames["missing"] & (frames["frame"] > summary.first)], FAINT),
            (np.array(warned, int), ALARM),
        ):
            if len(marked):
                axes.vlines(summary.at(marked), 0, 1, color=colour, linewidth=0.8, transform=axes.get_xaxis_transform())
        axes.set_ylabel(name, rotation=0, ha="right", va="center")
        axes.set_ylim(0, 1.15 * np.nanmax(values, initial=0) or 1)
    every[-1].set_xlabel(time_label(summary))
    return figure


def comparison(summaries: Sequence[Summary]) -> Figure:
    """A row for each position. Times are in the first one's unit, and left out for any whose own is frames."""
    summaries, unit = summaries[:MOST_COMPARED], summaries[0].unit
    seconds = {"h": 3600, "min": 60, "s": 1}
    figure, (cells, doubling, cycles) = new_figure(1 + 0.24 * len(summaries), columns=3, sharey=True)
    for row, own in enumerate(summaries):
        factor = 1 if own.unit == unit else seconds.get(own.unit, np.nan) / seconds.get(unit, np.nan)
        if len(own.counts) > own.first:
            cells.plot(own.counts[[own.first, -1]], [row, row], color=FAINT, marker="o", markevery=[0], markersize=4)
            cells.plot(own.counts[-1], row, "o", color=MAIN)
        doubling.plot((own.doubling or np.nan) * factor, row, "o", color=SECOND)
        if len(own.lives[0]):
            low, middle, high = np.percentile(own.lives[0] * factor, [25, 50, 75])
            cycles.plot([low, middle, high], [row] * 3, color=MAIN, marker="o", markevery=[1])
    cells.set_yticks(range(len(summaries)), [literal(own.position.name[-30:]) for own in summaries])
    cells.set_ylim(len(summaries) - 0.5, -0.5)
    labels = "cells, first and last", f"doubling time ({unit})", f"complete cycles: quartiles ({unit})"
    for axes, label in zip((cells, doubling, cycles), labels, strict=True):
        most = np.nanmax([0, *(x for line in axes.lines for x in np.ravel(line.get_xdata()))])
        axes.set(xlabel=label, xlim=(0, 1.08 * most or 1), **({} if most else {"xticks": []}))
        axes.grid(axis="y", color="0.93")
    return figure
