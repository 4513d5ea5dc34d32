"""Corrections that take several links apart and put them together anew, as one edit."""

from typing import NamedTuple

from streamtrack.errors import StreamtrackError
from streamtrack.runs.corrections.draft import Draft


class LooseEnds(NamedTuple):
    """The two sides of a link that has been taken apart. Each is a track's id, or 0 if there is none."""

    earlier: int
    later: int
    was_birth: bool


def swap(draft: Draft, first_id: int, second_id: int, frame: int) -> None:
    """From `frame` on, each of two cells gets the other's past: its earlier rows, its mother, or nothing."""
    if first_id == second_id:
        raise StreamtrackError(f"Track {first_id} cannot be swapped with itself. Choose another.")
    first = take_apart(draft, first_id, frame)
    second = take_apart(draft, second_id, frame)
    if first.earlier == second.earlier or first.later == second.later:
        raise StreamtrackError(f"Swapping {first_id} and {second_id} at frame {frame} would change nothing.")
    _put_together(draft, first._replace(later=second.later))
    _put_together(draft, second._replace(later=first.later))


def divide(draft: Draft, mother: int, daughters: list[int], frame: int) -> None:
    """The cells that these tracks have from `frame` on are born from `mother`, whatever they came from before."""
    loose = [take_apart(draft, daughter, frame) for daughter in daughters]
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


def take_apart(draft: Draft, track_id: int, frame: int) -> LooseEnds:
    """Separate what a track has from `frame` on from whatever it came from: its earlier rows, or its mother."""
    draft.require_committed(frame)
    if not draft.is_seen_before(track_id, frame):
        mother = draft.track(track_id).parent
        if mother:
            draft.remove_parent(track_id)
        return LooseEnds(mother, track_id, was_birth=bool(mother))
    if draft.is_seen_from(track_id, frame):
        return LooseEnds(track_id, draft.cut(track_id, frame), was_birth=False)
    if draft.daughters(track_id):
        raise StreamtrackError(f"Track {track_id} has divided by frame {frame}. Choose one of its daughters.")
    return LooseEnds(track_id, 0, was_birth=False)


def _put_together(draft: Draft, ends: LooseEnds) -> None:
    if ends.was_birth and ends.later:
        draft.set_parent(ends.later, ends.earlier)
    elif ends.was_birth:
        undo_lone_birth(draft, ends.earlier)
    elif ends.earlier and ends.later:
        draft.join(ends.earlier, ends.later)
