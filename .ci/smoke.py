"""Uses an installed streamtrack as a user would, in the current folder, and fails if a result is wrong.

It needs no test library, so it also runs on Windows and with the oldest allowed libraries.
Name the checks to run only those: python smoke.py demo exports
"""

import subprocess
import sys
import time
from importlib.metadata import entry_points
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pandas as pd
import tifffile
import zarr

from streamtrack import Live, open_run

COMMAND = [sys.executable, "-m", "streamtrack"]
ON_A_SLOW_SHARE = """
import builtins, io, runpy, time

def slow_open(file, *arguments, usual_open=open, **options):
    opened = usual_open(file, *arguments, **options)
    if str(file).endswith("zarr.json"):
        time.sleep(0.1)
    return opened

builtins.open = io.open = slow_open
runpy.run_module("streamtrack", run_name="__main__")
"""
"""Runs streamtrack with each zarr.json staying open for a while, so that a clash with its writer is no rare chance."""
TIME_LIMIT_S = 300
CELLS = 4


def streamtrack(*arguments):
    subprocess.run([*COMMAND, *arguments], check=True, stdout=subprocess.DEVNULL, timeout=TIME_LIMIT_S)


def picture(t):
    """Four bright discs that circle slowly."""
    y, x = np.indices((128, 128))
    photons = np.full(y.shape, 100.0)
    for centre_y, centre_x in ((35, 35), (35, 90), (90, 35), (90, 90)):
        distance = np.hypot(y - centre_y - 4 * np.sin(t / 5), x - centre_x - 4 * np.cos(t / 5))
        photons += 900 / (1 + np.exp(distance - 11))
    return np.random.default_rng(t).poisson(photons).astype(np.uint16)


def require_whole_tracks(run, frames):
    lengths = open_run(run).table().groupby(["position", "track_id"]).size()
    assert set(lengths) == {frames}, lengths
    assert len(lengths) == CELLS * len(open_run(run).positions()), lengths


def wait_for_frames(run, frames, process):
    deadline = time.monotonic() + TIME_LIMIT_S
    while not (Path(run, "run.json").exists() and len(open_run(run).frames()) >= frames):
        assert process.poll() is None, "the tracker has ended"
        assert time.monotonic() < deadline, "the tracker is stuck"
        time.sleep(0.2)


def growing_store(name):
    return zarr.create_array(name, shape=(0, 128, 128), chunks=(1, 128, 128), dtype="uint16")


def follow(store, run, frames):
    command = [sys.executable, "-c", ON_A_SLOW_SHARE, "track", store, "-o", run, "--follow", "--frames", str(frames)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def demo():
    """The demo, its report and its review page."""
    from streamtrack.review.run_backend import review_of
    from streamtrack.review.server import serving

    streamtrack("demo", "--frames", "12", "-o", "demo")
    assert len(open_run("demo").frames()) == 12
    streamtrack("report", "demo", "-o", "report.html")
    with serving(review_of(open_run("demo"))) as address:
        assert b"<canvas" in urlopen(address).read()
        assert urlopen(address + "static/review.js").read()


def files():
    """A compressed TIFF stack, and a folder of TIFFs."""
    movie = np.stack([picture(t) for t in range(8)])
    tifffile.imwrite("stack.ome.tif", movie, compression="lzw", metadata={"axes": "TYX"})
    Path("folder").mkdir()
    for t, image in enumerate(movie):
        tifffile.imwrite(f"folder/t{t:03d}.tif", image)
    for source in ("stack.ome.tif", "folder"):
        streamtrack("track", source, "-o", f"{source}-run")
        require_whole_tracks(f"{source}-run", len(movie))


def following():
    """Following a store never makes its writer fail. On Windows, a file that is open cannot be replaced."""
    frames = 200
    store = growing_store("growing.zarr")
    store.append(picture(0)[None])
    tracker = follow("growing.zarr", "followed", frames)
    try:
        wait_for_frames("followed", 1, tracker)
        for t in range(1, frames):
            store.append(picture(t)[None])
            time.sleep(0.05)
        assert tracker.wait(TIME_LIMIT_S) == 0
    finally:
        tracker.kill()
    require_whole_tracks("followed", frames)


def resuming():
    """A tracker that is killed goes on where it was."""
    store = growing_store("interrupted.zarr")
    store.append(np.stack([picture(t) for t in range(10)]))
    tracker = follow("interrupted.zarr", "resumed", 20)
    try:
        wait_for_frames("resumed", 8, tracker)
    finally:
        tracker.kill()
        tracker.wait()
    store.append(np.stack([picture(t) for t in range(10, 20)]))
    streamtrack("track", "interrupted.zarr", "-o", "resumed")
    require_whole_tracks("resumed", 20)


def exports():
    """Every format, of positions whose names Windows allows for no file, into a folder beyond ASCII."""
    names = ["A:1", "a?1", "CON"]
    with Live("plate") as live:
        for t in range(6):
            for name in names:
                live.push(picture(t), name)
    require_whole_tracks("plate", 6)
    formats = entry_points(group="streamtrack.exporters").names
    for name in formats:
        streamtrack("export", "plate", "--format", name, "-o", f"é細/{name}")
    assert {path.name for path in Path("é細").iterdir()} == formats
    assert {path.name for path in Path("é細/movie").iterdir()} == {"A_1.mp4", "a_1_.mp4", "CON_.mp4"}
    for table in (pd.read_csv("é細/csv"), pd.read_parquet("é細/parquet")):
        assert table.groupby("position").size().to_dict() == dict.fromkeys(names, 6 * CELLS)


def microscope():
    """An acquisition on Micro-Manager's demo devices. It needs the microscope extra and mm-test-adapters."""
    from pymmcore_plus import find_micromanager

    Path("plan.yaml").write_text(
        "time_plan: {interval: 0.1, loops: 3}\nstage_positions: [{x: 0, y: 0, name: 'A:1'}, {x: 9, y: 9, name: B}]"
    )
    streamtrack("acquire", "plan.yaml", "--config", f"{find_micromanager()}/MMConfig_demo.cfg", "-o", "acquired")
    assert open_run("acquired").frames().groupby("position").size().to_dict() == {"A:1": 3, "B": 3}
    assert zarr.open_array("acquired.ome.zarr/A_1/0")[2].any()


if __name__ == "__main__":
    checks = {check.__name__: check for check in (demo, files, following, resuming, exports, microscope)}
    for name in sys.argv[1:] or checks:
        checks[name]()
        print(f"ok: {name}", flush=True)
