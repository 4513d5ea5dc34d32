"""`streamtrack demo`: starts a simulated microscope in another process, tracks it live, and scores the result."""

import itertools
import subprocess
import sys
import threading
from pathlib import Path

from streamtrack.cli.progress.display import run_with_display
from streamtrack.cli.terminal import print_line
from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.session import Session
from streamtrack.runs.reader import open_run
from streamtrack.simulation.demos import DEMOS
from streamtrack.simulation.microscope import load_truth
from streamtrack.simulation.score import score
from streamtrack.updates import Rows

SIMULATOR = [sys.executable, "-m", "streamtrack.simulation.microscope"]


def run_demo(output: Path | None, frames: int, seed: int, device: str, cells: str = "nuclei") -> int:
    """Run the demo, and return the exit code."""
    if cells not in DEMOS:
        raise StreamtrackError(f"There is no demo of {cells!r}. Choose {', '.join(DEMOS)}.")
    run = output or _unused_folder()
    if any(run.glob("*")):
        raise StreamtrackError(f"{run} is not empty. Choose a new folder with -o.")
    store = run / "microscope.zarr"
    truth_file = run / "truth.npz"
    job = Job(store, run, device=device, follow=True, frames=frames)
    command = [*SIMULATOR, str(store), str(truth_file), str(frames), str(seed), cells]

    # The microscope runs for as long as its input stays open, so it cannot outlive this process.
    with Session(job) as session, subprocess.Popen(command, stdin=subprocess.PIPE) as microscope:

        def stop_if_microscope_fails() -> None:
            if microscope.wait() != 0:
                session.stop()

        threading.Thread(target=stop_if_microscope_fails, daemon=True).start()
        exit_code = run_with_display(session, job, resumable=False)
        if exit_code != 0:
            return exit_code
        microscope.wait()

    _print_score(run, truth_file, session.progress.positions[0].diameter_px or 1)
    print_line(f"To look at the result, run: streamtrack review {run}")
    print_line(f"To get a table of the cells, run: streamtrack export {run} --format csv -o cells.csv")
    return 0


def _unused_folder() -> Path:
    """The first of demo-run, demo-run-2, demo-run-3 and so on that does not exist."""
    folder = Path("demo-run")
    numbers = itertools.count(2)
    while folder.exists():
        folder = Path(f"demo-run-{next(numbers)}")
    return folder


def _print_score(run: Path, truth_file: Path, diameter_px: float) -> None:
    position = open_run(run).position()
    rows = Rows.concat([frame.rows for frame in position.slices()])
    result = score(rows, load_truth(truth_file), diameter_px, position.metadata().shape)
    print_line("Score against the simulator's truth:")
    for name, tally in (("cells", result.cells), ("links", result.links), ("divisions", result.divisions)):
        print_line(f"  {name:<10} F1 {tally.f1:.3f}   {tally.found:,} of {tally.true:,} found, {tally.false:,} false")
