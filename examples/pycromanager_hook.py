"""Tracking from pycro-manager's image processor.

    with Live("run") as live, Acquisition("data", "cells", image_process_fn=hook(live, "DAPI")) as acquisition:
        acquisition.acquire(multi_d_acquisition_events(...))

Run as a program, this file calls the hook with simulated images and metadata of pycro-manager's form.
"""

import tempfile
from pathlib import Path

from streamtrack import Live
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene


def hook(live: Live, channel: str):
    """Make an image processor that hands each image of one channel to the tracker."""

    def image_process_fn(image, metadata):
        axes = metadata["Axes"]
        if axes.get("channel", channel) == channel:
            time_s = metadata["ElapsedTime-ms"] / 1000
            live.push(image, position=axes.get("position", 0), index=axes.get("time"), time_s=time_s)
        return image, metadata  # so that it is still saved

    return image_process_fn


if __name__ == "__main__":
    movie = pictures(Scene(seed=0, shape=(256, 320), cells=20, cycle_min=600))
    with tempfile.TemporaryDirectory() as folder:
        with Live(Path(folder, "run")) as live:
            process = hook(live, "DAPI")
            for frame in range(30):
                metadata = {"Axes": {"time": frame, "channel": "DAPI"}, "ElapsedTime-ms": 300_000 * frame}
                process(next(movie).image, metadata)
        divisions = live.wait().events().query("status == 'confirmed'")
        print(divisions[["status", "frame", "mother_id"]].to_string())
