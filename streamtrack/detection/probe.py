"""Before a GPU is trusted, it must give the CPU's answers on a built-in sample."""

from functools import partial

import numpy as np
from scipy.spatial import KDTree

from streamtrack.columns import Array
from streamtrack.detection.boxes import BoxModel
from streamtrack.detection.contract import CHANNELS, FOREGROUND, HEAT, OFFSET
from streamtrack.detection.decode import Field, draw_masks, peaks_at, read_maps
from streamtrack.detection.engine import Engine
from streamtrack.detection.model import Model, cut_tile

SHAPE, SPACING_PX, RADIUS_PX = (384, 448), 64, 14
SCALES = (0.8, 0.45)
"""One for each way of resizing."""
INPUT_TOLERANCE, OUTPUT_TOLERANCE = 0.01, 0.05
"""The second is a share of each value's size, or of 1 if that is more. Half precision stays well within it."""


def flaw_of(model: Model | BoxModel, engine: Engine) -> str:
    """Where the engine's answers part from the CPU's, as a clause, or ""."""
    cpu, image = model.device.cpu, sample()
    if isinstance(model, BoxModel):
        sound = np.isfinite(model.output(engine, image)).all()
        same = all(_finds_all(model, image, *pair) for pair in ((cpu, engine), (engine, cpu)))
        return "" if sound and same else _differs("the network's output")
    for scale in SCALES:
        (pixels, maps), (their_pixels, their_maps) = map(partial(_through_network, model, image, scale), (cpu, engine))
        if not _close(pixels, their_pixels, INPUT_TOLERANCE):
            return _differs("the network's input")
        if not _close(maps, their_maps, OUTPUT_TOLERANCE):
            return _differs("the network's output")
    # These maps are made up, since a model for other cells may see nothing in the sample.
    for level in (6, -6):
        ours, theirs = (_decoded(one, level) for one in (cpu, engine))
        if (ours != theirs).mean() > 1e-3:
            return _differs("the masks")
    return ""


def sample() -> Array:
    """Rows of noisy discs on a sloping background."""
    down, right = _offsets(SHAPE, SPACING_PX)
    photons = 100 + np.arange(SHAPE[1]) / 10 + 400 / (1 + np.exp(np.hypot(down, right) - RADIUS_PX))
    return np.asarray(np.random.default_rng(0).poisson(photons), np.uint16)


def _offsets(shape: tuple[int, ...], spacing: int) -> Array:
    """From each point to the centre of its square."""
    return np.asarray(spacing // 2 - np.indices(shape) % spacing)


def _finds_all(model: BoxModel, image: Array, first: Engine, second: Engine) -> bool:
    """Only clear boxes count, since a model that lists its best few may choose otherwise among the rest."""
    clear, found = model.peaks(first, image, 0.3), model.peaks(second, image, 0.2)
    return bool(np.all(KDTree(found.centre).query(clear.centre)[0] < 2))


def _through_network(model: Model, image: Array, scale: float, engine: Engine) -> tuple[Array, Array]:
    given = model.prepare(engine, image, scale)
    engine = given.engine
    maps = engine.network(*engine.run(cut_tile, given.pixels, (0, 0), model.padded(given.shape)))
    return engine.fetch(given.pixels), engine.fetch(maps)


def _decoded(engine: Engine, level: float) -> Array:
    """The label image of maps whose peaks reach this level."""
    points = SHAPE[0] // 2, SHAPE[1] // 2
    maps, offsets = np.zeros((CHANNELS, *points), np.float32), _offsets(points, SPACING_PX // 2)
    maps[HEAT], maps[OFFSET] = level - (offsets**2).sum(axis=0), offsets / 4
    maps[FOREGROUND] = level - np.hypot(*offsets) / 2.6  # neighbours just touch
    at, values, *planes = engine.run(read_maps, maps[None], 0.0, points, (0, 0), points)
    peaks = peaks_at(np.column_stack(np.divmod(engine.fetch(at), points[1])), engine.fetch(values))
    masks, names = draw_masks(Field(engine, points, planes), peaks, SHAPE)
    return masks.paint(names, SHAPE)


def _close(ours: Array, theirs: Array, tolerance: float) -> bool:
    return ours.shape == theirs.shape and bool((np.abs(ours - theirs) <= tolerance * np.maximum(abs(ours), 1)).all())


def _differs(what: str) -> str:
    return f"the GPU and the CPU disagree on {what} for a test image"
