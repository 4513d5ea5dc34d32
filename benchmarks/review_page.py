"""How long the review page takes to show another frame of 2048 x 2048 pixels with 2,000 cells, in Chromium."""

import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr
from playwright.sync_api import sync_playwright

from benchmarks.common import print_table
from streamtrack import open_run, track
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene

FRAMES = 40
SIDE = 2048
# From the input to the end of the screen refresh that shows its frame. Reading a pixel makes the canvas finish drawing.
TIMED = """async (frame) => {
  const [began, slider] = [performance.now(), document.getElementById("frame")];
  await new Promise((done) => {
    const watcher = new MutationObserver(() => document.body.dataset.frame == frame && (watcher.disconnect(), done()));
    watcher.observe(document.body, { attributes: true });
    slider.value = frame;
    slider.dispatchEvent(new Event("input"));
  });
  document.getElementById("movie").getContext("2d").getImageData(0, 0, 1, 1);
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - began;
}"""


def make_run(folder: Path):
    """Simulate the movie, and track it."""
    store = zarr.create_array(
        folder / "movie.zarr", shape=(FRAMES, SIDE, SIDE), chunks=(1, SIDE, SIDE), dtype="u2", dimension_names=[*"tyx"]
    )
    for t, shot in enumerate(itertools.islice(pictures(Scene(11, (SIDE, SIDE), 2100, 2100, clustering=0.2)), FRAMES)):
        store[t] = shot.image
    track(folder / "movie.zarr", folder / "run")


def rows(folder: Path):
    """Open the review page, and yield a row of times for each way of moving through the frames."""
    command = [sys.executable, "-m", "streamtrack", "review", folder / "run", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            address = server.stdout.readline().split()[1]
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            steps = range(1, FRAMES)
            jumps = np.random.default_rng(0).permutation(FRAMES - 1) + 1
            for name, frames, pause_s in (
                ("Step, 4 a second", steps, 0.25),
                ("Step, key held", steps, 0),
                ("Jump", jumps, 0.25),
            ):
                page = browser.new_page(viewport={"width": 1920, "height": 1080})
                page.goto(address)
                page.wait_for_selector("#strip canvas")
                times = []
                for frame in frames:
                    time.sleep(pause_s)
                    times.append(page.evaluate(TIMED, int(frame)))
                yield name, *(f"{ms:.0f}" for ms in np.percentile(times, [50, 95]))
                page.close()
        finally:
            server.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch)
        if not (folder / "run").exists():
            make_run(folder)
        cells = np.median(open_run(folder / "run").frames()["cells"])
        print_table(
            f"The review page, {cells:,.0f} cells a frame", ["Move", "Median, ms", "95th percentile"], rows(folder)
        )
