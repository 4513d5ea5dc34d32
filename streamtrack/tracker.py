"""Images in, lineage out."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from streamtrack.columns import Array, State, prefixed, section
from streamtrack.detection.boxes import BoxModel
from streamtrack.detection.detector import Detector
from streamtrack.detection.loading import load_model
from streamtrack.detection.model import Model
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.linking.linker import Linker
from streamtrack.linking.thumbnails import ThumbnailPair, thumbnail
from streamtrack.linking.weights import weights_of
from streamtrack.settings import Settings
from streamtrack.updates import Update

OwnDetector = Callable[[Array], Detections | ArrayLike]
"""Takes an image, and returns its detections or its label image."""


class DetectorError(StreamtrackError):
    """A user's own detector has failed on one frame. Its `__cause__` is what was raised."""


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


class Tracker:
    """Tracks one position. `step` is `detect` and then `link`, which may run in two threads, one each."""

    def __init__(
        self,
        settings: Settings | None = None,
        model: Model | BoxModel | Path | str | None = None,
        device: str = "auto",
        detector: OwnDetector | None = None,
    ) -> None:
        self.settings = (settings or Settings()).in_pixels()
        self.model = model if isinstance(model, Model | BoxModel) else load_model(model, device)
        self.weights = weights_of(self.model.file.link_weights)
        self.linker = Linker(self.settings, self.weights)
        self._detector, self._own_detector = Detector(self.model, self.settings), detector
        self._detector_state = self._detector.state()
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
        detector_state = section("detector", state)
        if detector_state.keys() == self._detector.state().keys():
            self._detector.restore(detector_state)
            self._detector_state = detector_state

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
            pending = self._detector.begin(np.asarray(frame.image)) if given is None else lambda: (given, self.device)
        state = self._detector.state()

        def finish() -> Sighting:
            with _naming(frame):
                detections, device = pending()
            small = None
            if frame.image is not None and np.shape(frame.image) == detections.shape:
                small = thumbnail(np.asarray(frame.image))
            return Sighting(frame.index, frame.time_s, detections, state, device, thumbnail=small)

        return finish

    def _warned(self, sighting: Sighting) -> Sighting:
        news = tuple(self.model.device.changes[self._changes_told :])
        self._changes_told += len(news)
        return replace(sighting, warnings=news)

    def _given(self, frame: Frame) -> Detections | None:
        """The frame's cells, unless they are for the model to find."""
        if frame.detections is not None:
            given, least = frame.detections, self.settings.min_score
            return given if least is None else given.subset(np.flatnonzero(given.score >= least))
        if frame.labels is not None:
            return Detections.from_labels(frame.labels, frame.image)
        if self._own_detector is None:
            return None
        return run_own_detector(self._own_detector, np.asarray(frame.image))


def run_own_detector(detector: OwnDetector, image: Array) -> Detections:
    """Call a user's detector. If it raises, or returns something unusable, this raises DetectorError."""
    try:
        found = detector(image.copy())  # some normalise in place
        if isinstance(found, Detections):
            fits = found.shape is None and found.centre_px.shape[1] == image.ndim
            return replace(found, shape=image.shape) if fits else found
        # Cellpose and StarDist return the labels first, and more after them.
        return Detections.from_labels(found[0] if isinstance(found, tuple) else found, image)
    except StreamtrackError as error:
        raise DetectorError(str(error)) from error
    except Exception as error:
        raise DetectorError(f"Your detector raised {error!r}.") from error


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
