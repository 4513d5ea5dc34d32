"""Gives the cells of a label image a body: a thickness, a nucleus, organelles and ruffles, all drawn at random."""

from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.masks import Masks
from streamtrack.simulation.randomness import log_uniform
from streamtrack.simulation.textures import blur, grain, smooth_noise

Build = Literal["animal", "yeast", "rod"]
"""Animal cells lie flat unless they have rounded up. Yeast and rods have walls, and are as thick as they are wide."""


@dataclass(frozen=True, eq=False)
class Specimen:
    """Maps of a field of cells. They are zero outside the cells."""

    labels: Array
    build: Build
    diameter_px: float
    thickness: Array
    """About 1 in the middle of a typical cell."""
    edge: Array
    """1 along each cell's outline."""
    nucleus: Array
    """1 inside the nucleus of an animal cell, or the vacuole of a yeast."""
    organelles: Array
    """The density of granules, nucleoli and ruffles, above or below that of the cytoplasm."""
    walls: Array | None = None
    """A mask of the walls between the channels of a mother machine."""


def make_specimen(labels: Array, build: Build, diameter_px: float, rng: np.random.Generator) -> Specimen:
    """Give bodies to the cells of `labels`, which holds small integers. A typical cell is `diameter_px` wide."""
    inside = (labels > 0).astype(np.float32)
    depth_px = _depth_px(labels, diameter_px)
    radius_px = np.ones(int(labels.max()) + 1, np.float32)
    np.maximum.at(radius_px, labels.ravel(), depth_px.ravel())
    depth = depth_px / radius_px[labels]
    sphere = np.sqrt(depth * np.maximum(2 - depth, 0))
    edge_width_px = max(0.8, diameter_px * log_uniform(rng, 0.02, 0.07))
    edge = inside * np.exp(-((depth_px / edge_width_px) ** 2))
    nucleus = _nuclei(labels, depth_px, radius_px, build, rng)

    if build == "animal":
        is_rounded = _rounded_up(labels, radius_px, diameter_px, rng)[labels]
        lamella = log_uniform(rng, 0.03, 0.6)
        dome = blur(depth, 0.04 * diameter_px) ** log_uniform(rng, 0.6, 3)
        spread = inside * (lamella + (1 - lamella) * dome)
        spread *= np.exp(rng.uniform(0, 0.35) * smooth_noise(rng, labels.shape, 0.4 * diameter_px))
        thickness = np.where(is_rounded, sphere * rng.uniform(1.5, 4), spread)
        thickness *= per_cell(labels, rng.uniform(0.05, 0.4), rng)
        nucleus[is_rounded] = 0
        organelles = _animal_organelles(depth, edge, nucleus, diameter_px, rng) * inside
    else:
        typical_radius_px = np.median(radius_px[labels][labels > 0]) if inside.any() else 1
        thickness = sphere * (radius_px[labels] / typical_radius_px)
        thickness *= per_cell(labels, rng.uniform(0, 0.15), rng)
        texture = grain(rng, labels.shape, diameter_px * log_uniform(rng, 0.04, 0.15))
        granules = np.maximum(grain(rng, labels.shape, diameter_px * 0.05) - 1.7, 0)
        strength = log_uniform(rng, 0.01, 0.12) if build == "yeast" else log_uniform(rng, 0.005, 0.06)
        organelles = strength * (texture + rng.uniform(0, 4) * granules) * sphere * (1 - nucleus)
    return Specimen(labels, build, diameter_px, thickness.astype(np.float32), edge, nucleus, organelles)


def varied(specimen: Specimen, rng: np.random.Generator) -> Specimen:
    """The specimen as in a real culture, where cells differ in texture and may meet with hardly a seam."""
    labels = specimen.labels
    diameter_px = specimen.diameter_px
    inside = (labels > 0).astype(np.float32)
    organelles = specimen.organelles * per_cell(labels, rng.uniform(0, 0.6), rng)
    if specimen.build == "animal" and rng.random() < 0.5:  # granules gather around the nucleus
        surround = blur(specimen.nucleus, diameter_px * rng.uniform(0.08, 0.2)) * (1 - specimen.nucleus) * inside
        granules = np.maximum(grain(rng, labels.shape, diameter_px * log_uniform(rng, 0.012, 0.04)) - 0.8, 0)
        organelles += log_uniform(rng, 0.1, 1.2) * surround * granules
    if specimen.build == "rod" and rng.random() < 0.5:  # the nucleoid is less dense than the poles
        nucleoid = grain(rng, labels.shape, diameter_px * rng.uniform(0.1, 0.2))
        organelles += rng.uniform(0.03, 0.18) * nucleoid * specimen.thickness
    thickness = specimen.thickness
    if rng.random() < 0.4:
        side = 2 * round(diameter_px * rng.uniform(0.06, 0.15)) + 1
        seams = cv2.morphologyEx(
            thickness, cv2.MORPH_BLACKHAT, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
        )
        most_filled = 0.9 if specimen.build == "animal" else 0.5
        thickness = thickness + rng.uniform(0.2, most_filled) * seams * inside
    return replace(specimen, thickness=thickness, organelles=organelles)


