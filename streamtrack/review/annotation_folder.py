"""The folder of an annotation: the journal of its edits, and from that a sequence in CTMC's layout."""

import contextlib
import threading
import zlib
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from streamtrack.columns import Array
from streamtrack.ellipses import covariance_from_axes
from streamtrack.errors import StreamtrackError
from streamtrack.footage import Footage
from streamtrack.runs.corrections.journal import Journal
from streamtrack.truth.cells import KINDS, Cells
from streamtrack.truth.completeness import unfinished_frames
from streamtrack.truth.ctmc_writer import picture_file, write_ctmc, write_picture
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.truth.keyframes import JOURNAL, Drawn
from streamtrack.truth.lineage import tracks_of

LOCK = ".annotating.lock"


class AnnotationFolder:
    def __init__(self, path: Path, footage: Footage, first: Array, copier: ThreadPoolExecutor) -> None:
        self.path, self.journal, self.shape = path, Journal(path / JOURNAL, Drawn), (first.shape[0], first.shape[1])
        self.footage, self.length = footage, footage.description.planned or footage.description.available
        self._copier, self._copies, self._lock = copier, dict[int, Future[None]](), threading.Lock()
        self.annotated, self.unfinished = 0, list[int]()
        """How many frames have cells, and those of them that do not count."""
        self._write_error: OSError | None = None

    def tracks(self) -> dict[int, Drawn]:
        return {name: track for name, track in sorted(self.journal.read().tracks.items()) if track}

    def publish(self) -> None:
        """Writes the layout as the journal now stands. The pictures of newly annotated frames follow."""
        with self._lock:
            tracks = self.tracks()
            cells = _cells(tracks)
            table = tracks_of(cells, {name: track.parent for name, track in tracks.items()})
            name, unfinished = self.path.resolve().name, unfinished_frames(tracks)
            truth = GroundTruth(name, self.length, self.shape, cells, table, partial=True, unfinished=unfinished)
            try:
                write_ctmc(truth, self.path)
                self._write_error = None
            except OSError as error:  # the edit itself is safe in the journal
                self._write_error = error
            frames = np.unique(cells.frame).tolist()
            self.annotated, self.unfinished = len(frames), unfinished.tolist()
            for frame in frames:
                copy = self._copies.get(frame)
                if copy is None or (copy.done() and copy.exception()):
                    self._copies[frame] = self._copier.submit(self._copy, frame)

    def copying(self) -> int:
        return sum(not copy.done() for copy in list(self._copies.values()))

    def trouble(self) -> str:
        """Why the folder lags behind the journal, or nothing if it does not."""
        if self._write_error:
            return f"The files for training could not be written to {self.path}: {self._write_error}"
        errors = (copy.exception() for copy in list(self._copies.values()) if copy.done())
        return next((f"A frame could not be copied to {self.path}: {error}" for error in errors if error), "")

    def _copy(self, frame: int) -> None:
        if not picture_file(self.path, frame).exists() and (image := self.footage.image(frame)) is not None:
            write_picture(self.path, frame, image)


@contextlib.contextmanager
def opened(path: Path, footage: Footage, facts: Mapping[str, Any]) -> Iterator[AnnotationFolder]:
    """Makes the folder, or goes on with it. On leaving, it waits for the pictures."""
    first = footage.first_image()
    if first.ndim != 2:
        raise StreamtrackError("Annotations are in 2D, and this movie has z planes. Choose with --z.")
    if path.is_file() or (not (path / JOURNAL).exists() and any(path.glob("[!.]*"))):
        raise StreamtrackError(f"{path} exists and was not made by annotate. Choose a new folder with -o.")
    path.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as cleanup:
        try:
            cleanup.enter_context(filelock.FileLock(path / LOCK, timeout=0))
        except filelock.Timeout:
            raise StreamtrackError(
                f"{path} is being annotated already. Use the address that the other command printed."
            ) from None
        with ThreadPoolExecutor(1, "copier") as copier:
            folder, checksum = AnnotationFolder(path, footage, first, copier), zlib.crc32(first.tobytes())
            if folder.journal.begin({"checksum": checksum, **facts}).facts["checksum"] != checksum:
                raise StreamtrackError(
                    f"{path} annotates another movie, position or channel. Go on with: streamtrack annotate {path}. "
                    "Or choose a new folder with -o."
                )
            yield folder
        if trouble := folder.trouble():
            raise StreamtrackError(f"{trouble}. Your edits are saved. Run the same command again to finish the folder.")


def _cells(tracks: Mapping[int, Drawn]) -> Cells:
    if not tracks:
        return Cells.none()
    counts, shapes = (
        [len(track.shapes) for track in tracks.values()],
        np.vstack([own.shapes for own in tracks.values()]),
    )
    kinds = np.repeat([KINDS.index(track.kind) for track in tracks.values()], counts)
    covariance = covariance_from_axes(*shapes[:, 3:].T)
    return Cells(shapes[:, 0].astype(np.int64), np.repeat(list(tracks), counts), shapes[:, 1:3], covariance, kinds)
