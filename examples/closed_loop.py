"""When a cell with a bright reporter divides, the microscope comes back to it three times before the next time point.

It needs the microscope extra, and no hardware. For a real microscope, replace `simulated_core` by a `CMMCorePlus`
with your configuration loaded, and lengthen the interval.
"""

import queue
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from useq import MDAEvent

from streamtrack import Event, FrameUpdate, attach
from streamtrack.microscope.devices import simulated_core
from streamtrack.simulation.scene import Scene

SITES_UM = {"A1": (0.0, 0.0), "A2": (9000.0, 0.0)}
INTERVAL_S = 0.3
TIME_POINTS = 20
CLOSE_UPS = 3
REPORTER_THRESHOLD = 160

# The tracker calls the two handlers in threads of its own. They leave the hardware to the acquisition's thread.
bright_tracks: set[tuple[str, int]] = set()
divisions_to_revisit: queue.Queue[Event] = queue.Queue()
seen_event_ids: set[str] = set()


def note_bright_cells(update: FrameUpdate) -> None:
    """Remember the tracks whose reporter is bright in this frame."""
    cells = update.cells
    for cell in cells[cells.mean_reporter > REPORTER_THRESHOLD].itertuples():
        bright_tracks.add((cell.position, cell.track_id))


def queue_division(event: Event) -> None:
    """Queue each likely division of a bright cell, as soon as it is seen. An event may be delivered twice."""
    is_likely_division = event.status == "provisional" and event.confidence > 0.8
    is_bright = (event.position, event.mother_id) in bright_tracks
    if is_likely_division and is_bright and event.id not in seen_event_ids:
        seen_event_ids.add(event.id)
        divisions_to_revisit.put(event)


def plan() -> Iterator[MDAEvent]:
    """Image both channels at every site, and then take close-ups until the next time point is due."""
    began_s = time.monotonic()
    for time_point in range(TIME_POINTS):
        for name, (x_um, y_um) in SITES_UM.items():
            for channel in ("nuclei", "reporter"):
                yield MDAEvent(index={"t": time_point}, pos_name=name, x_pos=x_um, y_pos=y_um, channel=channel)
        yield from close_ups_until(began_s + (time_point + 1) * INTERVAL_S)


def close_ups_until(deadline_s: float) -> Iterator[MDAEvent]:
    """Take close-ups of the divisions in the queue, and wait for further ones until the deadline."""
    while True:
        try:
            division = divisions_to_revisit.get(timeout=max(0.0, deadline_s - time.monotonic()))
        except queue.Empty:
            return
        x_um = division.stage_x_um
        y_um = division.stage_y_um
        print(f"{division.position}: track {division.mother_id} divided, so revisiting x {x_um:.0f} y {y_um:.0f} um")
        for _ in range(CLOSE_UPS):
            yield MDAEvent(x_pos=x_um, y_pos=y_um, channel="reporter", metadata={"streamtrack": False})
            time.sleep(INTERVAL_S / 10)
        if time.monotonic() > deadline_s:
            return


cultures = {}
for seed, place_um in enumerate(SITES_UM.values()):
    cultures[place_um] = Scene(seed=seed, shape=(256, 320), cells=20, cycle_min=600)
core = simulated_core(cultures)

with tempfile.TemporaryDirectory() as folder:
    live = attach(core, Path(folder, "run"), on_event=queue_division, on_update=note_bright_cells, channel="nuclei")
    core.mda.run(plan())
    run = live.wait()
    print(f"{len(bright_tracks)} of {len(run.tracks())} tracks had a bright reporter")
    print(run.events().status.value_counts().to_string())
