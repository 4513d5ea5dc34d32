"""Pictures of fluorescent nuclei to train on: augmented copies of annotated ones, and simulated ones."""

import math
from dataclasses import replace

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.simulation.clutter import speckled_cytoplasm
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.randomness import log_uniform
from streamtrack.simulation.scene import Optics, Scene
from streamtrack.simulation.textures import blur, grain, smooth_noise
from streamtrack.training.examples import DIAMETER_PX, random_optics
from streamtrack.training.label_images import TrainingImage

MOTTLED_SHARE = 0.2
"""The chance that the label of simulated nuclei lies in patches, each of which could pass for a small cell."""
HAZY_SHARE = 0.35
"""The chance that a simulated scene has haze from out of focus."""
LOBED_SHARE = 0.2
"""The chance that simulated nuclei have deep lobes."""
SPECKLED_SHARE = 0.18
"""The chance that simulated nuclei lie in speckled cytoplasm."""


def piece_of(annotated: TrainingImage, seen_px: float, side_px: int, rng: np.random.Generator) -> TrainingImage:
    """A piece of an annotated picture, turned, mirrored and stretched, with values from 1 to 2."""
    side = int(np.ceil(side_px * annotated.diameter_px / seen_px))
    # Pieces may overshoot and be pushed back, or the edges of a picture would hardly ever be shown.
    spare = np.maximum(np.subtract(annotated.image.shape, side), 0)
    top, left = np.clip(rng.integers(-side // 4, spare + side // 4), 0, spare)
    turns = int(rng.integers(4))
    mirror = rng.choice([-1, 1])
    stretch = rng.uniform(1, 1.25)

    def cut(array: Array, interpolation: int) -> Array:
        part = np.rot90(array[top : top + side, left : left + side], turns)[::mirror].astype(np.float32)
        return cv2.resize(part, (round(part.shape[1] * stretch), part.shape[0]), interpolation=interpolation)

    image = cut(annotated.image, cv2.INTER_LINEAR)
    image = np.nan_to_num(image - np.nanmin(image))
    image /= max(float(image.max()), 1e-30)
    labels = cut(annotated.labels, cv2.INTER_NEAREST_EXACT).astype(np.uint16)
    trust = None if annotated.trust is None else cut(annotated.trust, cv2.INTER_NEAREST_EXACT).astype(np.uint8)
    return TrainingImage(image + 1, labels, annotated.diameter_px, trust)


def augmented(annotated: TrainingImage, seen_px: float, side_px: int, rng: np.random.Generator) -> TrainingImage:
    """A piece of an annotated picture under other light, with more blur and noise."""
    piece = piece_of(annotated, seen_px, side_px, rng)
    image = (piece.image - 1) ** log_uniform(rng, 0.8, 1.4)
    image *= np.exp(rng.uniform(0, 0.9) * smooth_noise(rng, image.shape, 4 * annotated.diameter_px))
    level = float(np.median(image[piece.labels > 0]) if piece.labels.any() else image.std())
    if rng.random() < SPECKLED_SHARE / 2:
        image += level * _speckle(piece.labels, annotated.diameter_px, rng)
    image = blur(image, log_uniform(rng, 0.01, 0.08) * annotated.diameter_px)
    noise = level * log_uniform(rng, 0.005, 0.25) * annotated.diameter_px / DIAMETER_PX
    image += noise * rng.standard_normal(image.shape, "f4")
    return replace(piece, image=image + 1)


def faded(seen_px: float, side_px: int, rng: np.random.Generator) -> TrainingImage:
    """Simulated nuclei that have lost their label but for a few patches each, and that hardly rise above the noise."""
    diameter_px = max(8.0, seen_px * log_uniform(rng, 0.6, 2.0 if seen_px < 50 else 1.0))
    scene = _random_scene(diameter_px, int(np.ceil(side_px * diameter_px / seen_px)), rng)
    scene = replace(
        scene,
        cells=math.ceil(scene.cells / 2),
        spacing_diameters=max(scene.spacing_diameters, 1),
        size_spread=rng.uniform(0.1, 0.3),
        brightness_spread=rng.uniform(0.1, 0.6),
        elongation=rng.uniform(0.1, 0.35),
        condensation=rng.uniform(0, 1),
        death_share=0,
    )
    clean = Optics(photons=5000, background_photons=0, offset=0, blur_diameters=0.01, halo=0, debris_per_cell=0)
    picture = next(pictures(scene, replace(clean, texture=rng.uniform(0.1, 0.6), grain_diameters=0.12)))
    patches = grain(rng, scene.shape, diameter_px * rng.uniform(0.06, 0.15)) + rng.uniform(-0.4, 0.9)
    light = picture.image / np.float32(clean.photons) * (np.maximum(patches, 0) + log_uniform(rng, 0.01, 0.3))
    light = blur(light, diameter_px * rng.uniform(0.02, 0.06))
    noise = log_uniform(rng, 0.02, 0.3) * min(diameter_px / DIAMETER_PX, 2)
    image = light + noise * (8 + rng.standard_normal(scene.shape, "f4"))
    return TrainingImage(image, picture.labels.astype(np.uint16), diameter_px)


def simulated(seen_px: float, side_px: int, rng: np.random.Generator) -> TrainingImage:
    """One picture of a scene and a microscope drawn at random, with far more mitoses than is natural."""
    diameter_px = max(6.0, seen_px * log_uniform(rng, 0.3, 2.0 if seen_px < 50 else 1.0))
    scene = _random_scene(diameter_px, int(np.ceil(side_px * diameter_px / seen_px)), rng)
    optics = random_optics(rng, photons=log_uniform(rng, 3, 6000))
    is_speckled = rng.random() < SPECKLED_SHARE
    if is_speckled:
        optics = random_optics(rng, photons=log_uniform(rng, 30, 6000))
        optics = replace(optics, texture=log_uniform(rng, 0.1, 0.7), lobes=rng.uniform(0.03, 0.25))
        optics = replace(optics, blur_diameters=min(optics.blur_diameters, 0.09))
        scene = replace(scene, cells=math.ceil(scene.cells / rng.integers(2, 12)), brightness_spread=0.2)
    elif rng.random() < MOTTLED_SHARE:
        optics = replace(optics, texture=rng.uniform(0.45, 1.2), grain_diameters=rng.uniform(0.12, 0.3), cytoplasm=0)
        scene = replace(scene, cells=math.ceil(scene.cells / 2), size_spread=rng.uniform(0.08, 0.2), death_share=0.02)
    elif rng.random() < LOBED_SHARE:
        optics = replace(optics, lobes=rng.uniform(0.12, 0.24))
        scene = replace(scene, spacing_diameters=max(scene.spacing_diameters, 1.1))
    if rng.random() < HAZY_SHARE:
        optics = replace(optics, haze=log_uniform(rng, 0.005, 0.1), blur_diameters=min(optics.blur_diameters, 0.08))
        scene = replace(scene, cells=math.ceil(scene.cells / 2))
    picture = next(pictures(scene, optics))
    image = picture.image.astype(np.float32)
    if is_speckled:
        image += optics.photons * _speckle(picture.labels, diameter_px, rng)
    return TrainingImage(_with_camera_faults(image, optics, rng), picture.labels.astype(np.uint16), diameter_px)


def _random_scene(diameter_px: float, side_px: int, rng: np.random.Generator) -> Scene:
    spacing = rng.uniform(0.78, 1.35)
    confluent = (side_px / diameter_px / spacing) ** 2
    return Scene(
        seed=int(rng.integers(2**62)),
        shape=(side_px, side_px),
        cells=0 if rng.random() < 0.04 else round(min(300, 0.6 + confluent * rng.uniform(0.02, 0.9) ** 1.3)),
        diameter_px=diameter_px,
        interval_min=rng.uniform(3, 25),
        cycle_min=log_uniform(rng, 300, 1500),
        spacing_diameters=spacing,
        clustering=rng.random(),
        death_share=0.12,
        size_spread=rng.uniform(0.1, 0.4),
        brightness_spread=rng.uniform(0.1, 1.3),
        elongation=rng.uniform(0.12, 0.55),
    )


def _speckle(labels: Array, diameter_px: float, rng: np.random.Generator) -> Array:
    """Speckled cytoplasm around the nuclei, as a share of their brightness."""
    room = np.clip(1 - 2 * blur((labels > 0).astype(np.float32), diameter_px * rng.uniform(0.05, 0.6)), 0, 1)
    return np.asarray(rng.uniform(0.1, 0.85) * speckled_cytoplasm(labels.shape, diameter_px, rng) * room)


def _with_camera_faults(image: Array, optics: Optics, rng: np.random.Generator) -> Array:
    """Now and then add the smear of a scanner, hot pixels, saturation or coarse grey levels."""
    photons = optics.photons
    if rng.random() < 0.15:  # a scanner's noise runs along its lines
        image = cv2.blur(image, (int(rng.integers(2, 4)), 1))
    if rng.random() < 0.15:  # hot pixels, or the speckle of a photomultiplier at high gain
        hits = rng.random(image.shape) < log_uniform(rng, 1e-4, 0.2)
        image[hits] += rng.exponential(photons * log_uniform(rng, 0.1, 0.7), hits.sum())
    if rng.random() < 0.15:
        image = np.minimum(image, optics.offset + optics.background_photons + photons * rng.uniform(1, 4))
    if rng.random() < 0.15:  # saved with few grey levels, and the background cut off
        black = optics.offset + optics.background_photons * rng.uniform(0.8, 1.1)
        image = np.floor(np.maximum(image - black, 0) / (photons / log_uniform(rng, 15, 100)))
    return image
