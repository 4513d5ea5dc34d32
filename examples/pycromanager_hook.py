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
    def image_process_fn(image, metadata):
        axes = metadata["Axes"]
        if axes.get("channel", channel) == channel:
            live.push(image, axes.get("position", 0), axes.get("time"), metadata["ElapsedTime-ms"] / 1000)
        return image, metadata  # so that it is still saved

    return image_process_fn


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with Live(Path(folder, "run")) as live:
            process, movie = hook(live, "DAPI"), pictures(Scene(0, (256, 320), 20, cycle_min=600))
            for t in range(30):
                process(next(movie).image, {"Axes": {"time": t, "channel": "DAPI"}, "ElapsedTime-ms": 300_000 * t})
        print(live.wait().events().query("status == 'confirmed'")[["status", "frame", "mother_id"]].to_string())
