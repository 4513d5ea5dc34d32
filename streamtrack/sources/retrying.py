"""Tries a failed read again, and tells a damaged frame from a source that has gone."""

from collections.abc import Callable, Generator
from typing import Self, TypeVar

from streamtrack.errors import StreamtrackError
from streamtrack.sources.polling import pause
from streamtrack.sources.protocol import Unreadable, Waiting

TRIES = 3
RETRY_S = 0.1
Result = TypeVar("Result")


class Lost(StreamtrackError):
    """The source as a whole is out of reach. A live run waits for it, and any other stops."""

    @classmethod
    def at(cls, where: object) -> Self:
        """Make the error for this file, folder or store."""
        return cls(f"Lost {where}. Once it is back, run the same command again.")


def retried(
    read: Callable[[], Result], waiting: Waiting, where: object, is_lost: Callable[[], bool]
) -> Generator[Waiting, None, Result | Unreadable]:
    """Return what `read` returns, or else give up the frame `waiting.due`. Between tries, yield `waiting`.

    Raises `Lost` if the last try fails and `is_lost` says that the whole source has gone.
    """
    tries = 0
    while True:
        tries += 1
        try:
            return read()
        except StreamtrackError:
            raise
        except Exception as error:  # each codec has errors of its own
            if tries == TRIES and is_lost():
                raise Lost.at(where) from error
            if tries == TRIES:
                return Unreadable.because(error, waiting.due, where)
        yield from pause(RETRY_S, waiting)


def cannot_read_yet(index: int) -> Waiting:
    """Say that a frame is there, and that reading it has failed so far."""
    return Waiting(f"frame {index}, which cannot be read yet", index)
