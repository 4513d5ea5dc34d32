"""Figures of whole populations: growth, cell cycles, relatives and fates."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from streamtrack.analysis.cycles import MOTHER_DAUGHTER, SISTERS, correlation
from streamtrack.analysis.experiment import Analysis
from streamtrack.reasons import END_REASONS
from streamtrack.report.colours import FAINT, FATE_COLOURS, POOLED
from streamtrack.report.groups import Groups
from streamtrack.report.scales import Scales
from streamtrack.report.style import NO_FRAMES, NO_TRACKS, Chart, literal, most_lines, new_figure, note, say_instead
from streamtrack.runs.tables import stacked


def growth(analysis: Analysis) -> Chart:
    """The cells in the field, and beside them the growth that divisions and deaths alone give."""
    table = analysis.growth()
    if not len(table):
        return note(NO_FRAMES, table)
    time = Scales.of(analysis.fields).time
    groups = Groups(analysis)
    figure, (counts, folds) = new_figure(3.3, columns=2, sharex=True)
    groups.draw_curves(counts, table, time.of(table), table["cells"])
    counts.set(xlabel=time.label, ylabel="cells in the field", ylim=(0, 1.08 * max(1, table["cells"].max())))
    counts.yaxis.set_major_locator(MaxNLocator(integer=True))
    groups.draw_curves(folds, table, time.of(table), table["fold_growth"])
    folds.set_yscale("log", base=2)
    folds.yaxis.set_major_formatter(StrMethodFormatter("{x:g}×"))
    limits = min(0.8, table["fold_growth"].min() / 1.1), max(2.1, 1.1 * table["fold_growth"].max())
    folds.set(xlabel=time.label, ylabel="growth by divisions and deaths", ylim=limits)
    groups.add_legend(figure)
    return Chart(figure, table)


def cycle_times(analysis: Analysis) -> Chart:
    """The Kaplan-Meier curves, and beside them the ages at which cells divided or were last seen."""
    table = analysis.survival()
    if not len(table):
        return note(_why_no_cycles(analysis), table)
    age = Scales.of(analysis.fields).duration("age", "age")
    groups = Groups(analysis)
    figure, (curves, histogram) = new_figure(3.3, columns=2, sharex=True)
    # A step is drawn from the height before it to the height after it.
    before = table.assign(undivided=table.groupby("position")["undivided"].shift(fill_value=1.0))
    births = before.drop_duplicates("position").assign(**{age.column: 0})
    steps = pd.concat([births, before, table]).sort_index(kind="stable").reset_index(drop=True)
    groups.draw_curves(curves, steps, age.of(steps), steps["undivided"])
    curves.axhline(0.5, color=FAINT, linewidth=0.8, linestyle=":")
    curves.set(xlabel=age.label, ylabel="cells that have not divided", ylim=(0, 1.03))
    curves.yaxis.set_major_formatter(PercentFormatter(1))

    cycles = stacked(field.cycles for field in analysis.fields)
    all_frames = cycles["age_frames"].sum()
    interval = age.of(cycles).sum() / all_frames if all_frames else 1
    _draw_ages(histogram, age.of(cycles), cycles["divided"], interval)
    histogram.set(xlabel=age.label, ylabel="cells of all positions" if len(analysis.fields) > 1 else "cells")
    groups.add_legend(figure)
    return Chart(figure, table)


def relatives(analysis: Analysis) -> Chart:
    """Each cell's cycle against that of her sister, and of her mother."""
    table = analysis.relatives()
    if not len(table):
        return note("The movie holds too few complete cycles to compare relatives.", table)
    scales = Scales.of(analysis.fields)
    first = scales.duration("cycle")
    second = scales.duration("other_cycle")
    groups = Groups(analysis)
    figure, panels = new_figure(3.8, columns=2)
    limits = 0, 1.08 * max(first.of(table).max(), second.of(table).max())
    names = {SISTERS: ("one sister", "the other"), MOTHER_DAUGHTER: ("the mother", "her daughter")}
    for axes, (relation, (x_name, y_name)) in zip(panels, names.items(), strict=True):
        pairs = table[table["relation"] == relation]
        if not len(pairs):
            say_instead(axes, f"There is no pair of the kind {relation}.")
            continue
        axes.plot(limits, limits, color="0.85", linewidth=1)
        for name, rows in groups.split(pairs):
            look = {"color": groups.colours[name], "alpha": 0.5, "markersize": 4, "rasterized": len(pairs) > 2000}
            axes.plot(first.of(rows), second.of(rows), "o", markeredgewidth=0, **look)
        axes.set(xlabel=f"cycle of {x_name} ({first.unit})", ylabel=f"of {y_name} ({first.unit})")
        axes.set(xlim=limits, ylim=limits, aspect="equal")
        # Over several positions, the differences between wells would pass for a likeness of relatives.
        by_position = pd.Series([correlation(field.relatives, relation) for field in analysis.fields]).dropna()
        title = f"{len(pairs):,} pairs"
        if len(by_position):
            name = "median correlation" if len(by_position) > 1 else "correlation"
            title += f", {name} {by_position.median():.2f}"
        axes.set_title(title, fontsize="medium")
    groups.add_legend(figure)
    return Chart(figure, table)


def fates(analysis: Analysis) -> Chart:
    """How tracks ended: for each group, the mean of its positions' shares."""
    table = analysis.fates()
    counted = table.dropna(subset="share")
    if not len(counted):
        return note(NO_TRACKS, table)
    shares = {name: rows.groupby("fate")["share"].mean() for name, rows in Groups(analysis).split(counted)}
    labels = [literal(name) for name in shares]
    figure, (axes,) = new_figure(1.0 + len(labels) * (0.15 + 0.2 * most_lines(labels)))
    left = np.zeros(len(shares))
    for fate in END_REASONS:
        widths = np.array([share[fate] for share in shares.values()])
        name = "there at the end" if fate == "run ended" else fate
        axes.barh(range(len(shares)), widths, left=left, color=FATE_COLOURS[fate], label=name)
        left = left + widths
    axes.set_yticks(range(len(shares)), labels)
    axes.set(xlim=(0, 1), ylim=(len(shares) - 0.5, -0.5), xlabel="tracks")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=len(END_REASONS), frameon=False)
    return Chart(figure, table)


def _why_no_cycles(analysis: Analysis) -> str:
    if not any(field.frames for field in analysis.fields):
        return NO_FRAMES
    if any((field.all_tracks["start_reason"] == "born").any() for field in analysis.fields):
        return "The filters leave no cell whose birth was seen."
    return "No cell divided." if analysis.run.finished() else "No cell has divided in the committed frames."


def _draw_ages(axes: Axes, ages: "pd.Series[float]", divided: "pd.Series[bool]", interval: float) -> None:
    """Draw one histogram of the ages at which cells divided, and one of those at which the others were last seen."""
    # Whole frames to a bin, or some bins would hold one frame more than others.
    width = interval * np.ceil(ages.max() / interval / 25 + 1e-9)
    bins = np.arange(-interval / 2, ages.max() + width, width).tolist()
    axes.hist(ages[divided], bins, color=POOLED, label=f"{divided.sum():,} divided at this age")
    label = f"{(~divided).sum():,} were last seen at this age"
    axes.hist(ages[~divided], bins, histtype="step", color=FAINT, linewidth=1.5, label=label)
    axes.set_ylim(0, 1.3 * axes.get_ylim()[1])
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False, loc="upper left")
