"""Draws a culture as a fluorescence microscope would record it."""

import cv2
import numpy as np

from streamtrack.columns import Array, Floats, Ints
from streamtrack.simulation.culture import Cells
from streamtrack.simulation.fields import smooth_noise, wide_blur
from streamtrack.simulation.scene import Optics, Scene

TEXTURE_PX = 192
HARMONICS = np.arange(2, 8)


class Camera:
    def __init__(self, scene: Scene, optics: Optics) -> None:
        self._scene, self._optics = scene, optics
        self._rng = rng = np.random.default_rng([scene.seed, 1])
        self._chromatin = smooth_noise(rng, (TEXTURE_PX, TEXTURE_PX), 3)
        self._illumination = np.exp(optics.shading * smooth_noise(rng, scene.shape, max(scene.shape) / 2))
        self._haze = _haze(np.random.default_rng([scene.seed, 2]), scene) * optics.haze if optics.haze else 0
        count = rng.poisson(optics.debris_per_cell * max(scene.cells, 5))
        self._debris_px = rng.uniform(0, scene.shape, (count, 2))
        self._debris_radius_px = scene.diameter_px * rng.uniform(0.02, 0.1, count)
        self._debris_brightness = rng.lognormal(-0.7, 0.9, count)
        self._debris_floats = rng.random(count) < 0.3

    def expose(self, cells: Cells, index: int, stage_px: Floats) -> tuple[Array, Ints]:
        """The picture, and a label image that holds each cell's row number plus 1."""
        optics, rng, diameter = self._optics, self._rng, self._scene.diameter_px
        light, labels = self._draw(cells)
        self._debris_px += self._debris_floats[:, None] * rng.normal(0, diameter, self._debris_px.shape)
        light += self._draw_debris(stage_px)
        spread = wide_blur(light, 0.45 * diameter)
        light = cv2.GaussianBlur(light, (0, 0), max(optics.blur_diameters * diameter, 0.3))
        light += optics.halo * (spread - light) + optics.cytoplasm * wide_blur(spread, 0.5 * diameter) * 4
        light = light + self._haze
        bleached = 0.5 ** (index / optics.half_life_frames)
        photons = (optics.photons * bleached * light + optics.background_photons) * self._illumination
        counts = rng.poisson(np.maximum(photons, 0)) + optics.read_noise * rng.standard_normal(light.shape, "f4")
        return np.clip(np.rint(counts + optics.offset), 0, 65535).astype(np.uint16), labels

    def _draw(self, cells: Cells) -> tuple[Array, Ints]:
        shape, optics = self._scene.shape, self._optics
        light, labels = np.zeros(shape, np.float32), np.zeros(shape, np.int32)
        claim = np.zeros(shape, np.float32)
        major, minor, brightness = cells.look()
        condensed, dying = np.maximum(cells.mitotic, cells.newborn), cells.dying
        reach = 0.75 * major[:, None] + 2
        low = np.clip(cells.centre_px - reach, 0, shape).astype(int)
        high = np.clip(cells.centre_px + reach + 1, 0, shape).astype(int)
        for k in np.flatnonzero((high > low).all(axis=1)):
            box = np.s_[low[k, 0] : high[k, 0], low[k, 1] : high[k, 1]]
            y, x = (np.arange(low[k, i], high[k, i]) - cells.centre_px[k, i] for i in (0, 1))
            place = (x + 1j * y[:, None]) * np.exp(-1j * cells.angle_rad[k])
            unit = (place.real / major[k] + 1j * place.imag / minor[k]) * 2
            roughness = optics.lobes + 0.04 * condensed[k] + 0.08 * dying[k]
            depth = np.abs(unit) / _outline(np.angle(unit), cells.pattern[k], roughness)
            cover = np.clip((1 - depth) * minor[k] / 2 + 0.5, 0, 1)
            inside = self._interior(place, unit, depth, cells.pattern[k], condensed[k], dying[k])
            # Nuclei that touch flatten against each other more than they overlap.
            own = brightness[k] * cover * inside
            light[box] = np.maximum(light[box], own) + 0.4 * np.minimum(light[box], own)
            wins = 1 - depth > claim[box]
            claim[box][wins], labels[box][wins] = 1 - depth[wins], k + 1
        return light, labels

    def _interior(
        self, place: Array, unit: Array, depth: Floats, pattern: Floats, condensed: float, dying: float
    ) -> Floats:
        """Brightness across one nucleus, around 1: chromatin, nucleoli and rim, or a dying cell's fragments."""
        optics = self._optics
        grain = place * 3 / (optics.grain_diameters * self._scene.diameter_px) + TEXTURE_PX * (
            pattern[1] + 1j * pattern[2]
        )
        x, y = grain.real.astype(np.float32), grain.imag.astype(np.float32)
        chromatin = cv2.remap(self._chromatin, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        contrast = optics.texture * (0.6 + 0.8 * pattern[3]) + condensed * (1.15 - condensed) + 0.6 * dying
        spots = 0.65 * np.sqrt(pattern[4:7]) * np.exp(2j * np.pi * pattern[7:10])
        widths = 0.1 + 0.2 * pattern[10] * np.array([1, 0.7, 0.4])
        nucleoli = np.exp(-((np.abs(unit[..., None] - spots) / widths) ** 4)).max(axis=-1)
        relief = optics.nucleoli * nucleoli + optics.rim * np.minimum(depth, 1) ** 3
        brightness: Floats = np.exp(contrast * chromatin - contrast**2 / 2) * (1 + (1 - condensed) * relief)
        return np.maximum(brightness, 0.02)

    def _draw_debris(self, stage_px: Floats) -> Array:
        light = np.zeros(self._scene.shape, np.float32)
        where = (self._debris_px + stage_px) % self._scene.shape
        for (y, x), radius, level in zip(where, self._debris_radius_px, self._debris_brightness, strict=True):
            cv2.circle(light, (round(x), round(y)), round(radius), float(level), -1)
        return light


def _haze(rng: np.random.Generator, scene: Scene) -> Array:
    coarse, fine = (
        smooth_noise(rng, scene.shape, scene.diameter_px * rng.uniform(*span)) for span in ((1, 3), (0.5, 1))
    )
    return np.asarray(np.maximum(coarse + rng.uniform(0.2, 0.7) * fine + rng.uniform(-0.7, 0.7), 0))


def _outline(angle_rad: Floats, pattern: Floats, roughness: float) -> Floats:
    """The radius of a lobed outline in each direction, as a share of the ellipse's."""
    turn = np.linspace(-np.pi, np.pi, 64)
    waves = np.cos(HARMONICS * turn[:, None] + 2 * np.pi * pattern[12:18]) * pattern[18:24] * 3 / HARMONICS
    radius: Floats = np.interp(angle_rad, turn, np.exp(roughness * waves.sum(axis=1)))
    return radius
