"""streamtrack's own detector: it takes one position's images, and gives their detections.

`model_detector.py` wraps it as a `CellDetector`, which is what a tracker calls.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from streamtrack.columns import Array, State
from streamtrack.detection.boxes import BoxModel
from streamtrack.detection.debris import compared_with_clear_cells, without_small_objects
from streamtrack.detection.decode import Peaks, draw_masks, suppress
from streamtrack.detection.engine import Engine
from streamtrack.detection.examining import examine
from streamtrack.detection.loading import BundledModels
from streamtrack.detection.model import Model
from streamtrack.detection.outlines import paint_ellipses, watershed
from streamtrack.detection.protocol import DetectionResult
from streamtrack.detection.scout import KINDS
from streamtrack.detection.selection import Selector
from streamtrack.detection.volumes import clearest_plane, join_sections
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError, option
from streamtrack.masks import Masks
from streamtrack.settings import PAPER_MIN_SCORE, Settings

MAX_PIXELS = 2**29
"""The most pixels that a frame may have once it is rescaled for the network."""
MAX_SIDE_PX = 2**16 - 4
"""The longest side of a rescaled frame. OpenCV follows offsets only in maps of under 2¹⁵ points a side."""
MOST_COLOURS = 4
"""An array of three axes whose last is no longer than this is a colour picture, and not a volume."""
PAPER_SUPPRESSION = 0.56
"""Kirsten and Jung's Hellinger distance of 0.5 between boxes, converted for the narrower Gaussians of ellipses."""


