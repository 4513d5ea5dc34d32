"""The frames of a MOTChallenge or CTMC sequence, which keep their numbers however few of them are there."""

from pathlib import Path
from typing import Self

from streamtrack.errors import StreamtrackError
from streamtrack.sources.folder.listing import Listing
from streamtrack.sources.folder.numbering import files_by_number
from streamtrack.sources.folder.seqinfo import SeqInfo, is_sequence
from streamtrack.sources.folder.series import Series
from streamtrack.sources.polling import Following


class SequenceListing(Listing):
    @classmethod
    def at(cls, path: Path, following: Following | None) -> Self | None:
        """From the sequence's folder or that of its images. None for any other path."""
        if not is_sequence(path):
            inside = is_sequence(path.parent) and SeqInfo.of(path.parent).images == path
            return cls(path, "*", following, []) if inside else None
        images = SeqInfo.of(path).images
        if not (images.is_dir() or following):
            raise StreamtrackError(f"{path} has no images in {images.name}. To track its boxes, use --detections.")
        return cls(images, "*", following, [])

    def _arrange(self, names: set[str], new: set[str], now: float) -> None:
        found = files_by_number(map(Path, names))
        # They count from 1, unless there is a number 0.
        files = {number - (0 not in found): {("", ""): file.name} for number, file in found.items()}
        self.series = {"": Series(files, {}, True)} if files else {}
