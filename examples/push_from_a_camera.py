"""Any camera code can hand frames over. Here the simulator stands in for two positions."""

import tempfile
from pathlib import Path

from streamtrack import Live, Settings
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene

cameras = {name: pictures(Scene(seed, (256, 320), 20, cycle_min=600)) for seed, name in enumerate(("left", "right"))}


def report(event):
    if event.status == "confirmed":
        print(f"{event.position}: track {event.mother_id} divided at {event.time_s / 60:.0f} min")


with tempfile.TemporaryDirectory() as folder:
    with Live(Path(folder, "run"), on_event=report, settings=Settings(pixel_size_um=0.65)) as live:
        for t in range(30):
            for name, camera in cameras.items():
                live.push(next(camera).image, position=name, time_s=300 * t)
    print(live.wait().tracks().groupby("position").size().to_string())
