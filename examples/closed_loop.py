"""A division makes the microscope come back to that cell three times before the next time point.

It needs the microscope extra, and no hardware. For a real one, replace `simulated_core` by a `CMMCorePlus` with
your configuration loaded, and lengthen the interval.
"""

import queue
import tempfile
import time
from pathlib import Path

from useq import MDAEvent

from streamtrack import Event, attach
from streamtrack.microscope.devices import simulated_core
from streamtrack.simulation.scene import Scene

SITES = {"A1": (0.0, 0.0), "A2": (9000.0, 0.0)}
INTERVAL_S, TIME_POINTS, REVISITS = 0.3, 20, 3

core = simulated_core({place: Scene(seed, (256, 320), 20, cycle_min=600) for seed, place in enumerate(SITES.values())})
divisions: queue.Queue[Event] = queue.Queue()
seen: set[str] = set()


def on_event(event: Event) -> None:
    """It runs in a thread of its own, and leaves the hardware to the acquisition's."""
    if event.status == "provisional" and event.confidence > 0.8 and event.id not in seen:
        seen.add(event.id)
        divisions.put(event)


def plan():
    """Each time point in turn, and between them close-ups of whatever divides."""
    began = time.monotonic()
    for t in range(TIME_POINTS):
        for name, (x, y) in SITES.items():
            yield MDAEvent(index={"t": t}, pos_name=name, x_pos=x, y_pos=y, channel="nuclei")
        while (left_s := began + (t + 1) * INTERVAL_S - time.monotonic()) > 0:
            try:
                division = divisions.get(timeout=left_s)
            except queue.Empty:
                break
            x, y = division.stage_x_um, division.stage_y_um
            print(f"{division.position}: track {division.mother_id} divided, so revisiting x {x:.0f} y {y:.0f} um")
            for _ in range(REVISITS):
                yield MDAEvent(x_pos=x, y_pos=y, channel="reporter", metadata={"streamtrack": False})
                time.sleep(INTERVAL_S / 10)


with tempfile.TemporaryDirectory() as folder:
    live = attach(core, Path(folder, "run"), on_event)
    core.mda.run(plan())
    print(live.wait().events().status.value_counts().to_string())
