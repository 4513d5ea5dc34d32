"""Reads a second source in step with a first: a further channel, or the images beside the labels."""

from collections.abc import Generator

from streamtrack.sources.protocol import Archived, Description, Notice, ReadFrame, Reading, Unreadable, Waiting


class Companion:
    """A source whose frames are asked for by index, in rising order."""

    def __init__(self, reading: Reading, what: str) -> None:
        """`what` names its frames while they are waited for, such as "the image"."""
        self.description = Description()
        """The source's latest."""
        self._reading = reading
        self._what = what
        self._latest: ReadFrame | None = None

    def frame_at(self, index: int) -> Generator[Waiting | Unreadable | Archived | Notice, None, ReadFrame | None]:
        """Return the frame of this index, or None once it is clear that there is none."""
        while self._latest is None or self._latest.frame.index < index:
            match item := next(self._reading, None):
                case None:
                    return None
                case Description():
                    self.description = item
                case ReadFrame():
                    self._latest = item
                case Waiting() if item.due > index:
                    return None
                case Waiting():
                    yield Waiting(f"{self._what} of frame {index}", index)
                case _:
                    yield item
        return self._latest if self._latest.frame.index == index else None

    def close(self) -> None:
        """Close the files that the source has open."""
        self._reading.close()
