"""Tracks as the annotation tool edits them: a shape at each key frame, and straight lines between those.

This follows Anjum and Gurari's tool. Each edit returns only the tracks that it changes, with None for a deleted one.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from streamtrack.columns import Floats
from streamtrack.errors import StreamtrackError

Kind = Literal["box", "ellipse", "click"]
JOURNAL = "annotations.sqlite"
"""The file of an annotation folder that holds its edits."""
SAME_SHAPE_PX = 2
"""Two shapes that differ by less than this were drawn by a double click."""


class Key(NamedTuple):
    """The shape of a cell at one key frame."""

    frame: int
    y_px: float
    x_px: float
    width_px: float
    height_px: float
    angle_rad: float
    """The direction of the width, from +x towards +y. It is 0 for a box."""


@dataclass(frozen=True)
class Drawn:
    """A track that was drawn in the annotation tool. It lives from its first key frame to its last."""

    kind: Kind
    keys: tuple[Key, ...]
    parent: int = 0
    ended: bool = False
    """Whether it is known not to go on, as opposed to not having been followed further."""
    entered: bool = False
    """Whether it is known not to have been there earlier, as opposed to not having been followed back."""

    @property
    def first(self) -> int:
        """The track's first frame."""
        return self.keys[0].frame

    @property
    def last(self) -> int:
        """The track's last frame."""
        return self.keys[-1].frame

    @cached_property
    def shapes(self) -> Floats:
        """One row for each frame of the track, with the fields of a `Key`. An ellipse turns the shorter way."""
        columns = np.array(self.keys, float).T
        columns[-1] = np.unwrap(columns[-1], period=np.pi)
        key_frames = columns[0]
        frames = np.arange(self.first, self.last + 1)
        return np.column_stack([np.interp(frames, key_frames, column) for column in columns])

    def at(self, frame: int) -> Key:
        """Return the shape in a frame. Before or after the track's life, it is the first or the last shape."""
        row = np.clip(frame, self.first, self.last) - self.first
        return Key(frame, *self.shapes[row, 1:].tolist())

    def until(self, frame: int) -> tuple[Key, ...]:
        """Return the keys that make `frame` the track's last."""
        earlier_keys = [key for key in self.keys if key.frame < frame]
        return (*earlier_keys, self.at(frame))

    def keys_after(self, frame: int) -> tuple[Key, ...]:
        """Return the keys of the frames after this one."""
        return tuple(key for key in self.keys if key.frame > frame)


Tracks = Mapping[int, Drawn | None]
"""Tracks by their id. None stands for one that was deleted."""


def draw(tracks: Tracks, track_id: int, kind: Kind, key: Key) -> Tracks:
    """Begin a new track."""
    for existing_id, track in tracks.items():
        if track and track.first == key.frame and math.dist(track.keys[0], key) < SAME_SHAPE_PX:
            raise StreamtrackError(f"Track {existing_id} is there already.")
    return {track_id: Drawn(kind, (key,))}


def place(tracks: Tracks, track_id: int, key: Key) -> Tracks:
    """Add a key frame to a track, or replace the one that it has in that frame."""
    track = existing(tracks, track_id)
    if key.frame < track.first and track.parent:
        raise StreamtrackError(
            f"Track {track_id} is born in frame {track.first}. Before that, adjust track {track.parent}."
        )
    if key.frame > track.last and _children(tracks, track_id):
        raise StreamtrackError(f"Track {track_id} splits after frame {track.last}. After that, adjust its children.")
    kept_keys = [kept for kept in track.keys if kept.frame != key.frame]
    is_still_ended = track.ended and key.frame <= track.last
    return {track_id: replace(track, keys=tuple(sorted([key, *kept_keys])), ended=is_still_ended)}


def place_rest(tracks: Tracks, frame: int) -> Tracks:
    """Extend every track that has not been followed as far as `frame`, leaving it where it last was."""
    changes = {}
    for track_id, track in tracks.items():
        if track and not track.ended and track.last < frame:
            changes[track_id] = replace(track, keys=track.until(frame))
    if not changes:
        raise StreamtrackError(f"Every cell is placed in frame {frame} already.")
    return changes


def remove_key(tracks: Tracks, track_id: int, frame: int) -> Tracks:
    """Remove a key frame. A track that loses its only one is deleted."""
    track = existing(tracks, track_id)
    keys = tuple(key for key in track.keys if key.frame != frame)
    if len(keys) == len(track.keys):
        raise StreamtrackError(f"Frame {frame} is no key frame of track {track_id}.")
    is_birth = frame == track.first and track.parent
    is_division = frame == track.last and _children(tracks, track_id)
    if is_birth or is_division:
        raise StreamtrackError(
            f"That key frame of track {track_id} is where a split is. Undo the split, or delete the children."
        )
    return {track_id: replace(track, keys=keys) if keys else None}


