"""The simulated movies of `streamtrack demo`, one for each kind of cell."""

from collections.abc import Callable, Iterator

import numpy as np

from streamtrack.simulation.contrast import Contrast, render
from streamtrack.simulation.movie import Picture, Population, label_images, pictures
from streamtrack.simulation.rods import Rods
from streamtrack.simulation.scene import Scene
from streamtrack.simulation.sheet import Sheet
from streamtrack.simulation.specimen import Build, make_specimen

# In the camera's counts: the level of the background, the contrast of a cell, and the noise.
BACKGROUND_COUNTS = 3000
CELL_COUNTS = 250
NOISE_COUNTS = 15


def rendered_pictures(population: Population, build: Build, contrast: Contrast, microscope: int) -> Iterator[Picture]:
    """An endless movie of whole cells. `microscope` is the seed of the optics, which stay the same throughout."""
    noise = np.random.default_rng(population.seed)
    for labels, truth in label_images(population):
        optics = np.random.default_rng(microscope)
        light = render(make_specimen(labels, build, population.diameter_px, optics), contrast, optics)
        counts = BACKGROUND_COUNTS + CELL_COUNTS * light + noise.normal(0, NOISE_COUNTS, light.shape)
        yield Picture(np.clip(counts, 1, 65535).astype(np.uint16), labels, truth)


def _nuclei(seed: int) -> Iterator[Picture]:
    return pictures(Scene(seed, shape=(512, 640), cells=36, cycle_min=1000, capacity=220, spacing_diameters=1.4))


def _phase(seed: int) -> Iterator[Picture]:
    scene = Scene(
        seed,
        shape=(448, 576),
        cells=24,
        capacity=110,
        diameter_px=28,
        cycle_min=1000,
        spacing_diameters=1.4,
        elongation=0.6,
        condensation=0,
    )
    return rendered_pictures(scene, "animal", "phase", microscope=9)


def _bacteria(seed: int) -> Iterator[Picture]:
    return rendered_pictures(
        Rods(seed, width_px=10, cycle_frames=24, founders=6, field=40), "rod", "phase", microscope=5
    )


def _tissue(seed: int) -> Iterator[Picture]:
    sheet = Sheet(
        seed, cells=100, diameter_px=28, cycle_frames=80, step=0.02, streaming=0.03, area_flicker=0.02, walls=False
    )
    return rendered_pictures(sheet, "animal", "membrane", microscope=7)


DEMOS: dict[str, Callable[[int], Iterator[Picture]]] = {
    "nuclei": _nuclei,
    "phase": _phase,
    "bacteria": _bacteria,
    "tissue": _tissue,
}
"""For each value of `--cells`, a function that takes a seed and yields the movie."""
