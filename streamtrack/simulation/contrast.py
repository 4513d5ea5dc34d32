"""Draws whole cells as a microscope of random make would show them, in transmitted light or in fluorescence."""

from typing import Literal

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.simulation import clutter
from streamtrack.simulation.randomness import log_uniform
from streamtrack.simulation.specimen import Specimen, per_cell
from streamtrack.simulation.textures import blur, defocus, grain, smooth_noise

Contrast = Literal["phase", "low-power phase", "dic", "bright field", "cytoplasm", "membrane"]
FLUORESCENT = ("cytoplasm", "membrane")
"""The contrasts that are fluorescent labels. The others are transmitted light."""


def render(specimen: Specimen, contrast: Contrast, rng: np.random.Generator) -> Array:
    """A float32 picture without noise, in which the cells have a contrast of about 1."""
    if contrast in FLUORESCENT:
        light = _fluorescence(specimen, contrast, rng)
    else:
        microscope = {
            "phase": _phase_contrast,
            "low-power phase": _low_power_phase,
            "dic": _dic,
            "bright field": _bright_field,
        }[contrast]
        light = microscope(_optical_path(specimen, rng), specimen, rng)
    shape = light.shape
    diameter_px = specimen.diameter_px
    widest_blur = 0.09 if specimen.build == "rod" else 0.06
    light = blur(light, max(0.55, diameter_px * log_uniform(rng, 0.008, widest_blur)))
    on_cells = specimen.labels > 0
    background = np.median(light[~on_cells][::5]) if not on_cells.all() else light.mean()
    light = light - background
    cell_contrast = np.sqrt(np.mean(light[on_cells] ** 2)) if on_cells.any() else 5 * light.std()
    light /= cell_contrast + 1e-6
    if contrast not in FLUORESCENT and rng.random() < 0.6:
        light += log_uniform(rng, 0.025, 0.5) * clutter.dust_shadows(shape, diameter_px, rng)
    light += log_uniform(rng, 0.01, 0.8) * smooth_noise(rng, shape, diameter_px * rng.uniform(4, 12))
    if rng.random() < 0.25:
        light += log_uniform(rng, 0.5, 8) * clutter.vignetting(shape, rng)
    if rng.random() < 0.2:  # the camera saturates
        light = np.minimum(light, rng.uniform(1, 3))
    return np.asarray(light, np.float32)


def add_noise(light: Array, level: float, rng: np.random.Generator) -> Array:
    """Noise of about this standard deviation, which is stronger in bright places and may be blurred or compressed."""
    noise: Array = rng.standard_normal(light.shape, "f4")
    if rng.random() < 0.25:
        noise = 1.8 * blur(noise, rng.uniform(0.5, 0.9))
    shot = np.sqrt(1 + rng.uniform(0, 1.5) * np.maximum(light - np.median(light[::4, ::4]), 0))
    noisy = light + level * noise * shot
    if rng.random() < 0.1:
        grey = cv2.normalize(noisy, noisy, 0, rng.uniform(80, 255), cv2.NORM_MINMAX).astype(np.uint8)
        jpeg = cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 95))])[1]
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE), np.float32)
    return np.asarray(noisy, np.float32)


def _optical_path(specimen: Specimen, rng: np.random.Generator) -> Array:
    """How far the light is delayed at each pixel, as a share of the delay in the middle of a typical cell."""
    shape = specimen.labels.shape
    diameter_px = specimen.diameter_px
    nucleus_density = rng.uniform(-0.35, 0.25) if specimen.build == "animal" else rng.uniform(-0.4, 0)
    path = specimen.thickness * (1 + nucleus_density * specimen.nucleus) + specimen.organelles
    if specimen.build == "yeast":
        path += rng.uniform(0, 0.3) * specimen.edge
    path += clutter.debris(shape, diameter_px, rng)
    path += log_uniform(rng, 0.001, 0.025) * grain(rng, shape, diameter_px * log_uniform(rng, 0.02, 0.2))
    if specimen.walls is not None:
        path += rng.normal(0.2, 0.5) * blur(specimen.walls.astype(np.float32), 0.03 * diameter_px)
    elif rng.random() < 0.15:
        height = rng.choice([-1, 1]) * rng.uniform(0.4, 2)
        solid = clutter.obstacle(shape, diameter_px, rng).astype(np.float32)
        clearance = cv2.dilate((specimen.labels > 0).astype(np.uint8), np.ones((3, 3), np.uint8))
        if (solid * clearance).sum() < 0.15 * solid.sum():
            path += height * blur(solid, 0.03 * diameter_px)
    return np.asarray(blur(path, 0.5), np.float32)


