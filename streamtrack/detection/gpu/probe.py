"""Tests a GPU before it is used. It must give the CPU's answers on a sample picture, and under `auto` be faster."""

import time

import numpy as np
from scipy.spatial import KDTree

from streamtrack.columns import Array
from streamtrack.detection.boxes import BoxModel
from streamtrack.detection.decode import MaskMaps, draw_masks, peaks_at, read_maps
from streamtrack.detection.engine import Engine
from streamtrack.detection.model import Model, cut_tile
from streamtrack.detection.model_format import CHANNELS, FOREGROUND, HEAT, OFFSET
from streamtrack.detection.sessions import UnusableDeviceError

SHAPE = (384, 448)
SPACING_PX = 64
RADIUS_PX = 14
SCALES = (0.8, 0.45)
"""The sample is tested at both of these scales, because they are resized in different ways."""
INPUT_TOLERANCE = 0.01
OUTPUT_TOLERANCE = 0.05
"""The error that is allowed, as a share of the value, or of 1 if that is more. Half precision stays well within it."""
TIMED_SCALE = 2.0
"""The sample is enlarged to the size of a usual frame for timing, since a GPU loses on tiny ones."""
TIMED_RUNS = 3
"""The quickest of so many runs counts, since the first includes the compiling of the GPU's kernels."""


class Probe:
    """Compares other engines for a model with its engine on the CPU."""

    def __init__(self, model: Model | BoxModel) -> None:
        self._model = model
        self._cpu = model.device.cpu

    def require_agreement(self, engine: Engine) -> None:
        """Raise UnusableDeviceError if the engine's answers differ from the CPU's."""
        if isinstance(self._model, BoxModel):
            self._compare_boxes(self._model, engine)
        else:
            self._compare_maps(self._model, engine)
            self._compare_masks(engine)

    def require_speed(self, engine: Engine) -> None:
        """Raise UnusableDeviceError if the engine is no faster than the CPU, as built-in graphics may be."""
        if self._seconds(engine) >= self._seconds(self._cpu):
            raise UnusableDeviceError(f"{engine.backend} is no faster here")

    def _seconds(self, engine: Engine) -> float:
        model = self._model
        image = sample()
        times = []
        for _ in range(TIMED_RUNS):
            began = time.perf_counter()
            if isinstance(model, BoxModel):
                model.output(engine, image)
            else:
                model.find_peaks(model.prepare(engine, image, TIMED_SCALE), min_score=0.5)
            times.append(time.perf_counter() - began)
        return min(times)

    def _compare_boxes(self, model: BoxModel, engine: Engine) -> None:
        image = sample()
        is_finite = np.isfinite(model.output(engine, image)).all()
        agrees = is_finite and _finds_all(model, image, self._cpu, engine)
        if not agrees or not _finds_all(model, image, engine, self._cpu):
            raise _disagreement("the network's output")

    def _compare_maps(self, model: Model, engine: Engine) -> None:
        image = sample()
        for scale in SCALES:
            cpu_pixels, cpu_maps = _input_and_output(model, image, scale, self._cpu)
            gpu_pixels, gpu_maps = _input_and_output(model, image, scale, engine)
            if not _is_close(cpu_pixels, gpu_pixels, INPUT_TOLERANCE):
                raise _disagreement("the network's input")
            if not _is_close(cpu_maps, gpu_maps, OUTPUT_TOLERANCE):
                raise _disagreement("the network's output")

    def _compare_masks(self, engine: Engine) -> None:
        """Draw masks from made-up maps, with cells and with none. A real model may see nothing in the sample."""
        for peak_log_odds in (6, -6):
            differs = _decoded(self._cpu, peak_log_odds) != _decoded(engine, peak_log_odds)
            if differs.mean() > 1e-3:
                raise _disagreement("the masks")


def sample() -> Array:
    """Rows of noisy discs on a sloping background."""
    down, right = _offsets(SHAPE, SPACING_PX)
    photons = 100 + np.arange(SHAPE[1]) / 10 + 400 / (1 + np.exp(np.hypot(down, right) - RADIUS_PX))
    return np.asarray(np.random.default_rng(0).poisson(photons), np.uint16)


def _offsets(shape: tuple[int, ...], spacing: int) -> Array:
    """From each point to the centre of its square."""
    return np.asarray(spacing // 2 - np.indices(shape) % spacing)


def _finds_all(model: BoxModel, image: Array, first: Engine, second: Engine) -> bool:
    """Whether the second engine finds the first one's clear boxes. Among the rest, a model may choose otherwise."""
    clear = model.peaks(first, image, min_score=0.3)
    candidates = model.peaks(second, image, min_score=0.2)
    distance_px, _ = KDTree(candidates.centre).query(clear.centre)
    return bool(np.all(distance_px < 2))


def _input_and_output(model: Model, image: Array, scale: float, engine: Engine) -> tuple[Array, Array]:
    prepared = model.prepare(engine, image, scale)
    engine = prepared.engine
    (tile,) = engine.run(cut_tile, prepared.pixels, (0, 0), model.padded(prepared.shape))
    return engine.fetch(prepared.pixels), engine.fetch(engine.network(tile))


def _decoded(engine: Engine, peak_log_odds: float) -> Array:
    """The label image that the engine draws from made-up maps."""
    map_shape = (SHAPE[0] // 2, SHAPE[1] // 2)
    offsets = _offsets(map_shape, SPACING_PX // 2)
    maps = np.zeros((CHANNELS, *map_shape), np.float32)
    maps[HEAT] = peak_log_odds - (offsets**2).sum(axis=0)
    maps[OFFSET] = offsets / 4
    maps[FOREGROUND] = peak_log_odds - np.hypot(*offsets) / 2.6  # neighbours just touch
    indices, values, *planes = engine.run(read_maps, maps[None], 0.0, map_shape, (0, 0), map_shape)
    points = np.column_stack(np.divmod(engine.fetch(indices), map_shape[1]))
    peaks = peaks_at(points, engine.fetch(values))
    masks, labels = draw_masks(MaskMaps(engine, map_shape, planes), peaks, SHAPE)
    return masks.paint(labels, SHAPE)


def _is_close(expected: Array, actual: Array, tolerance: float) -> bool:
    if expected.shape != actual.shape:
        return False
    return bool((np.abs(expected - actual) <= tolerance * np.maximum(abs(expected), 1)).all())


def _disagreement(subject: str) -> UnusableDeviceError:
    return UnusableDeviceError(f"the GPU and the CPU disagree on {subject} for a test image")
