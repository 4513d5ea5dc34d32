"""Track frames that your own camera code hands over. Here the simulator stands in for two positions."""

import tempfile
from pathlib import Path

from streamtrack import Event, Live, Settings
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene

INTERVAL_S = 300
cameras = {
    "left": pictures(Scene(seed=0, shape=(256, 320), cells=20, cycle_min=600)),
    "right": pictures(Scene(seed=1, shape=(256, 320), cells=20, cycle_min=600)),
}


def print_division(event: Event) -> None:
    """Print each division once it is certain."""
    if event.status == "confirmed":
        print(f"{event.position}: track {event.mother_id} divided at {event.time_s / 60:.0f} min")


with tempfile.TemporaryDirectory() as folder:
    with Live(Path(folder, "run"), on_event=print_division, settings=Settings(pixel_size_um=0.65)) as live:
        for frame in range(30):
            for position, camera in cameras.items():
                live.push(next(camera).image, position=position, time_s=frame * INTERVAL_S)
    run = live.wait()
    print(run.tracks().groupby("position").size().to_string())
