"""The figure of a position's signs of trouble."""

import numpy as np

from streamtrack.report.colours import ALARM, FAINT, MAIN
from streamtrack.report.style import Chart, new_figure
from streamtrack.report.summary import Summary

TROUBLES = ("focus", "cell count", "jolt", "turnover", "timestamps", "lag", "disk")


def health(summary: Summary) -> Chart:
    """Detections, unexplained starts and ends, sharpness, drift and lag over time."""
    frames = summary.frames
    tracks = summary.analysis.all_tracks
    unexplained = [
        tracks["first_frame"][tracks["start_reason"] == "appeared"],
        tracks["last_frame"][tracks["end_reason"] == "lost"],
    ]
    panels = {
        "detections": frames["cells"].to_numpy(float, na_value=np.nan),
        "appeared\nor lost": np.bincount(np.concatenate(unexplained), minlength=len(frames)).astype(float),
        "sharpness": frames["sharpness"].to_numpy(),
        "drift (px)": np.hypot(*frames[["drift_y_px", "drift_x_px"]].to_numpy().T),
        "lag (s)": frames["lag_s"].to_numpy(),
    }
    panels = {name: values for name, values in panels.items() if name == "detections" or not np.isnan(values).all()}
    figure, every = new_figure(0.6 + 0.95 * len(panels), len(panels), sharex=True)
    first = summary.analysis.frames.start
    missing = frames["frame"][frames["missing"] & (frames["frame"] > first)].to_numpy()
    warned = [event.frame for event in summary.position.log("warning").values() if event.reason in TROUBLES]
    for axes, (name, values) in zip(every, panels.items(), strict=True):
        axes.plot(summary.at(frames["frame"][first:]), values[first:], color=MAIN, linewidth=1)
        for marked, colour in ((missing, FAINT), (np.array(warned, int), ALARM)):
            if len(marked):
                axes.vlines(summary.at(marked), 0, 1, color=colour, linewidth=0.8, transform=axes.get_xaxis_transform())
        axes.set_ylabel(name, rotation=0, ha="right", va="center")
        axes.set_ylim(0, 1.15 * np.nanmax(values, initial=0) or 1)
    every[-1].set_xlabel(summary.time_label)
    return Chart(figure, frames.assign(appeared_or_lost=panels["appeared\nor lost"]))
