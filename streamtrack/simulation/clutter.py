"""What a picture shows besides cells: debris, dust out of focus, scratches, bubbles and walls."""

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.simulation.randomness import log_uniform
from streamtrack.simulation.textures import blur, defocus, grain, smooth_noise


def debris(shape: tuple[int, ...], diameter_px: float, rng: np.random.Generator) -> Array:
    """The density of specks and crumbs, each far smaller than a cell, and now and then of a scratch."""
    density = np.zeros(shape, np.float32)
    room = shape[0] * shape[1] / diameter_px**2
    for _ in range(min(rng.poisson(room * log_uniform(rng, 0.005, 1)), 150)):
        radius = diameter_px * log_uniform(rng, 0.015, 0.11)
        axes = (2 * radius, 2 * radius * rng.uniform(0.5, 1))
        cv2.ellipse(density, (_random_pixel(shape, rng), axes, rng.uniform(0, 180)), rng.lognormal(-0.9, 0.7), -1)
    if rng.random() < 0.12:
        for _ in range(rng.integers(1, 5)):
            width = max(1, round(diameter_px * rng.uniform(0.02, 0.08)))
            cv2.line(density, _random_pixel(shape, rng), _random_pixel(shape, rng), rng.normal(0, 0.3), width)
    return blur(density, 0.5)


def dust_shadows(shape: tuple[int, ...], diameter_px: float, rng: np.random.Generator) -> Array:
    """Soft spots, rings and streaks of about unit contrast, as dust far from the focal plane casts them."""
    shadows = np.zeros(shape, np.float32)
    for _ in range(rng.poisson(rng.uniform(1, 9))):
        centre = _random_pixel(shape, rng)
        width = diameter_px * log_uniform(rng, 0.25, 2.2)
        extra_length = diameter_px * rng.uniform(0, 3) if rng.random() < 0.2 else 0
        angle = rng.uniform(0, 180)
        level = rng.normal(0, 1)
        for _ in range(rng.integers(1, 5)):  # the fringes of a diffraction pattern, from the outside in
            cv2.ellipse(shadows, (centre, (width + extra_length, width), angle), level, -1)
            width *= rng.uniform(0.4, 0.8)
            level *= -rng.uniform(0.3, 1.8)
    return blur(shadows, diameter_px * log_uniform(rng, 0.05, 0.2))


def floating_debris(shape: tuple[int, ...], diameter_px: float, rng: np.random.Generator) -> Array:
    """Clumps above or below the cells, with a contrast of up to 1. Each shows as a mottled spot in a set of rings."""
    coarse_diameter_px = 14.0
    coarse_shape = [int(side * coarse_diameter_px / diameter_px) + 2 for side in shape]
    clumps = np.zeros(coarse_shape, np.float32)
    for _ in range(1 + rng.poisson(rng.uniform(0, 7))):
        width = coarse_diameter_px * log_uniform(rng, 0.12, 0.9)
        axes = (width, width * rng.uniform(0.5, 1))
        cv2.ellipse(clumps, (_random_pixel(clumps.shape, rng), axes, rng.uniform(0, 180)), rng.uniform(0.3, 1), -1)
    clumps *= np.exp(rng.uniform(0, 0.8) * grain(rng, clumps.shape, 1))
    wave = np.exp((1j * rng.uniform(-3, 3) - rng.uniform(0, 2)) * clumps).astype(np.complex64)
    wave = defocus(wave, rng.choice([-1, 1]) * coarse_diameter_px * rng.uniform(0.12, 0.35))
    light = blur(np.abs(wave) ** 2 - 1, rng.uniform(0.5, 1.3))
    if rng.random() < 0.5:  # under a wide cone of light there are no fringes, but a patch with some mottle
        mottle = 1 + rng.uniform(0, 0.4) * grain(rng, clumps.shape, rng.uniform(0.6, 1.2))
        patches = blur(clumps, coarse_diameter_px * rng.uniform(0.08, 0.25)) * mottle
        light = rng.uniform(0, 0.3) * light + rng.choice([-1, 1]) * patches
    if rng.random() < 0.5:  # the ring of a phase objective draws each clump out into a ring of its own
        radius = round(coarse_diameter_px * rng.uniform(0.25, 1))
        ring = cv2.circle(np.zeros((2 * radius + 3,) * 2, np.float32), (radius + 1,) * 2, radius, 1, 1)
        halo = blur(cv2.filter2D(clumps, -1, ring), 0.7)
        light += rng.normal(0, 0.5) * halo * np.abs(light).max() / (halo.max() + 1e-6)
    light /= np.abs(light).max() + 1e-6
    return cv2.resize(light, shape[::-1], interpolation=cv2.INTER_CUBIC)


