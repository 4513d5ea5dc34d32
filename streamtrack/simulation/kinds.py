"""Every kind of simulated cell by name, drawn at random from its whole range."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from streamtrack.simulation.embryo import Embryo
from streamtrack.simulation.movie import Population
from streamtrack.simulation.randomness import log_uniform
from streamtrack.simulation.rods import Rods
from streamtrack.simulation.scene import Scene
from streamtrack.simulation.sheet import Sheet
from streamtrack.simulation.yeast import Yeast


def nuclei(rng: np.random.Generator, cells: int | None = None) -> Scene:
    """Cultured nuclei, of which some die."""
    cells = cells or round(log_uniform(rng, 15, 180))
    spacing = rng.uniform(0.9, 1.8)
    side = round(22 * spacing * np.sqrt(cells / log_uniform(rng, 0.06, 0.5)))
    cycle_frames = log_uniform(rng, 20, 300) if rng.random() < 0.75 else log_uniform(rng, 4, 20)
    cycle_min = log_uniform(rng, 600, 1800)
    return Scene(
        seed=int(rng.integers(2**31)),
        shape=(side, side),
        cells=cells,
        capacity=cells * 3,
        interval_min=cycle_min / cycle_frames,
        cycle_min=cycle_min,
        step_diameters=log_uniform(rng, 0.015, 0.4),
        spacing_diameters=spacing,
        clustering=rng.random(),
        death_share=rng.uniform(0, 0.1) if rng.random() < 0.9 else 0.6,
        size_spread=log_uniform(rng, 0.05, 0.6),
        brightness_spread=rng.uniform(0.1, 1.0),
        elongation=rng.uniform(0.0, 0.5),
        drift_px=log_uniform(rng, 0.02, 2),
        restlessness_spread=rng.uniform(0, 0.8),
        persistence=max(0, rng.uniform(-0.2, 0.9)),
        condensation=rng.uniform(0.5, 1.25),
        parting=rng.uniform(0.7, 1.5),
        asymmetry=log_uniform(rng, 0.03, 0.3),
        cycle_spread=log_uniform(rng, 0.1, 0.6),
        mitotic_agitation=rng.uniform(-0.5, 2.5),
        irregularity=rng.random() ** 0.7,
        parting_momentum=max(0, rng.uniform(-0.3, 0.8)),
        shape_change=log_uniform(rng, 0.005, 0.08),
        streaming_diameters=log_uniform(rng, 0.02, 0.4) if rng.random() < 0.35 else 0,
        fragmenting_share=max(0, rng.uniform(-0.3, 1)),
    )


def whole_cells(rng: np.random.Generator, cells: int | None = None) -> Scene:
    """The outlines of cultured cells, or of nuclei that hardly condense."""
    return replace(
        nuclei(rng, cells),
        condensation=rng.uniform(-0.6, 0.6) if rng.random() < 0.7 else 0,
        growth=1.0 if rng.random() < 0.6 else max(0, rng.uniform(-0.3, 1.2)),
        split_angle_rad=0.0 if rng.random() < 0.6 else rng.uniform(0, np.pi / 2),
        parting=rng.uniform(0.25, 1.1),
        spacing_diameters=rng.uniform(0.4, 1.4),
        elongation=rng.uniform(0, 1.05) ** 2,
        rounding=min(1, max(0, rng.uniform(-0.4, 1.6))),
        polarity=max(0, rng.uniform(-0.5, 0.6)),
    )


def crawling_cells(rng: np.random.Generator) -> Scene:
    """Fast cells that keep their heading and change their shape, such as neutrophils."""
    scene = whole_cells(rng)
    return replace(
        scene,
        shape=(round(1.3 * scene.shape[0]),) * 2,
        clustering=0.3 * rng.random(),
        step_diameters=log_uniform(rng, 0.2, 0.9),
        restlessness_spread=rng.uniform(0, 0.4),
        persistence=rng.uniform(0.4, 0.95),
        elongation=rng.uniform(0.3, 0.9),
        polarity=rng.uniform(0.4, 1),
        shape_change=rng.uniform(0.05, 0.2),
    )


def channel_flow(rng: np.random.Generator) -> Scene:
    """Cells that a flow carries through the field, by up to several diameters a frame."""
    scene = whole_cells(rng, round(log_uniform(rng, 10, 80)))
    return replace(
        scene,
        shape=(round(0.7 * scene.shape[0]), round(2 * scene.shape[1])),
        interval_min=scene.cycle_min / 500,
        clustering=0,
        step_diameters=log_uniform(rng, 0.01, 0.15),
        channel_flow_diameters=log_uniform(rng, 0.4, 3),
    )


def mother_machine(rng: np.random.Generator) -> Rods:
    """Rods in narrow channels."""
    return Rods.random(rng, mother_machine=True)


KINDS: dict[str, Callable[[np.random.Generator], Population]] = {
    "nuclei": nuclei,
    "whole cells": whole_cells,
    "crawling cells": crawling_cells,
    "channel flow": channel_flow,
    "sheet": Sheet.random,
    "rods": Rods.random,
    "mother machine": mother_machine,
    "yeast": Yeast.random,
    "embryo": Embryo.random,
}
"""For each kind of cell, a function that draws the settings of a population at random."""
