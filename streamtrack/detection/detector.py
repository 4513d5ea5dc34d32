"""Images in, detections out."""

import numpy as np

from streamtrack.columns import Array, State
from streamtrack.detection.decode import draw_labels, find_peaks, suppress
from streamtrack.detection.diameter import estimate_diameter
from streamtrack.detection.model import Model
from streamtrack.detection.normalise import normalise, rescale
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError
from streamtrack.masks import Masks
from streamtrack.settings import Settings

RECHECK_FRAMES = 256
"""An estimated diameter is checked after 4, 16 and 64 frames, and from then on at this interval."""
MAX_PIXELS = 2**29
"""Of a frame once it is rescaled for the network."""


class Detector:
    def __init__(self, model: Model, settings: Settings) -> None:
        self._model, self._settings = model, settings
        self.diameter_px = settings.diameter_px
        """As given, or as estimated; None until a frame has shown a cell."""
        self._frames = 0

    def detect(self, image: Array) -> Detections:
        if image.ndim != 2 or not image.size or image.dtype.kind not in "buif":
            raise StreamtrackError(
                f"The detector needs one grey plane (y, x); got {image.dtype} of shape {image.shape}. "
                "Choose a channel and a plane, or give labels."
            )
        due = self._frames in (4, 16, 64) or self._frames % RECHECK_FRAMES == 0
        if due and self._settings.diameter_px is None:
            self.diameter_px = estimate_diameter(self._model, image, self.diameter_px)
        if self.diameter_px is None:
            return Detections.from_labels(np.zeros(image.shape, np.uint8), image)
        self._frames += 1

        card = self._model.card
        scale = card.diameter_px / self.diameter_px
        if image.size * scale**2 > MAX_PIXELS:
            raise StreamtrackError(
                f"A frame of {image.shape} with cells of {self.diameter_px:g} px is more than the detector "
                "can hold. Check --diameter, or track the frame in parts."
            )
        maps = self._model.maps(normalise(rescale(image, scale)))
        peaks = find_peaks(maps, self._settings.min_score or card.min_score)
        peaks = suppress(peaks, self._settings.suppression_distance)
        labels = draw_labels(maps, peaks, image.shape)
        masks, names = Masks.encode(labels)
        score = peaks.score[names.astype(int) - 1]
        return Detections.from_masks(masks, labels, image, score, np.zeros(len(names), np.int64))

    def state(self) -> State:
        return {"diameter_px": np.array(self.diameter_px or 0.0), "frames": np.array(self._frames)}

    def restore(self, state: State) -> None:
        self.diameter_px, self._frames = float(state["diameter_px"]) or None, int(state["frames"])
