"""The detector of an ONNX model: the bundled ones, one that a user trained, or one that gives oriented boxes."""

from collections.abc import Callable
from typing import Self

import numpy as np

from streamtrack.columns import State
from streamtrack.detection.boxes import BoxModel
from streamtrack.detection.detector import Detector
from streamtrack.detection.model import Model
from streamtrack.detection.protocol import CellDetector, DetectionResult
from streamtrack.detections import Detections
from streamtrack.frames import Frame
from streamtrack.settings import Settings


class ModelDetector(CellDetector):
    """Runs a model on a position's frames. Its state is the vote on the model and the cell diameter."""

    def __init__(self, model: Model | BoxModel, settings: Settings) -> None:
        self._model = model
        self._detector = Detector(model, settings)

    @property
    def identity(self) -> str:
        return self._model.file.sha256

    def detect(self, frame: Frame) -> Detections:
        return self.begin(frame)().detections

    def state(self) -> State:
        return self._detector.state()

    def restore(self, state: State) -> None:
        """Go on from what `state` returned, or start afresh if that is from another version."""
        if state.keys() == self.state().keys():
            self._detector.restore(state)

    def for_position(self, settings: Settings) -> Self:
        return type(self)(self._model, settings)

    def begin(self, frame: Frame) -> Callable[[], DetectionResult]:
        return self._detector.begin(np.asarray(frame.image))
