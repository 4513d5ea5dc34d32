"""The demo's microscope: a program that fills an OME-Zarr store from the simulator, a frame at a time."""

import itertools
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import zarr

from streamtrack.simulation.demos import DEMOS
from streamtrack.simulation.movie import Picture, Truth

FRAME_S = 0.17
PIXEL_UM = 0.65
INTERVAL_MIN = 15.0


def acquire(store: Path, movie: Iterator[Picture], frames: int, frame_s: float, stop: threading.Event) -> Truth:
    """Write a frame to the store every `frame_s` seconds, and return the ground truth of those written."""
    first = next(movie)
    shape = first.image.shape
    axes = [{"name": "t", "type": "time", "unit": "minute"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    scale = {"type": "scale", "scale": [INTERVAL_MIN, PIXEL_UM, PIXEL_UM]}
    multiscale = {"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": [scale]}]}
    group = zarr.create_group(store, attributes={"ome": {"version": "0.5", "multiscales": [multiscale]}})
    array = group.create_array(
        "0", shape=(frames, *shape), chunks=(1, *shape), dtype="uint16", dimension_names=list("tyx")
    )
    truths = []
    began = time.monotonic()
    for t, picture in enumerate(itertools.islice(itertools.chain([first], movie), frames)):
        array[t] = picture.image
        truths.append(picture.truth)
        if stop.wait(began + (t + 1) * frame_s - time.monotonic()):
            break
    return Truth.concat(truths)


def load_truth(path: Path) -> Truth:
    """Read the ground truth that the microscope's process saved when it ended."""
    with np.load(path) as arrays:
        return Truth(**arrays)


def _main(store: str, truth_file: str, frames: str, seed: str, cells: str) -> None:
    """Acquire until the last frame, or until the demo closes standard input. Then save the ground truth."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the tracker's to handle
    stop = threading.Event()

    def stop_when_input_closes() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop.set()

    threading.Thread(target=stop_when_input_closes, daemon=True).start()
    movie = DEMOS[cells](int(seed))
    truth = acquire(Path(store), movie, int(frames), FRAME_S, stop)
    np.savez(truth_file, **vars(truth))


if __name__ == "__main__":
    _main(*sys.argv[1:])
