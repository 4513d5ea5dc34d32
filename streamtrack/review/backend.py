"""What the server asks of whatever it shows, and the values that pass to the page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol

import numpy as np
import pydantic

from streamtrack.columns import Array, Floats, Ints
from streamtrack.errors import StreamtrackError
from streamtrack.runs.corrections.journal import Edition
from streamtrack.runs.families import ancestry

ESTIMATED, PROVISIONAL, KEY, UNPLACED, BOX, CLICK = (1 << k for k in range(6))
"""The flags of a cell. static/cells.js has the same."""
TREE_TRACKS, MOST_TREE_TRACKS = 40, 2000
Whole = Annotated[int, pydantic.Field(ge=0, lt=2**31 - 1)]


class Asked(pydantic.BaseModel):
    """Base of all that a page may send."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Desk(Protocol):
    """One position. It is used from several threads."""

    def state(self) -> dict[str, Any]:
        """Its shape, frames, channels and the state of its edits. The page asks for it again and again."""

    def plane(self, channel: str, frame: int) -> Array | None: ...

    def cells(self, start: int, stop: int) -> Floats:
        """Rows of frame, id, parent, y, x, width, height, angle, flags and confidence, in the order of the frames."""

    def tracks(self) -> Ints:
        """Rows of id, parent, first frame and last frame, in the order of the ids."""

    def edit(self, request: bytes, seen: int) -> int:
        """Returns the track to select, or 0."""

    def undo(self, number: int) -> None: ...

    def redo(self, number: int) -> None: ...


@dataclass(frozen=True)
class Subject:
    page: Literal["review", "annotate"]
    title: str
    positions: Callable[[], Sequence[str]]
    desk: Callable[[str], Desk]
    overview: Callable[[], list[dict[str, Any]]] = list
    """For each position, its grade and how far it has been reviewed."""


def edit_state(edition: Edition[Any], kept: int = 0) -> dict[str, Any]:
    """The first `kept` edits cannot be undone."""
    stacks = {"undo": edition.standing[kept:], "redo": edition.undone}
    last = {name: {"number": own[-1].number, "said": own[-1].said} if own else None for name, own in stacks.items()}
    return {"revision": edition.revision, **last}


def life_of(tracks: Ints, track: int) -> list[int]:
    """A track's first and last frame."""
    if track not in tracks[:, 0]:
        raise StreamtrackError(f"There is no track {track} in this position. It may have been joined to another.")
    return [int(frame) for frame in tracks[tracks[:, 0].searchsorted(track), 2:]]


def family_tree(tracks: Ints, selected: int) -> Ints:
    """The selected track's lineage, or else the largest few. Of one that is too large, the first generations."""
    root, generation = ancestry(tracks[:, 0], tracks[:, 1])
    if not len(chosen := root[tracks[:, 0] == selected]):
        size = np.bincount(root, minlength=len(tracks))
        order = np.lexsort((tracks[:, 2] - tracks[:, 3], -size))[: np.count_nonzero(size)]
        chosen = order[: max(1, np.count_nonzero(size[order].cumsum() <= TREE_TRACKS))]
    members = np.flatnonzero(np.isin(root, chosen))
    return tracks[np.sort(members[np.argsort(generation[members], kind="stable")[:MOST_TREE_TRACKS]])]
