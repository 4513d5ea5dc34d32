"""Draws a culture as a fluorescence microscope would record it."""

import cv2
import numpy as np

from streamtrack.columns import Array, Floats, Ints
from streamtrack.simulation.culture import Cells
from streamtrack.simulation.scene import Optics, Scene
from streamtrack.simulation.textures import smooth_noise, wide_blur

TEXTURE_PX = 192
"""The side of the random texture from which the chromatin of every nucleus is cut."""
HARMONICS = np.arange(2, 8)
"""An outline departs from its ellipse by waves that fit so many times around it."""

# The columns of a cell's `pattern` that decide how it is drawn.
TEXTURE_X = 1
TEXTURE_Y = 2
TEXTURE_CONTRAST = 3
NUCLEOLUS_DISTANCES = slice(4, 7)
NUCLEOLUS_ANGLES = slice(7, 10)
NUCLEOLUS_WIDTH = 10
LOBE_PHASES = slice(12, 18)
LOBE_AMPLITUDES = slice(18, 24)


class Camera:
    """Records the frames of one scene. Its noise and its debris follow from the scene's seed."""

    def __init__(self, scene: Scene, optics: Optics) -> None:
        self._scene = scene
        self._optics = optics
        rng = np.random.default_rng([scene.seed, 1])
        self._rng = rng
        self._chromatin = smooth_noise(rng, (TEXTURE_PX, TEXTURE_PX), 3)
        self._illumination = np.exp(optics.shading * smooth_noise(rng, scene.shape, max(scene.shape) / 2))
        self._haze = _haze(np.random.default_rng([scene.seed, 2]), scene) * optics.haze if optics.haze else 0
        count = rng.poisson(optics.debris_per_cell * max(scene.cells, 5))
        self._debris_px = rng.uniform(0, scene.shape, (count, 2))
        self._debris_radius_px = scene.diameter_px * rng.uniform(0.02, 0.1, count)
        self._debris_brightness = rng.lognormal(-0.7, 0.9, count)
        self._is_floating = rng.random(count) < 0.3

    def expose(self, cells: Cells, index: int, stage_px: Floats) -> tuple[Array, Ints]:
        """The picture of frame `index`, and a label image that holds each cell's row number plus 1."""
        optics = self._optics
        diameter_px = self._scene.diameter_px
        light, labels = self._draw(cells)
        moves_px = self._rng.normal(0, diameter_px, self._debris_px.shape)
        self._debris_px[self._is_floating] += moves_px[self._is_floating]
        light += self._draw_debris(stage_px)
        spread = wide_blur(light, 0.45 * diameter_px)
        light = cv2.GaussianBlur(light, (0, 0), max(optics.blur_diameters * diameter_px, 0.3))
        light += optics.halo * (spread - light) + optics.cytoplasm * wide_blur(spread, 0.5 * diameter_px) * 4
        light = light + self._haze
        unbleached = 0.5 ** (index / optics.half_life_frames)
        expected = (optics.photons * unbleached * light + optics.background_photons) * self._illumination
        photons = self._rng.poisson(np.maximum(expected, 0))
        counts = photons + optics.read_noise * self._rng.standard_normal(light.shape, "f4")
        return np.clip(np.rint(counts + optics.offset), 0, 65535).astype(np.uint16), labels

    def _draw(self, cells: Cells) -> tuple[Array, Ints]:
        """The sharp light of the nuclei, and their labels. Places within a nucleus are complex numbers."""
        shape = self._scene.shape
        light = np.zeros(shape, np.float32)
        labels = np.zeros(shape, np.int32)
        deepest = np.zeros(shape, np.float32)
        major, minor, brightness = cells.axes_and_brightness()
        condensed = np.maximum(cells.mitotic, cells.newborn)
        reach_px = 0.75 * major[:, None] + 2
        low = np.clip(cells.centre_px - reach_px, 0, shape).astype(int)
        high = np.clip(cells.centre_px + reach_px + 1, 0, shape).astype(int)
        for row in np.flatnonzero((high > low).all(axis=1)):
            box = np.s_[low[row, 0] : high[row, 0], low[row, 1] : high[row, 1]]
            y, x = (np.arange(low[row, axis], high[row, axis]) - cells.centre_px[row, axis] for axis in (0, 1))
            place_px = (x + 1j * y[:, None]) * np.exp(-1j * cells.angle_rad[row])
            in_unit_disc = (place_px.real / major[row] + 1j * place_px.imag / minor[row]) * 2
            roughness = self._optics.lobes + 0.04 * condensed[row] + 0.08 * cells.dying[row]
            pattern = cells.pattern[row]
            radius = np.abs(in_unit_disc) / _outline(np.angle(in_unit_disc), pattern, roughness)
            depth = 1 - radius
            cover = np.clip(depth * minor[row] / 2 + 0.5, 0, 1)
            interior = self._interior(place_px, in_unit_disc, radius, pattern, condensed[row], cells.dying[row])
            nucleus = brightness[row] * cover * interior
            # Nuclei that touch flatten against each other more than they overlap.
            light[box] = np.maximum(light[box], nucleus) + 0.4 * np.minimum(light[box], nucleus)
            is_deepest = depth > deepest[box]
            deepest[box][is_deepest] = depth[is_deepest]
            labels[box][is_deepest] = row + 1
        return light, labels

    def _interior(
        self, place_px: Array, in_unit_disc: Array, radius: Floats, pattern: Floats, condensed: float, dying: float
    ) -> Floats:
        """Brightness across one nucleus, around 1: chromatin, nucleoli and rim, or a dying cell's fragments."""
        optics = self._optics
        origin = TEXTURE_PX * (pattern[TEXTURE_X] + 1j * pattern[TEXTURE_Y])
        in_texture = place_px * 3 / (optics.grain_diameters * self._scene.diameter_px) + origin
        x = in_texture.real.astype(np.float32)
        y = in_texture.imag.astype(np.float32)
        chromatin = cv2.remap(self._chromatin, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        resting_contrast = optics.texture * (0.6 + 0.8 * pattern[TEXTURE_CONTRAST])
        mitotic_contrast = condensed * (1.15 - condensed)
        contrast = resting_contrast + mitotic_contrast + 0.6 * dying
        spots = 0.65 * np.sqrt(pattern[NUCLEOLUS_DISTANCES]) * np.exp(2j * np.pi * pattern[NUCLEOLUS_ANGLES])
        widths = 0.1 + 0.2 * pattern[NUCLEOLUS_WIDTH] * np.array([1, 0.7, 0.4])
        nucleoli = np.exp(-((np.abs(in_unit_disc[..., None] - spots) / widths) ** 4)).max(axis=-1)
        relief = optics.nucleoli * nucleoli + optics.rim * np.minimum(radius, 1) ** 3
        brightness: Floats = np.exp(contrast * chromatin - contrast**2 / 2) * (1 + (1 - condensed) * relief)
        return np.maximum(brightness, 0.02)

    def _draw_debris(self, stage_px: Floats) -> Array:
        """The light of the specks of debris, which move with the stage."""
        light = np.zeros(self._scene.shape, np.float32)
        places_px = (self._debris_px + stage_px) % self._scene.shape
        for (y, x), radius, level in zip(places_px, self._debris_radius_px, self._debris_brightness, strict=True):
            cv2.circle(light, (round(x), round(y)), round(radius), float(level), -1)
        return light


def _haze(rng: np.random.Generator, scene: Scene) -> Array:
    """Clouds of light from out of focus, of about unit brightness."""
    coarse = smooth_noise(rng, scene.shape, scene.diameter_px * rng.uniform(1, 3))
    fine = smooth_noise(rng, scene.shape, scene.diameter_px * rng.uniform(0.5, 1))
    return np.asarray(np.maximum(coarse + rng.uniform(0.2, 0.7) * fine + rng.uniform(-0.7, 0.7), 0))


def _outline(angle_rad: Floats, pattern: Floats, roughness: float) -> Floats:
    """The radius of a lobed outline in each direction, as a share of the ellipse's."""
    turn = np.linspace(-np.pi, np.pi, 64)
    phases_rad = 2 * np.pi * pattern[LOBE_PHASES]
    amplitudes = pattern[LOBE_AMPLITUDES]
    waves = np.cos(HARMONICS * turn[:, None] + phases_rad) * amplitudes * 3 / HARMONICS
    radius: Floats = np.interp(angle_rad, turn, np.exp(roughness * waves.sum(axis=1)))
    return radius
