"""Images in, lineage out."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from streamtrack.columns import State, prefixed, section
from streamtrack.detection.boxes import BoxModel
from streamtrack.detection.detector import Detector
from streamtrack.detection.loading import load_model
from streamtrack.detection.model import Model
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.linking.linker import Linker
from streamtrack.linking.weights import weights_of
from streamtrack.settings import Settings
from streamtrack.updates import Update


@dataclass(frozen=True, eq=False)
class Sighting:
    """A frame's detections. The detector may run ahead of the linker, so its state travels with them."""

    index: int
    detections: Detections
    detector_state: State


class Tracker:
    """Tracks one position. `step` is `detect` and then `link`, which may run in two threads, one each."""

    def __init__(
        self, settings: Settings | None = None, model: Model | BoxModel | Path | str | None = None, device: str = "auto"
    ) -> None:
        self.settings = settings or Settings()
        self.model = model if isinstance(model, Model | BoxModel) else load_model(model, device)
        self.weights = weights_of(self.model.file.link_weights)
        self.linker = Linker(self.settings, self.weights)
        self._detector = Detector(self.model, self.settings)
        self._detector_state = self._detector.state()
        self._position: str | None = None

    @property
    def device(self) -> str:
        """What really runs the network: text that begins with CUDA or CPU."""
        return self.model.file.device

    def step(self, image: Frame | ArrayLike) -> Update:
        """Add the next frame: a (y, x) array, or a Frame."""
        frame = image if isinstance(image, Frame) else Frame(self.linker.next_frame, np.asarray(image))
        return self.link(self.detect(frame))

    def finish(self) -> Update:
        """Commit everything that is still provisional."""
        return self.linker.finish()

    def detect(self, frame: Frame) -> Sighting:
        if self._position not in (None, frame.position):
            raise StreamtrackError(
                f"This tracker follows position {self._position!r} and was given {frame.position!r}. "
                "Use one Tracker for each position; they can share a model."
            )
        self._position = frame.position
        try:
            if frame.labels is not None:
                detections = Detections.from_labels(frame.labels, frame.image)
            else:
                detections = self._detector.detect(np.asarray(frame.image))
        except StreamtrackError as error:
            raise StreamtrackError(f"Frame {frame.index}: {error}") from error
        return Sighting(frame.index, detections, self._detector.state())

    def link(self, sighting: Sighting) -> Update:
        update = self.linker.step(sighting.detections, sighting.index)
        self._detector_state = sighting.detector_state
        return update

    def state(self) -> State:
        """As of the last frame that was linked."""
        return prefixed("detector", self._detector_state) | prefixed("linker", self.linker.state())

    def restore(self, state: State) -> None:
        self._detector_state = section("detector", state)
        self._detector.restore(self._detector_state)
        self.linker.restore(section("linker", state))