def fibres(shape: tuple[int, ...], diameter_px: float, rng: np.random.Generator) -> Array:
    """Curved threads, cracks or tide marks of about unit contrast, each with a bright and a dark side."""
    threads = np.zeros(shape, np.float32)
    for _ in range(rng.integers(1, 4)):
        headings = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(rng.normal(0, 0.12), 0.1, rng.integers(4, 30)))
        steps = 0.35 * diameter_px * np.column_stack([np.cos(headings), np.sin(headings)])
        corners = np.rint(_random_pixel(shape, rng) + steps.cumsum(axis=0)).astype(np.int32)
        width = max(1, round(diameter_px * log_uniform(rng, 0.03, 0.2)))
        cv2.polylines(threads, [corners], False, rng.normal(0, 1), width)
    threads = blur(threads, diameter_px * log_uniform(rng, 0.02, 0.08))
    return np.asarray(threads - rng.uniform(0, 1) * blur(threads, 0.12 * diameter_px))


def vignetting(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Light that falls from 0 to -1, away from some point or towards one side."""
    y, x = (np.linspace(-1, 1, side, dtype=np.float32) - np.float32(rng.normal(0, 0.7)) for side in shape)
    fall = (y[:, None] ** 2 + x**2) ** rng.uniform(0.7, 3)
    return np.asarray(-fall / fall.max(), np.float32)


def obstacle(shape: tuple[int, ...], diameter_px: float, rng: np.random.Generator) -> Array:
    """A mask of a bubble, the edge of a well, or the walls of a microfluidic chip."""
    mask: Array = np.zeros(shape, np.uint8)
    kind = rng.choice(["bubble", "well", "walls"])
    if kind == "bubble":
        cv2.circle(mask, _random_pixel(shape, rng), round(diameter_px * rng.uniform(1.5, 5)), 1, -1)
    elif kind == "well":
        radius = max(shape) * rng.uniform(1, 4)
        angle = rng.uniform(0, 2 * np.pi)
        distance = radius - rng.uniform(0.1, 0.45) * max(shape)
        centre_x = round(shape[1] / 2 + distance * np.cos(angle))
        centre_y = round(shape[0] / 2 + distance * np.sin(angle))
        mask = 1 - cv2.circle(mask, (centre_x, centre_y), round(radius), 1, -1)
    else:
        angle = rng.choice([0, 90, rng.uniform(0, 180)])
        for _ in range(rng.integers(1, 4)):
            sides = (diameter_px * rng.uniform(0.4, 3), diameter_px * rng.uniform(4, 15))
            corners = cv2.boxPoints((_random_pixel(shape, rng), sides, angle))
            cv2.fillConvexPoly(mask, np.rint(corners).astype(np.int32), 1)
    return mask > 0


def speckled_cytoplasm(shape: tuple[int, ...], diameter_px: float, rng: np.random.Generator) -> Array:
    """The light of yolk, vesicles or free label between nuclei of this width. Its brightest specks reach about 1."""
    sigma_px = diameter_px * log_uniform(rng, 0.03, 0.11)
    if rng.random() < 0.5:
        specks = grain(rng, shape, sigma_px) + rng.uniform(0, 0.6) * grain(rng, shape, 2.5 * sigma_px)
        specks = np.maximum(specks + rng.uniform(-1, 1.5), 0) ** rng.uniform(1, 2)
    else:
        crowding = log_uniform(rng, 0.01, 0.15) * np.exp(0.5 * smooth_noise(rng, shape, 0.7 * diameter_px))
        is_vesicle = rng.random(shape, "f4") < crowding / sigma_px**2
        specks = blur(np.where(is_vesicle, rng.standard_exponential(shape, "f4"), 0), sigma_px)
    specks = specks + rng.uniform(0, 1.5) * specks.mean()
    specks *= np.exp(rng.uniform(0, 0.4) * grain(rng, shape, diameter_px * rng.uniform(0.12, 0.4)))
    tissue = smooth_noise(rng, shape, diameter_px * rng.uniform(2, 12)) + rng.uniform(0, 3)
    return np.asarray(specks / (np.percentile(specks[::2, ::2], 99.5) + 1e-6) * np.clip(2 * tissue, 0, 1), np.float32)


def _random_pixel(shape: tuple[int, ...], rng: np.random.Generator) -> tuple[int, int]:
    """A random pixel, as OpenCV's (x, y)."""
    return int(rng.integers(shape[1])), int(rng.integers(shape[0]))
