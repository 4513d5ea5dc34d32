"""What the server needs from whatever a page shows, and the parts that the two pages' backends share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol

import numpy as np
import pydantic

from streamtrack.columns import Array, Floats, Ints
from streamtrack.errors import StreamtrackError
from streamtrack.runs.corrections.journal import Edit, History
from streamtrack.runs.families import ancestry

# The flags of a cell. static/cells.js has the same.
ESTIMATED = 1
PROVISIONAL = 2
KEY = 4
UNPLACED = 8
BOX = 16
CLICK = 32

TREE_TRACKS = 40
"""With no track selected, the tree shows as many of the largest lineages as have this many tracks together."""
MOST_TREE_TRACKS = 2000
Whole = Annotated[int, pydantic.Field(ge=0, lt=2**31 - 1)]
"""A frame, an id or a revision."""
Json = dict[str, Any]
"""An object that goes to the page as it is."""


class PageRequest(pydantic.BaseModel):
    """The base of all that a page may send. Unknown fields are refused."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class PageBackend(Protocol):
    """One position, as a page sees and edits it. It is used from several threads."""

    def state(self) -> Json:
        """The movie's shape, frames and channels, and the state of its edits. The page polls this."""

    def image(self, channel: str, frame: int) -> Array | None:
        """A frame's pixels in a channel, or None if they are not at hand."""

    def cells(self, start: int, stop: int) -> Floats:
        """Rows of frame, id, parent, y, x, width, height, angle, flags and confidence, in the order of the frames."""

    def tracks(self) -> Ints:
        """Rows of id, parent, first frame and last frame, in the order of the ids."""

    def edit(self, request: bytes, seen_revision: int) -> int:
        """Make the edit that a page has sent as JSON. Returns the track to select, or 0."""

    def undo(self, number: int) -> None:
        """Take back the edit of this number, which must be the last that stands."""

    def redo(self, number: int) -> None:
        """Make the edit of this number again, which must be the last that was undone."""


@dataclass(frozen=True)
class Subject:
    """What a server shows: a run to review, or a movie to annotate."""

    page: Literal["review", "annotate"]
    title: str
    positions: Callable[[], Sequence[str]]
    """Gives the names of the positions so far."""
    backend: Callable[[str], PageBackend]
    """Gives the backend of a position, by its name."""
    overview: Callable[[], list[Json]] = list
    """Gives each position's grade, and how far it has been reviewed."""


def edit_state(history: History[Any], fixed_edits: int = 0) -> Json:
    """The revision, and the edits that undo and redo would act on. The first `fixed_edits` cannot be undone."""
    return {
        "revision": history.revision,
        "undo": _last_edit(history.standing[fixed_edits:]),
        "redo": _last_edit(history.redoable),
    }


def life_of(tracks: Ints, track_id: int) -> list[int]:
    """A track's first and last frame, from a backend's table of tracks."""
    ids = tracks[:, 0]
    if track_id not in ids:
        raise StreamtrackError(f"There is no track {track_id} in this position. It may have been joined to another.")
    return [int(frame) for frame in tracks[ids.searchsorted(track_id), 2:]]


def family_tree(tracks: Ints, selected: int) -> Ints:
    """The selected track's lineage, or else the largest few. Of one that is too large, the first generations."""
    ids, parents, first_frames, last_frames = tracks.T
    root, generation = ancestry(ids, parents)
    shown_roots = root[ids == selected]
    if not len(shown_roots):
        sizes = np.bincount(root, minlength=len(tracks))
        largest_first = np.lexsort((first_frames - last_frames, -sizes))[: np.count_nonzero(sizes)]
        count_that_fits = np.count_nonzero(sizes[largest_first].cumsum() <= TREE_TRACKS)
        shown_roots = largest_first[: max(1, count_that_fits)]
    members = np.flatnonzero(np.isin(root, shown_roots))
    oldest_first = members[np.argsort(generation[members], kind="stable")]
    return tracks[np.sort(oldest_first[:MOST_TREE_TRACKS])]


def _last_edit(edits: Sequence[Edit[Any]]) -> Json | None:
    return {"number": edits[-1].number, "description": edits[-1].description} if edits else None
