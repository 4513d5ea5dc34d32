"""Notices when an acquisition is started again over the files of the one that is being tracked."""

from dataclasses import dataclass

from streamtrack.columns import Array
from streamtrack.sources.folder.listing import Listing
from streamtrack.sources.folder.pictures import read_picture
from streamtrack.sources.locations import Stamp, stamp
from streamtrack.sources.restart import PixelSample, restarted


@dataclass
class _TrackedFile:
    frame: int
    name: str
    stamp: Stamp
    sample: PixelSample


class RewriteCheck:
    """Keeps an eye on a file of the first frame that was read, and on one of the newest."""

    def __init__(self, listing: Listing, grace_s: float) -> None:
        self._listing = listing
        self._grace_s = grace_s
        self._files: list[_TrackedFile] = []

    def remember(self, frame: int, name: str, stamp_before: Stamp, pixels: Array) -> None:
        """Note a file that has just been read, with the stamp that it had before that."""
        self._files[1:] = [_TrackedFile(frame, name, stamp_before, PixelSample.of(pixels))]

    def check_for_restart(self) -> bool:
        """Raise an error if a tracked file now holds another picture. Returns False while one is being written."""
        listing = self._listing
        for tracked in self._files:
            file = listing.folder / tracked.name
            try:
                current = stamp(file)
                if current in (None, tracked.stamp):
                    continue
                if not listing.finished and listing.rested_s(tracked.name) < self._grace_s:
                    return False
                tracked.stamp = current
                _, pixels = read_picture(file)
            except Exception:  # each codec has errors of its own, and a damaged file shows nothing either way
                continue
            if tracked.sample.differs_from(pixels):
                raise restarted(listing.folder, tracked.frame)
        return True
