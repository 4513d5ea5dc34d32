"""Corrections that take several links apart and put them together anew, as one edit."""

from typing import NamedTuple

from streamtrack.errors import StreamtrackError
from streamtrack.runs.corrections.draft import Draft


class LooseEnds(NamedTuple):
    """The two sides of a link that has been taken apart. Each is a track's id, or 0 if there is none."""

    earlier: int
    later: int
    was_birth: bool


def swap(draft: Draft, track: int, other: int, frame: int) -> None:
    """From `frame` on, each of two cells gets the other's past: its earlier rows, its mother, or nothing."""
    if track == other:
        raise StreamtrackError(f"Track {track} cannot be swapped with itself. Choose another.")
    first = _take_apart(draft, track, frame)
    second = _take_apart(draft, other, frame)
    if first.earlier == second.earlier or first.later == second.later:
        raise StreamtrackError(f"Swapping {track} and {other} at frame {frame} would change nothing.")
    _put_together(draft, first._replace(later=second.later))
    _put_together(draft, second._replace(later=first.later))


def divide(draft: Draft, mother: int, daughters: list[int], frame: int) -> None:
    """The cells that these tracks have from `frame` on are born from `mother`, whatever they came from before."""
    loose = [_take_apart(draft, daughter, frame) for daughter in daughters]
    for daughter, ends in zip(daughters, loose, strict=True):
        if not ends.later:
            raise StreamtrackError(f"Track {daughter} is not seen from frame {frame} on, so it cannot be born there.")
        draft.set_parent(ends.later, mother)
    for former_mother in {ends.earlier for ends in loose if ends.was_birth} - {mother}:
        undo_lone_birth(draft, former_mother)


def undo_lone_birth(draft: Draft, mother: int) -> None:
    """A mother who is left with one daughter did not divide: she goes on as that daughter."""
    daughters = draft.daughters(mother)
    if len(daughters) == 1:
        draft.join(mother, daughters[0])


def _take_apart(draft: Draft, name: int, frame: int) -> LooseEnds:
    draft.require_committed(frame)
    if not draft.is_seen_before(name, frame):
        mother = draft.track(name).parent
        if mother:
            draft.remove_parent(name)
        return LooseEnds(mother, name, was_birth=bool(mother))
    if draft.is_seen_from(name, frame):
        return LooseEnds(name, draft.cut(name, frame), was_birth=False)
    if draft.daughters(name):
        raise StreamtrackError(f"Track {name} has divided by frame {frame}. Choose one of its daughters.")
    return LooseEnds(name, 0, was_birth=False)


def _put_together(draft: Draft, ends: LooseEnds) -> None:
    if ends.was_birth and ends.later:
        draft.set_parent(ends.later, ends.earlier)
    elif ends.was_birth:
        undo_lone_birth(draft, ends.earlier)
    elif ends.earlier and ends.later:
        draft.join(ends.earlier, ends.later)
