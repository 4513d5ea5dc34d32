"""24 positions and two channels through pymmcore-plus, with and without tracking. Run it on an idle machine."""

import itertools
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import useq

from benchmarks.common import print_table
from streamtrack import attach
from streamtrack.microscope.devices import simulated_core
from streamtrack.pipeline.stages import PositionTracker
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene

POSITIONS = 24
TIME_POINTS = 8
INTERVAL_S = 12.0
EXPOSURE_S = 0.1
SCENE = Scene(0, (1024, 1024), 200, spacing_diameters=1.3)


def acquire(shots, run: Path | None) -> dict[str, np.ndarray]:
    """Run the acquisition, tracked into `run` unless that is None. Returns the samples of each measure."""
    places = [(2000.0 * k, 0.0) for k in range(POSITIONS)]
    core = simulated_core({place: iter(shots) for place in places})
    sequence = useq.MDASequence(
        stage_positions=[{"x": x, "y": y} for x, y in places],
        channels=["nuclei", "reporter"],
        time_plan={"interval": INTERVAL_S, "loops": TIME_POINTS},
    )
    taken = []
    hand_over_s = []
    idle = []
    waiting_s = []
    core.mda.events.eventStarted.connect(lambda: time.sleep(EXPOSURE_S))
    core.mda.events.frameReady.connect(lambda _, event: taken.append((time.perf_counter(), event.min_start_time)))
    live = attach(core, run, channel="nuclei") if run else None
    core.mda.events.frameReady.connect(lambda: hand_over_s.append(time.perf_counter() - taken[-1][0]))
    # The runner says so twice a second while it waits. The last seconds are those in which the tracker should rest.
    core.mda.events.awaitingEvent.connect(lambda _, left_s: idle.append((left_s, time.process_time())))
    link = PositionTracker.link

    def timed(position, work):
        if work.new.frame.index > 0:
            waiting_s.append(time.monotonic() - work.new.ready_s - sum(work.stage_s.values()))
        return link(position, work)

    PositionTracker.link = timed
    core.mda.run(sequence)
    lags = live.wait().frames().query("frame > 0").lag_s if live else []
    PositionTracker.link = link
    times, planned = np.array(taken).T
    lateness_s = times - planned - times[0] + EXPOSURE_S
    idle_shares = [
        (later_cpu_s - cpu_s) / (left_s - later_left_s)
        for (left_s, cpu_s), (later_left_s, later_cpu_s) in itertools.pairwise(idle)
        if 0.4 < later_left_s < left_s < 4
    ]
    return {
        "Between images of a time point, ms": 1000 * np.diff(times)[np.diff(planned) == 0],
        "From the planned time to the first image, ms": 1000 * lateness_s[:: 2 * POSITIONS],
        "Hand-over, ms": 1000 * np.array(hand_over_s[::2]),
        "From hand-over to the linked frame, ms": 1000 * np.array(lags),
        "Of that, waiting, ms": 1000 * np.array(waiting_s),
        "CPU between time points, % of a core": 100 * np.array(idle_shares),
    }


def summary(samples: np.ndarray) -> str:
    """Format the median and the 99th percentile."""
    return f"{statistics.median(samples):.2f} ({np.percentile(samples, 99):.2f})" if len(samples) else "-"


if __name__ == "__main__":
    shots = list(itertools.islice(pictures(SCENE), TIME_POINTS))
    with tempfile.TemporaryDirectory() as scratch:
        alone = acquire(shots, None)
        tracked = acquire(shots, Path(scratch, "run"))
    rows = ([name, summary(alone[name]), summary(tracked[name])] for name in alone)
    print_table("A live acquisition: median (99th percentile)", ["", "Without streamtrack", "With"], rows)
