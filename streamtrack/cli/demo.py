"""A simulated microscope in another process, tracked live and then scored."""

import itertools
import subprocess
import sys
import threading
from pathlib import Path

from streamtrack.cli.watching import run_watched, say
from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.session import Session
from streamtrack.runs.reader import open_run
from streamtrack.simulation.demos import DEMOS
from streamtrack.simulation.microscope import load_truth
from streamtrack.simulation.score import score
from streamtrack.updates import Rows


def run_demo(output: Path | None, frames: int, seed: int, device: str, cells: str = "nuclei") -> int:
    """Returns the exit code."""
    if cells not in DEMOS:
        raise StreamtrackError(f"There is no demo of {cells!r}. Choose {', '.join(DEMOS)}.")
    names = (Path("demo-run" if k == 1 else f"demo-run-{k}") for k in itertools.count(1))
    run = output or next(name for name in names if not name.exists())
    if any(run.glob("*")):
        raise StreamtrackError(f"{run} is not empty. Choose a new folder with -o.")
    store, truth = run / "microscope.zarr", run / "truth.npz"
    job = Job(store, run, device=device, follow=True, frames=frames)
    command = [
        sys.executable,
        "-m",
        "streamtrack.simulation.microscope",
        str(store),
        str(truth),
        str(frames),
        str(seed),
        cells,
    ]
    # The microscope runs for as long as its input stays open, so it cannot outlive this process.
    with Session(job) as session, subprocess.Popen(command, stdin=subprocess.PIPE) as microscope:

        def stop_if_it_fails() -> None:
            if microscope.wait():
                session.stop()

        threading.Thread(target=stop_if_it_fails, daemon=True).start()
        code = run_watched(session, job, resumable=False)
        if code:
            return code
        microscope.wait()

    rows = Rows.concat([piece.rows for piece in open_run(run).position().slices()])
    result = score(rows, load_truth(truth), session.progress.positions[0].diameter_px or 1)
    say("Score against the simulator's truth:")
    for name, tally in (("cells", result.cells), ("links", result.links), ("divisions", result.divisions)):
        say(f"  {name:<10} F1 {tally.f1:.3f}   {tally.found:,} of {tally.true:,} found, {tally.false:,} false")
    say(f"Next: streamtrack export {run} --format csv -o tracks.csv")
    return 0
