"""Images in, lineage out."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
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
from streamtrack.detection.protocol import DetectorError, Finding
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.linking.linker import Linker
from streamtrack.linking.thumbnails import ThumbnailPair, thumbnail
from streamtrack.linking.weights import weights_of
from streamtrack.settings import Settings
from streamtrack.updates import Update


@dataclass(frozen=True, eq=False)
class Sighting:
    """A frame's detections. The detector may run ahead of the linker, so its state travels with them."""

    index: int
    time_s: float | None
    detections: Detections
    detector_state: State
    device: str = "CPU"
    """What ran the network for this frame."""
    warnings: tuple[str, ...] = ()
    """Changes that the device forced, such as smaller tiles. Each comes once for a position."""
    thumbnail: Array | None = None
    """Of the frame's image, if it has one. It serves to confirm a jump of the field."""
    model_name: str | None = None
    unfamiliarity: float | None = None
    backend: Backend = Backend.CPU
    """These three are as in the detector's Finding."""


class Tracker:
    """Tracks one position. `step` is `detect` and then `link`, which may run in two threads, one each."""

    def __init__(
        self,
        settings: Settings | None = None,
        model: Model | BoxModel | Path | str | None = None,
        device: str = "auto",
        detector: GivenDetector | None = None,
    ) -> None:
        """A `detector` finds the cells in place of the model, whose link weights still apply."""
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
        self._thumbnail: Array | None = None
        """Of the last frame that had cells."""

    @property
    def device(self) -> str:
        """What really runs the network: text that begins with CPU, CUDA, TensorRT or CoreML."""
        return self.model.device.name

    def step(self, image: Frame | ArrayLike) -> Update:
        """Add the next frame: a (y, x) array, or a Frame."""
        frame = image if isinstance(image, Frame) else Frame(self.linker.next_frame, np.asarray(image))
        return self.link(self.detect(frame))

    def finish(self) -> Update:
        """Commit everything that is still provisional."""
        return replace(self.linker.finish(), position=self._position or "0")

    def detect(self, frame: Frame) -> Sighting:
        """Find a frame's cells. What a user's own detector raises is passed on as it is."""
        (result,) = detect_all([(self, frame)])
        if isinstance(result, DetectorError) and not isinstance(result.__cause__, StreamtrackError):
            raise result.__cause__ or result
        if isinstance(result, StreamtrackError):
            raise result
        return result

    def link(self, sighting: Sighting) -> Update:
        """Add a frame's detections to the lineage."""
        detections = sighting.detections
        confirms_jump = None
        if self._thumbnail is not None and sighting.thumbnail is not None and detections.shape:
            confirms_jump = ThumbnailPair(self._thumbnail, sighting.thumbnail, detections.shape).show_move
        update = self.linker.step(detections, sighting.index, sighting.time_s, confirms_jump)
        if len(detections):
            self._thumbnail = sighting.thumbnail
        self._detector_state = sighting.detector_state
        return replace(update, position=self._position or "0")

    def state(self) -> State:
        """As of the last frame that was linked."""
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
        """A user's detector may change its arrays in place at the next frame."""
        state = {name: np.array(array) for name, array in self._detector.state().items()}
        if unfit := [name for name, array in state.items() if array.dtype.kind not in "buif"]:
            raise StreamtrackError(f"The detector's state {unfit[0]!r} cannot be stored. Give an array of numbers.")
        return state

    def _begin(self, frame: Frame) -> Callable[[], Sighting]:
        """Does what has to be done in order. The rest may be done in any thread."""
        if self._position not in (None, frame.position):
            raise StreamtrackError(
                f"This tracker follows position {self._position!r} and was given {frame.position!r}. "
                "Use one Tracker for each position; they can share a model."
            )
        self._position = frame.position
        with _naming(frame):
            given = self._given(frame)
            pending = self._detector.begin(frame) if given is None else lambda: Finding(given, self.device)
        state = self._copied_detector_state()

        def finish() -> Sighting:
            with _naming(frame):
                finding = pending()
            small = None
            if frame.image is not None and np.shape(frame.image) == finding.detections.shape:
                small = thumbnail(np.asarray(frame.image))
            return Sighting(frame.index, frame.time_s, detector_state=state, thumbnail=small, **vars(finding))

        return finish

    def _warned(self, sighting: Sighting) -> Sighting:
        news = tuple(self.model.device.changes[self._changes_told :])
        self._changes_told += len(news)
        return replace(sighting, warnings=news)

    def _given(self, frame: Frame) -> Detections | None:
        """The frame's cells, unless they are for the detector to find."""
        if frame.detections is not None:
            given, least = frame.detections, self.settings.min_score
            return given if least is None else given.subset(np.flatnonzero(given.score >= least))
        if frame.labels is not None:
            return Detections.from_labels(frame.labels, frame.image)
        return None


def detect_all(work: Sequence[tuple[Tracker, Frame]]) -> list[Sighting | StreamtrackError]:
    """The same as `tracker.detect(frame)` on each in turn, with errors returned. A tracker may come several times."""
    batch = max((tracker.model.batch for tracker, _ in work), default=1)
    results: list[Sighting | StreamtrackError] = []
    # While one frame's masks are measured, the next is in the network, and a third on its way up to the GPU.
    with ThreadPoolExecutor(batch, "detect") as pool:
        for first in range(0, len(work), batch):
            some, begun = work[first : first + batch], list[Callable[[], Sighting] | StreamtrackError]()
            for tracker, frame in some:
                try:
                    finish = tracker._begin(frame)
                    begun.append(pool.submit(finish).result if len(some) > 1 else finish)
                except StreamtrackError as error:
                    begun.append(error)
            for (tracker, _), one in zip(some, begun, strict=True):
                try:
                    results.append(one if isinstance(one, StreamtrackError) else tracker._warned(one()))
                except StreamtrackError as error:
                    results.append(error)
    return results


@contextlib.contextmanager
def _naming(frame: Frame) -> Iterator[None]:
    try:
        yield
    except DetectorError as error:
        raise DetectorError(f"Frame {frame.index}: {error}") from error.__cause__
    except StreamtrackError as error:
        raise StreamtrackError(f"Frame {frame.index}: {error}") from error
