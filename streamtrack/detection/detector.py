"""Images in, detections out."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from streamtrack.columns import Array, State
from streamtrack.detection.boxes import BoxModel
from streamtrack.detection.decode import Peaks, draw_masks, suppress
from streamtrack.detection.diameter import estimate_diameter
from streamtrack.detection.engine import Engine
from streamtrack.detection.model import Input, Model
from streamtrack.detection.outlines import paint_ellipses, watershed
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError
from streamtrack.masks import Masks
from streamtrack.settings import PAPER_MIN_SCORE, Settings

RECHECK_FRAMES = 256
"""An estimated diameter is checked after 4, 16 and 64 frames, and from then on at this interval.
The count starts again whenever the share of bright pixels in the network's input triples."""
MAX_PIXELS = 2**29
"""Of a frame once it is rescaled for the network."""
MAX_SIDE_PX = 2**16 - 4
"""Likewise. OpenCV follows offsets only in maps of under 2¹⁵ points a side."""
OWN_SUPPRESSION = 0.65
PAPER_SUPPRESSION = 0.56
"""The paper's 0.5 between boxes, as a distance between the narrower Gaussians of their ellipses."""

Pending = Callable[[], tuple[Detections, str]]
"""Called once, in any thread, it gives a frame's detections and the name of the device that found them."""


class Detector:
    def __init__(self, model: Model | BoxModel, settings: Settings) -> None:
        self._model, self._settings = model, settings
        card = model.card if isinstance(model, Model) else None
        self.diameter_px = settings.diameter_px or (card.usual_diameter_px if card else None)
        """As given, or as estimated; None until a frame has shown a cell."""
        own = card if settings.method == "learned" else None
        self._min_score = settings.min_score or (own.min_score if own else PAPER_MIN_SCORE)
        self._apart = settings.suppression_distance or (OWN_SUPPRESSION if own else PAPER_SUPPRESSION)
        self._frames, self._bright_share = 0, 0.0

    def detect(self, image: Array) -> Detections:
        return self.begin(image)()[0]

    def begin(self, image: Array) -> Pending:
        """Does all that later frames depend on, so the next frame may begin before this one is finished."""
        if image.ndim != 2 or not image.size or image.dtype.kind not in "buif":
            raise StreamtrackError(
                f"The detector needs one grey plane (y, x); got {image.dtype} of shape {image.shape}. "
                "Choose a channel and a plane, or give labels."
            )
        model, settings = self._model, self._settings
        if isinstance(model, BoxModel):
            return partial(model.device.attempt, partial(self._find_boxes, model, image))

        due = self._frames in (4, 16, 64) or self._frames % RECHECK_FRAMES == 0
        if due and settings.diameter_px is None:
            self.diameter_px = estimate_diameter(model, image, self.diameter_px)
        if self.diameter_px is None:
            return lambda: (Detections.from_labels(np.zeros(image.shape, np.uint8), image), model.device.name)
        self._frames += 1

        scale = model.card.diameter_px / self.diameter_px
        if image.size * scale**2 > MAX_PIXELS or max(image.shape) * scale > MAX_SIDE_PX:
            raise StreamtrackError(
                f"A frame of {image.shape} with cells of {self.diameter_px:g} px is more than the detector "
                "can hold. Check --diameter, or track the frame in parts."
            )
        given = model.device.attempt(lambda engine: model.prepare(engine, image, scale))[0]
        if due:
            self._bright_share = given.bright_share
        elif given.bright_share > 3 * self._bright_share + 1e-4 and settings.diameter_px is None:
            self._frames = 0  # what the estimate rested on may have been debris, and the cells have only now come
            del given
            return self.begin(image)
        return partial(model.device.attempt, partial(self._find_cells, model, image, scale, given))

    def _find_cells(self, model: Model, image: Array, scale: float, given: Input, engine: Engine) -> Detections:
        if given.engine is not engine.for_frame(given.shape):  # the device has given way since
            given.engine, given.pixels = engine, None  # which frees the old one's memory
            given = model.prepare(engine, image, scale)
        peaks, field = model.look(given, self._min_score)
        peaks, zoom = suppress(peaks, self._apart), np.divide(image.shape, field.shape)
        if self._settings.masks == "model":
            masks, names = draw_masks(field, peaks, image.shape)
            return _measure(masks, names, peaks, image)[0]
        in_pixels = Peaks((peaks.centre + 0.5) * zoom - 0.5, peaks.covariance * np.outer(zoom, zoom), peaks.score)
        return self._outline(in_pixels, image)

    def _find_boxes(self, model: BoxModel, image: Array, engine: Engine) -> Detections:
        return self._outline(suppress(model.peaks(engine, image, self._min_score), self._apart), image)

    def _outline(self, peaks: Peaks, image: Array) -> Detections:
        """These masks only serve measuring and export, so the Gaussians stay those of the detector."""
        labels = paint_ellipses(peaks, image.shape) if self._settings.masks == "ellipse" else watershed(peaks, image)
        found, peaks = _measure(*Masks.encode(labels), peaks, image)
        return replace(found, centre_px=peaks.centre, covariance_px2=peaks.covariance)

    def state(self) -> State:
        state = {"diameter_px": self.diameter_px or 0.0, "frames": self._frames, "bright_share": self._bright_share}
        return {name: np.array(value) for name, value in state.items()}

    def restore(self, state: State) -> None:
        self.diameter_px, self._frames = float(state["diameter_px"]) or None, int(state["frames"])
        self._bright_share = float(state["bright_share"])


def _measure(masks: Masks, names: Array, peaks: Peaks, image: Array) -> tuple[Detections, Peaks]:
    """The detections, and their peaks. A peak that got no pixel is left out."""
    peaks, occupied = peaks[names.astype(int) - 1], masks.paint(np.ones(len(names), bool), image.shape)
    return Detections.from_masks(masks, occupied, image, peaks.score, np.zeros(len(names), np.int64)), peaks