class Detector:
    """Finds the cells of one position, frame by frame. It works out the model and the diameter that were not given."""

    def __init__(self, model: Model | BoxModel, settings: Settings) -> None:
        self._model = model
        self._settings = settings
        self._selector = Selector()
        self._ndim: int | None = None

    @property
    def model(self) -> Model | BoxModel:
        """The model in use. Of the bundled ones, that is the one for nuclei until a frame has shown a cell."""
        selected = self._selector.selected
        if selected and isinstance(self._model, BundledModels):
            return self._model.named(KINDS[selected.model])
        return self._model

    @property
    def model_name(self) -> str:
        """Such as "nuclei" or "cells", or the name of the user's own model."""
        model = self.model
        return model.card.name if isinstance(model, Model) else model.file.name

    @property
    def diameter_px(self) -> float | None:
        """The width of a typical cell, as it was given or estimated.

        It is None until a frame has shown a cell, unless the model knows the size of its cells.
        """
        selected = self._selector.selected
        usual_px = self._model.card.usual_diameter_px if isinstance(self._model, Model) else None
        return self._settings.diameter_px or (selected.diameter_px if selected else usual_px)

    @property
    def unfamiliarity(self) -> float | None:
        """From 0 to 1: how unlike the frames are to the pictures that the model in use was fitted on.

        None until a frame has shown a cell. It is only known for the bundled models, and is 0 for others.
        """
        selected = self._selector.selected
        return selected.unfamiliarity if selected else None

    def detect(self, image: Array) -> Detections:
        """The cells of the next frame, which is a plane (y, x) or a volume (z, y, x)."""
        return self.begin(image)().detections

    def begin(self, image: Array) -> Callable[[], DetectionResult]:
        """Do all that later frames depend on, and return a function that does the rest in any thread."""
        self._check_frame(image)
        self._update_selection(image)
        # The next frame may change the selection before this one is finished, so it is read now.
        model = self.model
        model_name = self.model_name
        unfamiliarity = (self.unfamiliarity or 0.0) if isinstance(model, Model) else None
        work = self._detection_work(model, image)

        def finish() -> DetectionResult:
            detections, backend, device_name = model.device.attempt(work)
            return DetectionResult(detections, device_name, model_name, unfamiliarity, backend)

        return finish

    def state(self) -> State:
        """All that it remembers of earlier frames."""
        return self._selector.state()

    def restore(self, state: State) -> None:
        """Go on from what `state` returned."""
        self._selector.restore(state)

    def _check_frame(self, image: Array) -> None:
        is_volume = image.ndim == 3 and image.shape[-1] > MOST_COLOURS
        if not (image.ndim == 2 or is_volume) or not image.size or image.dtype.kind not in "buif":
            raise StreamtrackError(
                f"The detector needs one grey plane (y, x) or volume (z, y, x); got {image.dtype} of shape "
                f"{image.shape}. Choose a channel, or give labels."
            )
        self._ndim = self._ndim or image.ndim
        if image.ndim != self._ndim:
            expected = "one grey plane" if is_volume else "a volume"
            raise StreamtrackError(f"The detector needs {expected}, as in the frames before; got shape {image.shape}.")

    def _update_selection(self, image: Array) -> None:
        """Let the frame vote on the model and the diameter, unless both were given."""
        given_px = self._settings.diameter_px
        if isinstance(self._model, BoxModel) or (given_px and not isinstance(self._model, BundledModels)):
            return
        if image.ndim == 3:  # no other bundled model is meant for stacks
            self._selector.see(clearest_plane(image), partial(examine, self._model, "nuclei", given_px))
        else:
            self._selector.see(image, partial(examine, self._model, None, given_px))

    def _detection_work(self, model: Model | BoxModel, image: Array) -> Callable[[Engine], Detections]:
        """The work that an engine has to do to find the cells of this frame."""
        find_in_plane: Callable[[Array, Engine], Detections]
        if isinstance(model, BoxModel):
            find_in_plane = partial(self._find_boxes, model)
        elif self.diameter_px is None:  # no frame has shown a cell yet
            return lambda _: Detections.from_labels(np.zeros(image.shape, np.uint8), image)
        else:
            find_in_plane = partial(self._find_cells, model, self._scale(model, image.shape[-2:]))
        if image.ndim == 3:
            return lambda engine: join_sections([find_in_plane(plane, engine) for plane in image], image)
        return partial(find_in_plane, image)

    def _scale(self, model: Model, shape: tuple[int, ...]) -> float:
        """The factor that brings the cells to the width that the model expects."""
        assert self.diameter_px is not None
        scale = model.card.diameter_px / self.diameter_px
        if np.prod(shape) * scale**2 > MAX_PIXELS or max(shape) * scale > MAX_SIDE_PX:
            raise StreamtrackError(
                f"A frame of {shape} with cells of {self.diameter_px:g} px is more than the detector "
                f"can hold. Check {option('--diameter')}, or track the frame in parts."
            )
        return scale

    def _thresholds(self, model: Model | BoxModel) -> tuple[float, float]:
        """The least score of a cell, and the least Hellinger distance between two."""
        settings = self._settings
        if isinstance(model, Model) and settings.method == "learned":
            return (
                settings.min_score or model.card.min_score,
                settings.suppression_distance or model.card.suppression_distance,
            )
        return settings.min_score or PAPER_MIN_SCORE, settings.suppression_distance or PAPER_SUPPRESSION

    def _find_cells(self, model: Model, scale: float, image: Array, engine: Engine) -> Detections:
        """Find the cells of one plane with a streamtrack network."""
        min_score, min_distance = self._thresholds(model)
        peaks, maps = model.find_peaks(model.prepare(engine, image, scale), min_score)
        peaks = suppress(peaks, min_distance)
        if self._settings.masks == "model":
            masks, labels_used = draw_masks(maps, peaks, image.shape)
            detections = _measure(masks, peaks[labels_used.astype(int) - 1], image)
            if model.card.compares_objects:
                detections = compared_with_clear_cells(detections, image, min_score)
            return without_small_objects(detections, model.card.min_area_share)
        zoom = np.divide(image.shape, maps.shape)
        centre_px = (peaks.centre + 0.5) * zoom - 0.5
        covariance_px2 = peaks.covariance * np.outer(zoom, zoom)
        return self._outline(Peaks(centre_px, covariance_px2, peaks.score), image)

    def _find_boxes(self, model: BoxModel, image: Array, engine: Engine) -> Detections:
        """Find the cells of one plane with an oriented-box model."""
        min_score, min_distance = self._thresholds(model)
        return self._outline(suppress(model.peaks(engine, image, min_score), min_distance), image)

    def _outline(self, peaks: Peaks, image: Array) -> Detections:
        """Give the peaks masks. Those only serve measuring and export, so the Gaussians stay the detector's."""
        labels = paint_ellipses(peaks, image.shape) if self._settings.masks == "ellipse" else watershed(peaks, image)
        masks, labels_used = Masks.encode(labels)
        peaks = peaks[labels_used.astype(int) - 1]  # a peak that got no pixel is left out
        return replace(_measure(masks, peaks, image), centre_px=peaks.centre, covariance_px2=peaks.covariance)


def _measure(masks: Masks, peaks: Peaks, image: Array) -> Detections:
    """The detections of some masks, each of which has its peak."""
    occupied = masks.paint(np.ones(len(peaks), bool), image.shape)
    return Detections.from_masks(masks, occupied, image, peaks.score, label=np.zeros(len(peaks), np.int64))
