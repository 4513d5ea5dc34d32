"""The bundled detectors alone: dense frames beside a StarDist-sized network, and a volume.

Reading, linking and storing are left out. `benchmarks.speed` times those too.
"""

import resource
import time
from functools import partial

import cv2
import numpy as np
from scipy import ndimage

from benchmarks.common import least_cpu_ms, print_table
from benchmarks.speed import SCENE, in_phase_contrast
from benchmarks.stardist_sized import stardist_sized
from streamtrack import Settings
from streamtrack.detection.detector import Detector
from streamtrack.detection.loading import load_model
from streamtrack.detection.sessions import CPU, open_session
from streamtrack.simulation.bodies import paint_bodies
from streamtrack.simulation.movie import pictures

VOLUME_SHAPE = (64, 512, 512)
VOLUME_NUCLEI = 300
REPEATS = 5


def dense_frames():
    """A row for each model, on 500 cells of 22 px."""
    session = open_session(stardist_sized(SCENE.shape[0]), [(CPU, {})], threads=1)
    pixels = np.random.default_rng(0).random((1, 1, *SCENE.shape), np.float32)
    peer_ms = least_cpu_ms(partial(session.run, None, {"image": pixels}), REPEATS)
    frames = {"nuclei": pictures(SCENE), "cells": in_phase_contrast(SCENE)}
    for name, movie in frames.items():
        image = next(movie).image
        detector = Detector(load_model(name, "cpu", threads=1), Settings(diameter_px=SCENE.diameter_px))
        detector_ms = least_cpu_ms(partial(detector.detect, image), REPEATS)
        yield name, len(detector.detect(image)), f"{detector_ms:.0f}", f"{peer_ms:.0f}", f"{peer_ms / detector_ms:.1f}"


def simulated_volume() -> np.ndarray:
    """Nuclei that are 20 px wide and 10 planes deep."""
    rng = np.random.default_rng(0)
    voxel_size = np.array([2, 1, 1])
    centres = []
    while len(centres) < VOLUME_NUCLEI:
        centre = rng.uniform(12 / voxel_size, VOLUME_SHAPE - 12 / voxel_size)
        if all(np.linalg.norm((centre - placed) * voxel_size) > 22 for placed in centres):
            centres.append(centre)
    covariances = np.tile(np.diag((10 / voxel_size) ** 2 / 5), (VOLUME_NUCLEI, 1, 1))
    brightness = np.append(0, rng.lognormal(np.log(200), 0.3, VOLUME_NUCLEI)).astype(np.float32)
    light = ndimage.gaussian_filter(brightness[paint_bodies(np.array(centres), covariances, VOLUME_SHAPE)], 1)
    return np.array([rng.poisson(20 + plane).astype(np.uint16) for plane in light])


def volume_rows():
    """A row for one thread and one for two. The first volume of a movie includes the search for the diameter."""
    volume = simulated_volume()
    for threads in (1, 2):
        detector = Detector(load_model(device="cpu", threads=threads), Settings())
        seconds = []
        for _ in range(1 + REPEATS):
            began = time.perf_counter()
            nuclei = len(detector.detect(volume))
            seconds.append(time.perf_counter() - began)
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        yield threads, nuclei, f"{seconds[0]:.2f}", f"{np.mean(seconds[1:]):.2f}", f"{peak_mb:.0f}"


if __name__ == "__main__":
    cv2.setNumThreads(1)
    header = ["Threads", "Found", "First volume, s", "Each later one, s", "Peak MB"]
    print_table("A volume of 64 x 512 x 512 with 300 nuclei", header, volume_rows())
    header = ["Model", "Found", "Detecting", "StarDist-sized forward pass", "Ratio"]
    print_table("CPU ms for a frame of 1024 x 1024 with 500 cells", header, dense_frames())
