"""The frames of a MOTChallenge or CTMC sequence, which keep their numbers however few of them are there."""

from pathlib import Path
from typing import Self

from streamtrack.errors import StreamtrackError, option
from streamtrack.sources.folder.listing import Listing
from streamtrack.sources.folder.numbering import files_by_number
from streamtrack.sources.folder.seqinfo import SeqInfo, is_sequence
from streamtrack.sources.folder.series import Series
from streamtrack.sources.polling import Following


class SequenceListing(Listing):
    """The listing of a sequence's images, in which a file's number alone gives its frame."""

    @classmethod
    def at(cls, path: Path, following: Following | None) -> Self | None:
        """List the images of the sequence at a path, which is its folder or that of its images. Else return None."""
        if not is_sequence(path):
            inside = is_sequence(path.parent) and SeqInfo.of(path.parent).images == path
            return cls(path, "*", following, []) if inside else None
        images = SeqInfo.of(path).images
        if not (images.is_dir() or following):
            raise StreamtrackError(
                f"{path} has no images in {images.name}. To track its boxes, use {option('--detections')}."
            )
        return cls(images, "*", following, [])

    def _arrange(self, names: set[str], new: set[str], now_s: float) -> None:
        by_number = files_by_number(map(Path, names))
        first = 0 if 0 in by_number else 1
        files = {number - first: {("", ""): file.name} for number, file in by_number.items()}
        self.series = {"": Series(files, {}, counted=True)} if files else {}
