"""Random textures and blurs, which all of the simulated microscopes use."""

import cv2
import numpy as np
from scipy import fft

from streamtrack.columns import Array


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], scale_px: float) -> Array:
    """A random field of about unit variance whose features are `scale_px` across."""
    coarse = rng.standard_normal([int(side / scale_px) + 2 for side in shape], "f4")
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def grain(rng: np.random.Generator, shape: tuple[int, ...], sigma_px: float) -> Array:
    """White noise blurred by `sigma_px`, of unit variance. Unlike `smooth_noise`, it shows no grid."""
    step = max(1.0, sigma_px)
    coarse = blur(rng.standard_normal([int(side / step) + 2 for side in shape], "f4"), sigma_px / step)
    return np.asarray(cv2.resize(coarse / coarse.std(), shape[::-1], interpolation=cv2.INTER_CUBIC))


def blur(image: Array, sigma_px: float) -> Array:
    """A Gaussian blur, whose cost does not grow with its width."""
    return cv2.GaussianBlur(image, (0, 0), max(sigma_px, 0.1)) if sigma_px < 4 else wide_blur(image, sigma_px)


def wide_blur(image: Array, sigma_px: float) -> Array:
    """A Gaussian blur that is computed on a smaller copy."""
    shrink = max(1.0, min(sigma_px / 2, *image.shape))
    small = cv2.resize(image, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(small, (0, 0), sigma_px / shrink), image.shape[::-1])


def defocus(wave: Array, fringe_px: float) -> Array:
    """Fresnel propagation, to where the fringes of an edge are about this wide. The sign is the direction."""
    margin = 8  # or the fringes of one side would wrap around to the other
    padding = [(margin, fft.next_fast_len(side + 2 * margin) - side - margin) for side in wave.shape]
    padded = np.pad(wave, padding, mode="edge")
    down, right = (
        np.exp(-0.5j * fringe_px * abs(fringe_px) * (2 * np.pi * fft.fftfreq(side)) ** 2).astype(np.complex64)
        for side in padded.shape
    )
    moved = fft.ifft2(fft.fft2(padded) * down[:, None] * right)
    return np.asarray(moved[margin : margin + wave.shape[0], margin : margin + wave.shape[1]])