def _phase_contrast(path: Array, specimen: Specimen, rng: np.random.Generator) -> Array:
    """Zernike's method. The ring dims and shifts the coarse part of the wave too, which gives halo and shade-off.

    Thin cells come out dark. Where the delay passes about a radian, they turn bright.
    """
    delay_rad = {"animal": (0.3, 3.0), "yeast": (0.8, 4.0), "rod": (0.3, 1.2)}[specimen.build]
    wave = np.exp(1j * log_uniform(rng, *delay_rad) * path).astype(np.complex64)
    if rng.random() < 0.4:
        wave = defocus(wave, specimen.diameter_px * rng.normal(0, 0.05))
    halo_diameters = log_uniform(rng, 0.15, 1.5) if specimen.build == "rod" else log_uniform(rng, 0.035, 0.45)
    halo_px = halo_diameters * specimen.diameter_px
    coarse = blur(wave.real.copy(), halo_px) + 1j * blur(wave.imag.copy(), halo_px)
    shift_rad = rng.normal(-np.pi / 2, 0.25) * (1 if rng.random() < 0.88 else -1)
    ring = np.complex64(rng.uniform(0.25, 0.7) * np.exp(1j * shift_rad))
    return np.asarray(np.abs(wave - coarse + ring * coarse) ** 2, np.float32)


def _low_power_phase(path: Array, specimen: Specimen, rng: np.random.Generator) -> Array:
    """A weak objective shows little detail. The thick middle of a cell is bright, and its thin parts are dark."""
    diameter_px = specimen.diameter_px
    delay = blur(np.maximum(path, 0), diameter_px * rng.uniform(0.02, 0.07))
    light = np.tanh(delay ** rng.uniform(1, 2) * rng.uniform(0.5, 1.5))
    light -= rng.uniform(0, 0.25) * np.tanh(6 * delay)
    light -= rng.uniform(0.1, 0.7) * blur(light, diameter_px * rng.uniform(0.15, 0.5))
    return np.asarray(blur(light, diameter_px * rng.uniform(0.02, 0.06)), np.float32)


def _dic(path: Array, specimen: Specimen, rng: np.random.Generator) -> Array:
    """Two sheared copies of the wave interfere, so the picture shows the slope of the delay along one direction."""
    angle = rng.uniform(0, 2 * np.pi)
    down, right = np.gradient(path)
    slope = (np.cos(angle) * right + np.sin(angle) * down) * specimen.diameter_px
    light = np.sin(rng.uniform(0.4, 0.9) + np.tanh(slope * log_uniform(rng, 0.01, 0.12)) * 0.8) ** 2
    unfocused = _bright_field(path, specimen, rng)
    unfocused_light = rng.uniform(0, 0.7) * unfocused * light.std() / (unfocused.std() + 1e-6)
    return np.asarray(light + unfocused_light, np.float32)


def _bright_field(path: Array, specimen: Specimen, rng: np.random.Generator) -> Array:
    """Cells show because they are slightly out of focus, and because steep edges scatter light away."""
    delay_rad = log_uniform(rng, 0.4, 1.5) if specimen.build == "rod" else log_uniform(rng, 0.7, 4)
    wave = np.exp((1j * delay_rad - log_uniform(rng, 0.002, 0.1)) * path).astype(np.complex64)
    fringe_px = max(0.8, specimen.diameter_px * log_uniform(rng, 0.03, 0.16))
    wave = defocus(wave, rng.choice([-1, 1]) * fringe_px)
    aperture_px = fringe_px * rng.uniform(0.2, 0.7)
    light = blur(wave.real.copy(), aperture_px) ** 2 + blur(wave.imag.copy(), aperture_px) ** 2
    return blur(light, fringe_px * rng.uniform(0.1, 0.5))


def _fluorescence(specimen: Specimen, contrast: Contrast, rng: np.random.Generator) -> Array:
    """A label in the cytoplasm or on the membrane, with bright debris and the glow of light from out of focus."""
    shape = specimen.labels.shape
    diameter_px = specimen.diameter_px
    body = specimen.thickness ** rng.uniform(0.4, 1.2)
    body *= np.exp(np.clip(rng.uniform(0, 3) * specimen.organelles, -1, 1.2))
    if contrast == "membrane":
        patchiness = np.exp(rng.uniform(0.1, 0.5) * smooth_noise(rng, shape, 0.4 * diameter_px))
        light = specimen.edge * patchiness + log_uniform(rng, 0.02, 0.5) * body * (1 - 0.7 * specimen.nucleus)
        light *= per_cell(specimen.labels, rng.uniform(0, 0.35), rng)
    else:
        light = body * (1 + rng.uniform(-0.85, 0.6) * specimen.nucleus)
        light *= per_cell(specimen.labels, rng.uniform(0.1, 0.7), rng)
    light += rng.uniform(0, 1) * np.abs(clutter.debris(shape, diameter_px, rng))
    return np.asarray(light + log_uniform(rng, 0.03, 0.8) * blur(light, diameter_px * rng.uniform(0.15, 0.6)), "f4")
