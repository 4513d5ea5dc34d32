"""Images in, detections out."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from streamtrack.columns import Array, State
from streamtrack.detection.boxes import BoxModel
from streamtrack.detection.decode import Peaks, draw_masks, suppress
from streamtrack.detection.engine import Engine
from streamtrack.detection.examining import examine
from streamtrack.detection.loading import BundledModels
from streamtrack.detection.model import Model
from streamtrack.detection.outlines import paint_ellipses, watershed
from streamtrack.detection.scout import KINDS
from streamtrack.detection.selection import Selector
from streamtrack.detection.volumes import clearest_plane, join_sections
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError
from streamtrack.masks import Masks
from streamtrack.settings import PAPER_MIN_SCORE, Settings

MAX_PIXELS = 2**29
"""Of a frame once it is rescaled for the network."""
MAX_SIDE_PX = 2**16 - 4
"""Likewise. OpenCV follows offsets only in maps of under 2¹⁵ points a side."""
MOST_COLOURS = 4
"""An array of three axes whose last is no longer than this is a colour picture, and not a volume."""
OWN_SUPPRESSION = 0.65
PAPER_SUPPRESSION = 0.56
"""The paper's 0.5 between boxes, as a distance between the narrower Gaussians of their ellipses."""

Pending = Callable[[], tuple[Detections, str]]
"""Called once, in any thread, it gives a frame's detections and the name of the device that found them."""


class Detector:
    """Finds the cells of one position, frame by frame. It works out the model and the diameter that were not given."""

    def __init__(self, model: Model | BoxModel, settings: Settings) -> None:
        self._model = model
        self._settings = settings
        self._selector = Selector()
        self._axes: int | None = None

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
        """As given, or as estimated. None until a frame has shown a cell, unless the model knows its cells' size."""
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
        return self.begin(image)()[0]

    def begin(self, image: Array) -> Pending:
        """Does all that later frames depend on, so the next frame may begin before this one is finished."""
        is_volume = image.ndim == 3 and image.shape[-1] > MOST_COLOURS
        if not (image.ndim == 2 or is_volume) or not image.size or image.dtype.kind not in "buif":
            raise StreamtrackError(
                f"The detector needs one grey plane (y, x) or volume (z, y, x); got {image.dtype} of shape "
                f"{image.shape}. Choose a channel, or give labels."
            )
        self._axes = self._axes or image.ndim
        if image.ndim != self._axes:
            expected = "one grey plane" if is_volume else "a volume"
            raise StreamtrackError(f"The detector needs {expected}, as in the frames before; got shape {image.shape}.")
        is_settled = self._settings.diameter_px and not isinstance(self._model, BundledModels)
        if isinstance(self._model, Model) and not is_settled:
            plane = clearest_plane(image) if is_volume else image
            kind = "nuclei" if is_volume else None  # no other bundled model is meant for stacks
            self._selector.see(plane, partial(examine, self._model, kind, self._settings.diameter_px))
        model = self.model
        if isinstance(model, Model) and self.diameter_px is None:
            return lambda: (Detections.from_labels(np.zeros(image.shape, np.uint8), image), model.device.name)
        find: Callable[[Array, Engine], Detections]
        if isinstance(model, BoxModel):
            find = partial(self._find_boxes, model)
        else:
            find = partial(self._find_cells, model, self._scale(model, image.shape[-2:]))
        return partial(model.device.attempt, partial(_in_volume, find, image) if is_volume else partial(find, image))

    def state(self) -> State:
        """All that it remembers of earlier frames."""
        return self._selector.state()

    def restore(self, state: State) -> None:
        """Goes on from what `state` returned."""
        self._selector.restore(state)

    def _scale(self, model: Model, shape: tuple[int, ...]) -> float:
        """The factor that brings the cells to the width that the model expects."""
        assert self.diameter_px is not None
        scale = model.card.diameter_px / self.diameter_px
        if np.prod(shape) * scale**2 > MAX_PIXELS or max(shape) * scale > MAX_SIDE_PX:
            raise StreamtrackError(
                f"A frame of {shape} with cells of {self.diameter_px:g} px is more than the detector "
                "can hold. Check --diameter, or track the frame in parts."
            )
        return scale

    def _thresholds(self, model: Model | BoxModel) -> tuple[float, float]:
        """The least score of a cell, and the least Hellinger distance between two."""
        settings = self._settings
        if isinstance(model, Model) and settings.method == "learned":
            return settings.min_score or model.card.min_score, settings.suppression_distance or OWN_SUPPRESSION
        return settings.min_score or PAPER_MIN_SCORE, settings.suppression_distance or PAPER_SUPPRESSION

    def _find_cells(self, model: Model, scale: float, image: Array, engine: Engine) -> Detections:
        min_score, apart = self._thresholds(model)
        peaks, field = model.look(model.prepare(engine, image, scale), min_score)
        peaks = suppress(peaks, apart)
        if self._settings.masks == "model":
            masks, names = draw_masks(field, peaks, image.shape)
            return _without_debris(_measure(masks, names, peaks, image)[0], model.card.min_area_share)
        zoom = np.divide(image.shape, field.shape)
        in_pixels = Peaks((peaks.centre + 0.5) * zoom - 0.5, peaks.covariance * np.outer(zoom, zoom), peaks.score)
        return self._outline(in_pixels, image)

    def _find_boxes(self, model: BoxModel, image: Array, engine: Engine) -> Detections:
        min_score, apart = self._thresholds(model)
        return self._outline(suppress(model.peaks(engine, image, min_score), apart), image)

    def _outline(self, peaks: Peaks, image: Array) -> Detections:
        """These masks only serve measuring and export, so the Gaussians stay those of the detector."""
        labels = paint_ellipses(peaks, image.shape) if self._settings.masks == "ellipse" else watershed(peaks, image)
        found, peaks = _measure(*Masks.encode(labels), peaks, image)
        return replace(found, centre_px=peaks.centre, covariance_px2=peaks.covariance)


def _in_volume(find: Callable[[Array, Engine], Detections], volume: Array, engine: Engine) -> Detections:
    return join_sections([find(plane, engine) for plane in volume], volume)


def _without_debris(found: Detections, min_area_share: float) -> Detections:
    if not len(found) or not min_area_share:
        return found
    is_cell = found.area_px >= min_area_share * np.median(found.area_px)
    return found if is_cell.all() else found.subset(np.flatnonzero(is_cell))


def _measure(masks: Masks, names: Array, peaks: Peaks, image: Array) -> tuple[Detections, Peaks]:
    """The detections, and their peaks. A peak that got no pixel is left out."""
    peaks, occupied = peaks[names.astype(int) - 1], masks.paint(np.ones(len(names), bool), image.shape)
    return Detections.from_masks(masks, occupied, image, peaks.score, np.zeros(len(names), np.int64)), peaks
