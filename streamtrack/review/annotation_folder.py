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
    """An open folder of annotations. `opened` makes one."""

    def __init__(self, path: Path, footage: Footage, shape: tuple[int, int], copier: ThreadPoolExecutor) -> None:
        self.path = path
        self.footage = footage
        self.shape = shape
        self.length = footage.description.planned or footage.description.available
        self.journal = Journal(path / JOURNAL, Drawn)
        self.annotated_count = 0
        """How many frames have cells."""
        self.unfinished_frames: list[int] = []
        """The frames that have some of their cells but not all, and so do not count."""
        self._copier = copier
        self._copies: dict[int, Future[None]] = {}
        self._write_error: OSError | None = None
        self._lock = threading.Lock()

    def tracks(self) -> dict[int, Drawn]:
        """The tracks as they now stand, in the order of their ids."""
        return {track_id: track for track_id, track in sorted(self.journal.read().tracks.items()) if track}

    def publish(self) -> None:
        """Write CTMC's files as the journal now stands. The pictures of newly annotated frames follow in a thread."""
        with self._lock:
            tracks = self.tracks()
            cells = _cells(tracks)
            table = tracks_of(cells, {track_id: track.parent for track_id, track in tracks.items()})
            unfinished = unfinished_frames(tracks)
            name = self.path.resolve().name
            truth = GroundTruth(name, self.length, self.shape, cells, table, partial=True, unfinished=unfinished)
            try:
                write_ctmc(truth, self.path)
                self._write_error = None
            except OSError as error:  # the edit itself is safe in the journal
                self._write_error = error
            frames = np.unique(cells.frame).tolist()
            self.annotated_count = len(frames)
            self.unfinished_frames = unfinished.tolist()
            for frame in frames:
                copy = self._copies.get(frame)
                if copy is None or (copy.done() and copy.exception()):
                    self._copies[frame] = self._copier.submit(self._copy, frame)

    def copies_waiting(self) -> int:
        """How many annotated frames have yet to be copied into the folder."""
        return sum(not copy.done() for copy in list(self._copies.values()))

    def trouble(self) -> str:
        """Why the folder lags behind the journal, or nothing if it does not."""
        if self._write_error:
            return f"The files for training could not be written to {self.path}: {self._write_error}"
        for copy in list(self._copies.values()):
            if copy.done() and copy.exception():
                return f"A frame could not be copied to {self.path}: {copy.exception()}"
        return ""

    def _copy(self, frame: int) -> None:
        if picture_file(self.path, frame).exists():
            return
        image = self.footage.image(frame)
        if image is not None:
            write_picture(self.path, frame, image)


@contextlib.contextmanager
def opened(path: Path, footage: Footage, header: Mapping[str, Any]) -> Iterator[AnnotationFolder]:
    """Make the folder, with this header in its journal, or go on with it. On leaving, it waits for the pictures."""
    first_image = footage.first_image()
    if first_image.ndim != 2:
        raise StreamtrackError("Annotations are in 2D, and this movie has z planes. Choose with --z.")
    if path.is_file() or (not (path / JOURNAL).exists() and any(path.glob("[!.]*"))):
        raise StreamtrackError(f"{path} exists and was not made by annotate. Choose a new folder with -o.")
    path.mkdir(parents=True, exist_ok=True)
    height, width = first_image.shape
    checksum = zlib.crc32(first_image.tobytes())
    with contextlib.ExitStack() as cleanup:
        try:
            cleanup.enter_context(filelock.FileLock(path / LOCK, timeout=0))
        except filelock.Timeout:
            raise StreamtrackError(
                f"{path} is being annotated already. Use the address that the other command printed."
            ) from None
        with ThreadPoolExecutor(1, "copier") as copier:
            folder = AnnotationFolder(path, footage, (height, width), copier)
            history = folder.journal.begin({"checksum": checksum, **header})
            if history.header["checksum"] != checksum:
                raise StreamtrackError(
                    f"{path} annotates another movie, position or channel. Go on with: streamtrack annotate {path}. "
                    "Or choose a new folder with -o."
                )
            yield folder
        trouble = folder.trouble()
        if trouble:
            raise StreamtrackError(f"{trouble}. Your edits are saved. Run the same command again to finish the folder.")


def _cells(tracks: Mapping[int, Drawn]) -> Cells:
    """One cell for each frame of each track, between its key frames too."""
    if not tracks:
        return Cells.none()
    counts = [len(track.shapes) for track in tracks.values()]
    shapes = np.vstack([track.shapes for track in tracks.values()])
    kinds = np.repeat([KINDS.index(track.kind) for track in tracks.values()], counts)
    frames = shapes[:, 0].astype(np.int64)
    covariances_px2 = covariance_from_axes(*shapes[:, 3:].T)
    return Cells(frames, np.repeat(list(tracks), counts), shapes[:, 1:3], covariances_px2, kinds)