def end(tracks: Tracks, track_id: int, frame: int) -> Tracks:
    """Make `frame` the last of a track, and record that the cell is gone after it."""
    track = existing(tracks, track_id)
    if frame < track.first or _children(tracks, track_id):
        raise StreamtrackError(f"Track {track_id} begins later, or has children, so it cannot end in frame {frame}.")
    return {track_id: replace(track, keys=track.until(frame), ended=True)}


def split(tracks: Tracks, track_id: int, frame: int, unused_id: int) -> Tracks:
    """Mark a division: the mother ends before `frame`, and there each daughter gets half of her shape.

    If the mother was drawn beyond that frame, the daughter that lies nearer takes over those key frames and children.
    The daughters get the ids `unused_id` and `unused_id + 1`.
    """
    mother = existing(tracks, track_id)
    later_children = _children(tracks, track_id)
    if frame <= mother.first:
        raise StreamtrackError(f"Track {track_id} begins in frame {mother.first}. Split it in a later one.")
    if later_children and frame > mother.last:
        raise StreamtrackError(f"Track {track_id} has split already, after frame {mother.last}.")

    later_keys = mother.keys_after(frame)
    halves = _halves(mother.at(frame), mother.kind)
    if later_keys:
        next_centre = (later_keys[0].y_px, later_keys[0].x_px)
        halves.sort(key=lambda half: math.dist((half.y_px, half.x_px), next_centre))
    nearer_half, further_half = halves
    inherits_end = mother.ended and frame <= mother.last
    changes = {
        track_id: replace(mother, keys=mother.until(frame - 1), ended=True),
        unused_id: Drawn(mother.kind, (nearer_half, *later_keys), parent=track_id, ended=inherits_end),
        unused_id + 1: Drawn(mother.kind, (further_half,), parent=track_id),
    }
    for child_id, child in later_children.items():
        changes[child_id] = replace(child, parent=unused_id)
    return changes


def delete(tracks: Tracks, track_id: int) -> Tracks:
    """Delete a track. Its children lose their parent, and a mother that is left childless can be followed again."""
    mother_id = existing(tracks, track_id).parent
    changes: dict[int, Drawn | None] = {track_id: None}
    if mother_id and len(_children(tracks, mother_id)) == 1:
        changes[mother_id] = replace(existing(tracks, mother_id), ended=False)
    for child_id, child in _children(tracks, track_id).items():
        changes[child_id] = replace(child, parent=0)
    return changes


def move_division(tracks: Tracks, track_id: int, frame: int) -> Tracks:
    """Make `frame` the daughters' first. Of this track's birth and its own division, the nearer in time is moved."""
    track = existing(tracks, track_id)
    birth_frame_by_mother = {}
    if track.parent:
        birth_frame_by_mother[track.parent] = track.first
    if _children(tracks, track_id):
        birth_frame_by_mother[track_id] = track.last + 1
    if not birth_frame_by_mother:
        raise StreamtrackError(f"Track {track_id} has no parent and no children. Mark a division with S.")

    mother_id = min(birth_frame_by_mother, key=lambda candidate: abs(birth_frame_by_mother[candidate] - frame))
    mother = existing(tracks, mother_id)
    if frame == birth_frame_by_mother[mother_id]:
        raise StreamtrackError(f"The children of {mother_id} begin in frame {frame} already. Go to another frame.")
    if frame <= mother.first:
        raise StreamtrackError(f"Track {mother_id} begins in frame {mother.first}. It must divide in a later one.")

    changes = {mother_id: replace(mother, keys=mother.until(frame - 1))}
    for child_id, child in _children(tracks, mother_id).items():
        if child.ended and frame > child.last:
            raise StreamtrackError(f"Track {child_id} ends in frame {child.last}. It cannot be born after that.")
        changes[child_id] = replace(child, keys=(child.at(frame), *child.keys_after(frame)))
    return changes


def existing(tracks: Tracks, track_id: int) -> Drawn:
    """Return the track with this id, or raise an error if there is none."""
    track = tracks.get(track_id)
    if track is None:
        raise StreamtrackError(f"There is no track {track_id}. It may have been deleted elsewhere.")
    return track


def _children(tracks: Tracks, parent_id: int) -> dict[int, Drawn]:
    return {track_id: track for track_id, track in tracks.items() if track and track.parent == parent_id}


def _halves(key: Key, kind: Kind) -> list[Key]:
    """Cut a shape into two, side by side along its longer axis. A click keeps its size."""
    if key.width_px >= key.height_px:
        length_px = key.width_px
        direction_rad = key.angle_rad
        half = key._replace(width_px=length_px / 2)
    else:
        length_px = key.height_px
        direction_rad = key.angle_rad + math.pi / 2
        half = key._replace(height_px=length_px / 2)
    if kind == "click":
        half = key
    return [
        half._replace(y_px=key.y_px + step * math.sin(direction_rad), x_px=key.x_px + step * math.cos(direction_rad))
        for step in (-length_px / 4, length_px / 4)
    ]
