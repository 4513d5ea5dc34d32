"""How fast each kind of source is read, and tracked through Python and through the command line."""

import itertools
import sys
import tempfile
import time
from pathlib import Path

import cv2
import dask.array
import numpy as np
import pandas as pd
import tifffile
import zarr

from benchmarks.common import as_folder, forth_and_back, print_table, seconds
from benchmarks.speed import command_line
from streamtrack import Detections, Live, track
from streamtrack.pipeline.job import Job
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene
from streamtrack.sources.finding import all_positions
from streamtrack.sources.reader import Reader

SIZES = {256: 100, 2048: 8}
"""Frames by their side."""


def simulated(side: int, frames: int) -> tuple[np.ndarray, np.ndarray]:
    """Images and labels. Large frames are tiled from small ones, and a short movie runs to and fro."""
    scene = Scene(seed=11, shape=(256, 256), cells=20, capacity=20)
    shots = list(itertools.islice(pictures(scene), min(frames, 25)))
    shots = forth_and_back(shots, frames)
    tiles = side // 256
    images, labels = (np.tile([getattr(s, name) for s in shots], (1, tiles, tiles)) for name in ("image", "labels"))
    offsets = np.kron(np.arange(tiles**2).reshape(tiles, tiles), np.ones((256, 256), int)) * labels.max()
    images += np.random.default_rng(0).integers(0, 8, images.shape, images.dtype)  # or the tiles would compress away
    return images, np.where(labels, labels + offsets, 0).astype(np.uint16)


def as_zarr(path: Path, movie: np.ndarray, **options) -> Path:
    """Save a movie as a zarr array, by default with one plane in each chunk."""
    options.setdefault("chunks", (*[1] * (movie.ndim - 2), *movie.shape[-2:]))
    zarr.create_array(path, data=movie, **options)
    return path


def as_tiff(path: Path, movie: np.ndarray, **options) -> Path:
    """Save a movie as one TIFF stack."""
    tifffile.imwrite(path, movie, metadata={"axes": "TYX" if movie.ndim == 3 else "TCYX"}, **options)
    return path


def as_video(path: Path, movie: np.ndarray) -> Path:
    """Save a movie as an 8-bit MPEG-4 video."""
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, movie.shape[:0:-1], False)
    for image in movie:
        video.write(cv2.convertScaleAbs(image, alpha=255 / movie[0].max()))
    video.release()
    return path


def as_table(path: Path, labels: np.ndarray) -> Path:
    """Save the centres of the cells as a CSV table."""
    rows = [(t, y, x, 20) for t, image in enumerate(labels) for y, x in Detections.from_labels(image).centre_px]
    pd.DataFrame(rows, columns=["frame", "y", "x", "diameter"]).to_csv(path, index=False)
    return path


def inputs(folder: Path, images: np.ndarray, labels: np.ndarray):
    """Save the movie in each format, and yield its name, its source and its options."""
    side = images.shape[-1]
    three = np.stack([images] * 3, axis=1)
    sharded = {"chunks": (1, side // 4, side // 4), "shards": (1, side, side)}
    yield "zarr 3", as_zarr(folder / "3.zarr", images), {}
    yield "zarr 2", as_zarr(folder / "2.zarr", images, zarr_format=2), {}
    yield "zarr, 16 chunks a shard", as_zarr(folder / "s.zarr", images, **sharded), {}
    yield "zarr, 3 channels", as_zarr(folder / "c.zarr", three, dimension_names=list("tcyx")), {"channel": "0"}
    yield "ImageJ TIFF", as_tiff(folder / "ij.tif", images, imagej=True), {}
    yield "OME-TIFF, zlib", as_tiff(folder / "z.ome.tif", images, compression="zlib"), {}
    yield "OME-TIFF, 3 channels", as_tiff(folder / "c.ome.tif", three), {"channel": "0"}
    yield "folder of TIFFs", as_folder(folder / "tiffs", images, "tif"), {}
    yield "folder of TIFFs, 3 channels each", as_folder(folder / "c", three, "tif"), {"axes": "cyx", "channel": "0"}
    yield "folder of PNGs", as_folder(folder / "pngs", images, "png"), {}
    yield "MPEG-4", as_video(folder / "v.mp4", images), {}
    yield "labels", None, {"labels": as_folder(folder / "labels", labels, "tif")}
    yield "table", None, {"detections": as_table(folder / "d.csv", labels)}


def read(source, options) -> None:
    """Read every frame of a source, without tracking it."""
    for position in all_positions(Job.of(source, "unused", **options).acquisition(None)).values():
        for _ in Reader(position):
            pass


def push(images: np.ndarray, run: Path) -> None:
    """Track a movie by pushing its frames to a `Live`."""
    with Live(run, threads=64) as live:
        for image in images:
            live.push(image)


def timings(side: int, frames: int, only_reading: bool):
    """Yield a row for each kind of source, with its milliseconds a frame."""
    images, labels = simulated(side, frames)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, source, options in inputs(folder, images, labels):
            times = [min(seconds(read, source, options, clock=time.process_time) for _ in range(2))]
            if not only_reading:
                flags = [word for flag, value in options.items() for word in (f"--{flag}", value)]
                times.append(seconds(track, source, folder / f"run of {name}", **options))
                times.append(command_line("track", *filter(None, [source]), *flags, "-o", "run")[0])
            yield name, *(f"{1000 * total_s / frames:.2f}" for total_s in times)
        if not only_reading:
            arrays = {"NumPy array": images, "Dask array": dask.array.from_array(images, (1, side, side))}
            for name, array in arrays.items():
                yield name, "-", f"{1000 * seconds(track, array, folder / name) / frames:.2f}", "-"
            yield "pushed", "-", f"{1000 * seconds(push, images, folder / 'pushed') / frames:.2f}", "-"


if __name__ == "__main__":
    header = ["Source", "Reading, CPU", "`track()`", "`streamtrack track`, with start-up"]
    for side, frames in SIZES.items():
        rows = timings(side, frames, "--reading" in sys.argv)
        print_table(f"{frames} frames of {side} x {side}, ms a frame", header, rows)