def per_cell(labels: Array, spread: float, rng: np.random.Generator) -> Array:
    """A map with one log-normal factor for each cell."""
    factors = _by_label(rng).lognormal(0, spread, int(labels.max()) + 1).astype(np.float32)
    return np.asarray(factors[labels])


def _by_label(rng: np.random.Generator) -> np.random.Generator:
    """A generator for one number a label. With it, a seed gives the same look however many cells a frame has."""
    return np.random.default_rng(rng.integers(2**62))


def _depth_px(labels: Array, diameter_px: float) -> Array:
    """How far each pixel lies inside its own cell."""
    values = labels.astype(np.float32)
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    interior = (labels > 0) & (cv2.morphologyEx(values, cv2.MORPH_GRADIENT, cross) == 0)
    distance = np.minimum(cv2.distanceTransform(interior.astype(np.uint8), cv2.DIST_L2, 5), 2 * diameter_px)
    return np.asarray(np.where(labels > 0, blur(distance + np.float32(0.5), 0.02 * diameter_px), 0))


def _rounded_up(labels: Array, radius_px: Array, diameter_px: float, rng: np.random.Generator) -> Array:
    """For each label, whether the cell is a ball, as in mitosis or in suspension. Only round outlines can be."""
    area = np.bincount(labels.ravel(), minlength=len(radius_px))
    is_round = area < 1.45 * np.pi * radius_px**2
    is_small = radius_px < 0.4 * diameter_px
    chance = np.where(is_small, 0.8, rng.choice([0, 0.05, 1], p=[0.5, 0.3, 0.2]))
    return np.asarray(is_round & (_by_label(rng).random(len(area)) < chance))


def _nuclei(labels: Array, depth_px: Array, radius_px: Array, build: Build, rng: np.random.Generator) -> Array:
    """An ellipse near the deepest point of each cell, along the cell's own axis."""
    nuclei = np.zeros(labels.shape, np.uint8)
    share = rng.uniform(0.35, 0.7) if build == "animal" else rng.uniform(0.2, 0.55)
    random_numbers = _by_label(rng).uniform(-1, 1, (len(radius_px), 5))
    if build == "rod" or not labels.any():
        return nuclei.astype(np.float32)
    masks, label_values = Masks.encode(labels)
    covariance = masks.moments(labels.shape)[2]
    angle_deg = np.degrees(np.arctan2(2 * covariance[:, 0, 1], covariance[:, 1, 1] - covariance[:, 0, 0]) / 2)
    deepest = np.zeros(len(radius_px), int)
    deepest_pixels = np.flatnonzero((depth_px >= radius_px[labels]) & (labels > 0))
    deepest[labels.ravel()[deepest_pixels]] = deepest_pixels
    for label, angle in zip(label_values.astype(int), angle_deg, strict=True):
        presence, size, length, *shift = random_numbers[label]
        if not deepest[label] or (build == "yeast" and presence < -0.4):
            continue
        minor = radius_px[label] * share * (1 + 0.2 * size)
        major = minor * (1 + abs(length) * (0.6 if build == "animal" else 0.15))
        y, x = np.divmod(deepest[label], labels.shape[1]) + 0.25 * radius_px[label] * np.array(shift)
        cv2.ellipse(nuclei, ((float(x), float(y)), (2 * float(major), 2 * float(minor)), float(angle)), 1, -1)
    return blur(np.where(depth_px > 1, nuclei, 0).astype(np.float32), 0.6)


def _animal_organelles(
    depth: Array, edge: Array, nucleus: Array, diameter_px: float, rng: np.random.Generator
) -> Array:
    """The density of the cytoplasm's texture, and of droplets, nucleoli, ruffles and the nuclear envelope."""
    shape = depth.shape
    cytoplasm = (1 - nucleus) * depth ** rng.uniform(0, 1.2)
    texture = grain(rng, shape, diameter_px * log_uniform(rng, 0.012, 0.06))
    texture += rng.uniform(0, 1) * grain(rng, shape, diameter_px * log_uniform(rng, 0.04, 0.12))
    patches = np.exp(0.6 * smooth_noise(rng, shape, 0.5 * diameter_px))
    droplets = np.maximum(grain(rng, shape, diameter_px * log_uniform(rng, 0.012, 0.04)) - rng.uniform(1.5, 2.6), 0)
    nucleoli = np.clip(2 * grain(rng, shape, diameter_px * rng.uniform(0.03, 0.06)) - 1.8, 0, 1)
    ruffles = edge * np.maximum(smooth_noise(rng, shape, diameter_px * rng.uniform(0.2, 0.8)) + rng.uniform(-1, 1), 0)
    density = log_uniform(rng, 0.015, 0.2) * texture * (cytoplasm + 0.3 * nucleus)
    density += log_uniform(rng, 0.03, 1.2) * droplets * cytoplasm * patches
    density += log_uniform(rng, 0.05, 0.6) * nucleoli * nucleus
    density += log_uniform(rng, 0.02, 0.7) * ruffles * np.maximum(1 + 0.4 * texture, 0)
    density += log_uniform(rng, 0.01, 0.3) * 4 * nucleus * (1 - nucleus)  # the nuclear envelope
    return np.asarray(density, np.float32)
