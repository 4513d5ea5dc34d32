"""Notices when frames of a growing zarr array change after they have been tracked."""

from dataclasses import dataclass, replace

import numpy as np

from streamtrack.sources import sharing
from streamtrack.sources.locations import Place
from streamtrack.sources.protocol import Notice
from streamtrack.sources.restart import PixelSample, restarted
from streamtrack.sources.zarr.chunks import Snapshot
from streamtrack.sources.zarr.progress import WriterProgress

REWRITTEN = (
    "changed after it was tracked, so this run may be wrong. Have the writer save each chunk once, "
    "or track the finished store into a new folder."
)


@dataclass(frozen=True, eq=False)
class _EarlyFrame:
    """A frame that an acquisition which starts again would soon overwrite."""

    index: int
    snapshot: Snapshot
    sample: PixelSample


class RewriteCheck:
    """Tells a writer that saves every frame twice, which gets a warning, from one that has started again."""

    def __init__(self, place: Place, progress: WriterProgress) -> None:
        self._place = place
        self._progress = progress
        self._early: _EarlyFrame | None = None
        self._saves_twice = False

    def remember(self, t: int, snapshot: Snapshot) -> None:
        """Note a frame that has been taken."""
        # By frame 1 it is known whether the writer saves frames twice.
        if self._early is None and t > 0 and snapshot.pixels is not None and not snapshot.blank:
            sample = PixelSample.of(snapshot.pixels, self._progress.files.fill_value)
            self._early = _EarlyFrame(t, replace(snapshot, pixels=None), sample)

    def look_back(self, t: int, taken: Snapshot) -> Notice | None:
        """Return a warning the first time that a frame differs from how it was taken."""
        if self._saves_twice or not self._progress.is_local:
            return None
        pixels = self._progress.files.read(t, taken).pixels
        if pixels is None or pixels is taken.pixels or np.array_equal(pixels, np.asarray(taken.pixels), equal_nan=True):
            return None
        self._saves_twice = True
        return Notice(f"Frame {t} {REWRITTEN}")

    def check_for_restart(self) -> bool:
        """Raise an error if the early frame now holds another picture. Returns False while it is being written."""
        early = self._early
        if early is None or self._saves_twice:
            return True
        stamps = self._progress.files.look(early.index).stamps
        if stamps == early.snapshot.stamps:
            return True
        if any(map(sharing.is_busy, stamps)):
            return False
        current = self._progress.files.read(early.index, early.snapshot)
        if current.problem:  # the new array may have another shape or type
            self._progress.survey(force=True, reread=True)
            current = self._progress.files.read(early.index, early.snapshot)
        if current.pixels is not None and early.sample.differs_from(current.pixels):
            raise restarted(self._place, early.index)
        self._early = replace(early, snapshot=replace(current, pixels=None))
        return True
