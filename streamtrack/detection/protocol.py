"""What a tracker asks of a detector. The bundled models, other model files and users' own detectors all offer it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from streamtrack.columns import Array, State
from streamtrack.detection.backend import Backend
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.settings import Settings


class DetectorError(StreamtrackError):
    """A user's own detector has failed on one frame. Its `__cause__` is what was raised."""


@dataclass(frozen=True, eq=False)
class DetectionResult:
    """The cells of one frame, and how they were found."""

    detections: Detections
    device: str
    """What found them, for display."""
    model_name: str | None = None
    """The name of the model or the detector. It is None if the cells came with the frame."""
    unfamiliarity: float | None = None
    """From 0 to 1: how unlike the position's pictures are to those that the model was fitted on.

    Only a streamtrack model gives it.
    """
    backend: Backend = Backend.CPU


class CellDetector:
    """Finds the cells of one position, frame by frame. Derive from it, and write `detect`.

    Each position gets a copy of its own. A detector that remembers earlier frames also writes `state` and `restore`.
    """

    device = "CPU (your detector)"
    """Where it runs, as shown to the user."""
    backend = Backend.CPU
    """Where it runs, as recorded with each frame."""

    @property
    def identity(self) -> str:
        """The name that a run shows and records. A run resumes only with a detector of the same identity."""
        return type(self).__qualname__

    def detect(self, frame: Frame) -> Any:
        """The cells of the position's next frame: a label image, a tuple that begins with one, or Detections.

        `frame.image` is the tracked image, and may be changed. `frame.channels` has every channel that is measured.
        """
        raise NotImplementedError(f"{self.identity} has no method detect(frame).")

    def state(self) -> State:
        """All that it remembers of earlier frames, as named arrays. A run stores it with every frame."""
        return {}

    def restore(self, state: State) -> None:
        """Go on from what `state` returned."""

    def for_position(self, settings: Settings) -> Self:
        """A copy for one position, whose settings are given. The copies share a network, but not their state."""
        detector = copy.copy(self)
        detector.restore(copy.deepcopy(self.state()))
        return detector

    def begin(self, frame: Frame) -> Callable[[], DetectionResult]:
        """Do all that later frames depend on, and return a function that does the rest in any thread.

        If `detect` raises, or returns something unusable, this raises DetectorError.
        """
        image = np.asarray(frame.image)
        try:
            output = self.detect(replace(frame, image=image.copy()))  # some normalise in place
            result = DetectionResult(_as_detections(output, image), self.device, self.identity, backend=self.backend)
        except StreamtrackError as error:
            raise DetectorError(str(error)) from error
        except (Exception, SystemExit) as error:
            raise DetectorError(f"Your detector raised {error!r}.") from error
        return lambda: result


def _as_detections(output: Any, image: Array) -> Detections:
    if isinstance(output, Detections):
        lacks_shape = output.shape is None and output.centre_px.shape[1] == image.ndim
        return replace(output, shape=image.shape) if lacks_shape else output
    # Cellpose and StarDist return the labels first, and more after them.
    labels = output[0] if isinstance(output, tuple) else output
    return Detections.from_labels(labels, image)
