"""`Tracker`: detects the cells of each frame, and links them into a lineage."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from streamtrack.columns import Array, State, prefixed, section
from streamtrack.detection.backend import Backend
from streamtrack.detection.boxes import BoxModel
from streamtrack.detection.loading import load_model
from streamtrack.detection.model import Model
from streamtrack.detection.model_detector import ModelDetector
from streamtrack.detection.outside.opening import GivenDetector, open_detector
from streamtrack.detection.protocol import DetectionResult, DetectorError
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.linking.linker import Linker
from streamtrack.linking.thumbnails import ThumbnailPair, thumbnail
from streamtrack.linking.weights import weights_of
from streamtrack.settings import Settings
from streamtrack.updates import Update


@dataclass(frozen=True, eq=False)
class DetectedFrame:
    """A frame's detections. The detector may run ahead of the linker, so its state travels with them."""

    index: int
    time_s: float | None
    detections: Detections
    detector_state: State
    device: str = "CPU"
    """What ran the network for this frame, in words."""
    backend: Backend = Backend.CPU
    warnings: tuple[str, ...] = ()
    """Changes that the device forced, such as smaller tiles. Each comes once for a tracker."""
    thumbnail: Array | None = None
    """A small copy of the frame's image, if it has one. It serves to confirm a jump of the field."""
    model_name: str | None = None
    """The name of the model or detector that found the cells. None if they came with the frame."""
    unfamiliarity: float | None = None
    """From 0 to 1: how unlike the position's pictures are to those that the model was fitted on."""


class Tracker:
    """Tracks the cells of one position, frame by frame, and writes no files.

    Call `step` with each frame, and `finish` after the last. `step` is `detect` and then `link`, which may also be
    called from two threads, one each.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        model: Model | BoxModel | Path | str | None = None,
        device: str = "auto",
        detector: GivenDetector | None = None,
    ) -> None:
        """`model` is a model's file, a bundled model's name, or another tracker's `model`. By default one is chosen.

        A `detector` finds the cells in place of the model, whose link weights still apply.
        """
        self.settings = (settings or Settings()).in_pixels()
        self.model = model if isinstance(model, Model | BoxModel) else load_model(model, device)
        self.weights = weights_of(self.model.file.link_weights)
        self.linker = Linker(self.settings, self.weights)
        if detector is None:
            detector = ModelDetector(self.model, self.settings)
        self._detector = open_detector(detector, device).for_position(self.settings)
        self._detector_state = self._copied_detector_state()
        self._position: str | None = None
        self._changes_told = 0
        self._changes_lock = threading.Lock()
        self._thumbnail: Array | None = None
        """The thumbnail of the last frame that had cells."""

    @property
    def device(self) -> str:
        """What really runs the network, in words, such as "CPU" or "CUDA"."""
        return self.model.device.name

    def step(self, image: Frame | ArrayLike) -> Update:
        """Track the next frame, and return what has changed. Give a (y, x) or (z, y, x) array, or a `Frame`."""
        frame = image if isinstance(image, Frame) else Frame(self.linker.next_frame, np.asarray(image))
        return self.link(self.detect(frame))

    def finish(self) -> Update:
        """Commit everything that is still provisional."""
        return replace(self.linker.finish(), position=self._position or "0")

    def detect(self, frame: Frame) -> DetectedFrame:
        """Find a frame's cells. What a user's own detector raises is passed on as it is."""
        try:
            return self.begin_detection(frame)()
        except DetectorError as error:
            if error.__cause__ is None or isinstance(error.__cause__, StreamtrackError):
                raise
            raised = error.__cause__
        raise raised

    def begin_detection(self, frame: Frame) -> Callable[[], DetectedFrame]:
        """Do the part of `detect` that later frames depend on, and return a function that does the rest in any thread.

        That lets several frames be on a GPU at once. If a user's own detector fails, this raises DetectorError.
        """
        if self._position not in (None, frame.position):
            raise StreamtrackError(
                f"This tracker follows position {self._position!r} and was given {frame.position!r}. "
                "Use one Tracker for each position; they can share a model."
            )
        self._position = frame.position
        with _errors_naming(frame):
            given = self._given_cells(frame)
            find = self._detector.begin(frame) if given is None else lambda: DetectionResult(given, device="")
        state = self._copied_detector_state()

        def finish() -> DetectedFrame:
            with _errors_naming(frame):
                result = find()
            frame_thumbnail = None
            if frame.image is not None and np.shape(frame.image) == result.detections.shape:
                frame_thumbnail = thumbnail(np.asarray(frame.image))
            return DetectedFrame(
                index=frame.index,
                time_s=frame.time_s,
                detections=result.detections,
                detector_state=state,
                device=result.device,
                backend=result.backend,
                warnings=self._new_device_changes(),
                thumbnail=frame_thumbnail,
                model_name=result.model_name,
                unfamiliarity=result.unfamiliarity,
            )

        return finish

    def link(self, detected: DetectedFrame) -> Update:
        """Add a frame's detections to the lineage."""
        detections = detected.detections
        confirms_jump = None
        if self._thumbnail is not None and detected.thumbnail is not None and detections.shape:
            confirms_jump = ThumbnailPair(self._thumbnail, detected.thumbnail, detections.shape).show_move
        update = self.linker.step(detections, detected.index, detected.time_s, confirms_jump)
        if len(detections):
            self._thumbnail = detected.thumbnail
        self._detector_state = detected.detector_state
        return replace(update, position=self._position or "0")

    def state(self) -> State:
        """All that the tracker remembers, as of the last frame that was linked."""
        state = prefixed("detector", self._detector_state) | prefixed("linker", self.linker.state())
        if self._thumbnail is not None:
            state["thumbnail"] = self._thumbnail
        return state

    def restore(self, state: State) -> None:
        """Go on from what `state` returned. The detector starts afresh if its part is from another version."""
        self.linker.restore(section("linker", state))
        self._thumbnail = state.get("thumbnail")
        if detector_state := section("detector", state):
            self._detector.restore(detector_state)
            self._detector_state = self._copied_detector_state()

    def _copied_detector_state(self) -> State:
        """The detector's state, copied because a user's detector may change its arrays at the next frame."""
        state = {name: np.array(array) for name, array in self._detector.state().items()}
        if unfit := [name for name, array in state.items() if array.dtype.kind not in "buif"]:
            raise StreamtrackError(f"The detector's state {unfit[0]!r} cannot be stored. Give an array of numbers.")
        return state

    def _new_device_changes(self) -> tuple[str, ...]:
        """The warnings about the model's device that this tracker has not passed on yet."""
        with self._changes_lock:
            changes = tuple(self.model.device.changes[self._changes_told :])
            self._changes_told += len(changes)
        return changes

    def _given_cells(self, frame: Frame) -> Detections | None:
        """The cells that came with the frame, or None if they are for the detector to find."""
        if frame.detections is not None:
            if self.settings.min_score is None:
                return frame.detections
            return frame.detections.subset(np.flatnonzero(frame.detections.score >= self.settings.min_score))
        if frame.labels is not None:
            return Detections.from_labels(frame.labels, frame.image)
        return None


@contextlib.contextmanager
def _errors_naming(frame: Frame) -> Iterator[None]:
    """Put the frame's number before the message of an error."""
    try:
        yield
    except DetectorError as error:
        raise DetectorError(f"Frame {frame.index}: {error}") from error.__cause__
    except StreamtrackError as error:
        raise StreamtrackError(f"Frame {frame.index}: {error}") from error
