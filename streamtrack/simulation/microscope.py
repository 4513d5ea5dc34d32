"""The demo's microscope: a program that fills an OME-Zarr store from the simulator, a frame at a time."""

import itertools
import os
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import zarr

from streamtrack.simulation.movie import Truth, pictures
from streamtrack.simulation.scene import Scene

FRAME_S = 0.17
PIXEL_UM = 0.65


def acquire(store: Path, scene: Scene, frames: int, frame_s: float, stop: threading.Event | None = None) -> Truth:
    """Write a frame every `frame_s` seconds."""
    stop = stop or threading.Event()
    axes = [{"name": "t", "type": "time", "unit": "minute"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    scale = {"type": "scale", "scale": [scene.interval_min, PIXEL_UM, PIXEL_UM]}
    multiscale = {"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": [scale]}]}
    group = zarr.create_group(store, attributes={"ome": {"version": "0.5", "multiscales": [multiscale]}})
    array = group.create_array(
        "0", shape=(frames, *scene.shape), chunks=(1, *scene.shape), dtype="uint16", dimension_names=list("tyx")
    )
    truths, began = [], time.monotonic()
    for t, picture in enumerate(itertools.islice(pictures(scene), frames)):
        array[t] = picture.image
        truths.append(picture.truth)
        if stop.wait(began + (t + 1) * frame_s - time.monotonic()):
            break
    return Truth.concat(truths)


def load_truth(path: Path) -> Truth:
    with np.load(path) as arrays:
        return Truth(**arrays)


def _main(store: str, truth: str, frames: str, seed: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the tracker's to handle
    stop = threading.Event()

    def stop_when_input_closes() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop.set()

    threading.Thread(target=stop_when_input_closes, daemon=True).start()
    scene = Scene(int(seed), shape=(512, 640), cells=36, cycle_min=1000, capacity=220, spacing_diameters=1.4)
    np.savez(truth, **vars(acquire(Path(store), scene, int(frames), FRAME_S, stop)))


if __name__ == "__main__":
    _main(*sys.argv[1:])
