"""The figure of a position's signs of trouble."""

import numpy as np

from streamtrack.report.colours import ALARM, FAINT, MAIN
from streamtrack.report.samples import CellSamples
from streamtrack.report.style import Chart, new_figure

TROUBLES = ("focus", "cell count", "jolt", "turnover", "timestamps", "lag", "disk")


def health(cells: CellSamples) -> Chart:
    """Detections, unexplained starts and ends, sharpness, drift and lag over time."""
    frames = cells.frames
    tracks = cells.tracks
    appearances = tracks["first_frame"][tracks["start_reason"] == "appeared"]
    losses = tracks["last_frame"][tracks["end_reason"] == "lost"]
    unexplained = np.bincount(np.concatenate([appearances, losses]), minlength=len(frames)).astype(float)
    curves = {"detections": frames["cells"].to_numpy(float, na_value=np.nan), "appeared\nor lost": unexplained}
    optional_curves = {
        "sharpness": frames["sharpness"].to_numpy(),
        "drift (px)": np.hypot(frames["drift_y_px"].to_numpy(), frames["drift_x_px"].to_numpy()),
        "lag (s)": frames["lag_s"].to_numpy(),
    }
    curves |= {name: values for name, values in optional_curves.items() if not np.isnan(values).all()}

    first = cells.analysis.frames.start
    missing = frames["frame"][frames["missing"] & (frames["frame"] > first)].to_numpy()
    warned = [event.frame for event in cells.position.log("warning").values() if event.reason in TROUBLES]
    marks = {FAINT: cells.times(missing), ALARM: cells.times(np.array(warned, int))}
    figure, panels = new_figure(0.6 + 0.95 * len(curves), len(curves), sharex=True)
    for axes, (name, values) in zip(panels, curves.items(), strict=True):
        axes.plot(cells.times(frames["frame"][first:]), values[first:], color=MAIN, linewidth=1)
        for colour, times in marks.items():
            if len(times):
                axes.vlines(times, 0, 1, color=colour, linewidth=0.8, transform=axes.get_xaxis_transform())
        axes.set_ylabel(name, rotation=0, ha="right", va="center")
        axes.set_ylim(0, 1.15 * np.nanmax(values, initial=0) or 1)
    panels[-1].set_xlabel(cells.time_label)
    return Chart(figure, frames.assign(appeared_or_lost=unexplained))
