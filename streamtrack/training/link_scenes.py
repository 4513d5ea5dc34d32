"""The simulated movies that the shipped link weights are fitted on: many kinds of cell, frame rate and detector."""

import itertools
from dataclasses import replace

import numpy as np

from streamtrack.detection.detector import Detector
from streamtrack.detection.model import Model
from streamtrack.detections import Detections
from streamtrack.settings import Settings
from streamtrack.simulation.movie import Truth, observations, pictures
from streamtrack.simulation.scene import Flaws, Scene
from streamtrack.training.examples import log_uniform, random_optics
from streamtrack.training.lessons import Lesson, overlaps

FRAMES = 36


def observed_lesson(seed: int) -> Lesson:
    """From the make-believe detector, as masks with or without brightness, or as bare points."""
    rng = np.random.default_rng([seed, 10])
    scene = _scene(rng, seed, round(log_uniform(rng, 15, 220)))
    if rng.random() < 0.45:  # outlines of whole cells, or of nuclei that hardly condense
        scene = replace(
            scene,
            condensation=rng.uniform(-0.6, 0.6) * (rng.random() < 0.7),
            growth=1.0 if rng.random() < 0.6 else max(0, rng.uniform(-0.3, 1.2)),
            split_angle_rad=0.0 if rng.random() < 0.6 else rng.uniform(0, np.pi / 2),
            parting=rng.uniform(0.25, 1.1),
            spacing_diameters=rng.uniform(0.6, 1.3),
            elongation=log_uniform(rng, 0.02, 0.8),
        )
    care = log_uniform(rng, 0.03, 1)
    flaws = Flaws(
        missed=care * 0.12 * rng.random() ** 0.7,
        false=care * 0.07 * rng.random() ** 0.7,
        merged=care * 0.35 * rng.random() ** 0.7,
        split=care * 0.02 * rng.random() ** 0.7,
        jitter_diameters=log_uniform(rng, 0.003, 0.06),
        size_noise=log_uniform(rng, 0.01, 0.16),
        lasting=max(0, rng.uniform(-0.2, 0.7)),
        merge_lasting=rng.uniform(0.1, 0.95),
        mitotic_missed=care * rng.uniform(0, 0.25),
        uneven=min(1, max(0, rng.uniform(-0.4, 1.3))),
        mitotic_noise=rng.uniform(0, 0.25),
        brightness=rng.random() < 0.45,
    )
    points = not flaws.brightness and rng.random() < 0.33
    flaws = replace(flaws, scores=flaws.brightness and rng.random() < 0.5, merged=flaws.merged * (not points))
    seen = list(itertools.islice(observations(scene, flaws), FRAMES))
    frames = [one.detections for one in seen]
    if points:
        diameter = scene.diameter_px * log_uniform(rng, 0.6, 2.6)
        shape = scene.shape if rng.random() < 0.5 else None
        frames = [Detections.from_points(found.centre_px, diameter, shape) for found in frames]
    return Lesson(frames, [one.members for one in seen], _parents([one.truth for one in seen]))


def pictured_lesson(seed: int, model: Model) -> Lesson:
    """From the real detector, with its real mistakes, on simulated pictures."""
    rng = np.random.default_rng([seed, 11])
    scene = replace(_scene(rng, seed, round(rng.uniform(20, 60))), condensation=rng.uniform(0.6, 1.15))
    optics = random_optics(rng, log_uniform(rng, 25, 2000))
    shots = list(itertools.islice(pictures(scene, optics), FRAMES))
    detector = Detector(model, Settings(diameter_px=scene.diameter_px))
    frames = [detector.detect(shot.image) for shot in shots]
    members = [overlaps(found, shot.labels) for found, shot in zip(frames, shots, strict=True)]
    return Lesson(frames, members, _parents([shot.truth for shot in shots]))


def _scene(rng: np.random.Generator, seed: int, cells: int) -> Scene:
    spacing = rng.uniform(0.9, 1.6)
    side = round(22 * spacing * np.sqrt(cells / log_uniform(rng, 0.06, 0.5)))
    cycle_frames = log_uniform(rng, 22, 160) if rng.random() < 0.93 else rng.uniform(8, 22)
    cycle_min = log_uniform(rng, 600, 1800)
    return Scene(
        seed=seed,
        shape=(side, side),
        cells=cells,
        capacity=cells * 2.2,
        interval_min=cycle_min / cycle_frames,
        cycle_min=cycle_min,
        step_diameters=log_uniform(rng, 0.02, 0.4),
        spacing_diameters=spacing,
        clustering=rng.random(),
        death_share=rng.uniform(0, 0.15) if rng.random() < 0.9 else 0.8,
        size_spread=log_uniform(rng, 0.05, 0.45),
        brightness_spread=rng.uniform(0.1, 1.0),
        elongation=rng.uniform(0.1, 0.5),
        drift_px=log_uniform(rng, 0.02, 2),
        restlessness_spread=rng.uniform(0, 0.8),
        persistence=max(0, rng.uniform(-0.2, 0.85)),
        condensation=rng.uniform(0.5, 1.25),
        parting=rng.uniform(0.7, 1.5),
        asymmetry=log_uniform(rng, 0.03, 0.4),
    )


def _parents(truths: list[Truth]) -> dict[int, int]:
    truth = Truth.concat(truths)
    return dict(zip(truth.track_id.tolist(), truth.parent_id.tolist(), strict=True))
