"""Annotated tracks: a shape at each key frame, and a straight line between them, as in Anjum and Gurari's tool.

Each edit returns the tracks that it changes, with None for one that is gone.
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


class Key(NamedTuple):
    frame: int
    y_px: float
    x_px: float
    width_px: float
    height_px: float
    angle_rad: float
    """Of the width, from +x towards +y. A box's is 0."""


@dataclass(frozen=True)
class Drawn:
    """It lives from its first key to its last."""

    kind: Kind
    keys: tuple[Key, ...]
    parent: int = 0
    ended: bool = False
    """It is known not to go on, as opposed to not having been followed further."""
    entered: bool = False
    """It is known not to have been there earlier, as opposed to not having been followed back."""

    @property
    def first(self) -> int:
        """Its first frame."""
        return self.keys[0].frame

    @property
    def last(self) -> int:
        """Its last frame."""
        return self.keys[-1].frame

    @cached_property
    def shapes(self) -> Floats:
        """A key's values for each of its frames. An ellipse turns the shorter way."""
        frames, *values, angles = np.array(self.keys, float).T
        every = np.arange(frames[0], frames[-1] + 1)
        return np.column_stack(
            [np.interp(every, frames, own) for own in (frames, *values, np.unwrap(angles, period=np.pi))]
        )

    def at(self, frame: int) -> Key:
        """Outside its life, the nearest shape."""
        return Key(frame, *self.shapes[np.clip(frame - self.keys[0].frame, 0, len(self.shapes) - 1), 1:].tolist())

    def until(self, frame: int) -> tuple[Key, ...]:
        return (*(key for key in self.keys if key.frame < frame), self.at(frame))


Tracks = Mapping[int, Drawn | None]


def draw(tracks: Tracks, name: int, kind: Kind, key: Key) -> Tracks:
    for other, track in tracks.items():  # a double click must not make two cells
        if track and track.keys[0].frame == key.frame and math.dist(track.keys[0], key) < 2:
            raise StreamtrackError(f"Track {other} is there already.")
    return {name: Drawn(kind, (key,))}


def place(tracks: Tracks, name: int, key: Key) -> Tracks:
    track = existing(tracks, name)
    first, last = track.keys[0].frame, track.keys[-1].frame
    if key.frame < first and track.parent:
        raise StreamtrackError(f"Track {name} is born in frame {first}. Before that, adjust track {track.parent}.")
    if key.frame > last and _daughters(tracks, name):
        raise StreamtrackError(f"Track {name} splits after frame {last}. After that, adjust its children.")
    keys = sorted([key, *(own for own in track.keys if own.frame != key.frame)])
    return {name: replace(track, keys=tuple(keys), ended=track.ended and key.frame <= last)}


def place_rest(tracks: Tracks, frame: int) -> Tracks:
    """Every track that has not been followed so far stays where it was."""
    rest = {k: own for k, own in tracks.items() if own and not own.ended and own.keys[-1].frame < frame}
    if not rest:
        raise StreamtrackError(f"Every cell is placed in frame {frame} already.")
    return {name: replace(track, keys=track.until(frame)) for name, track in rest.items()}


def remove_key(tracks: Tracks, name: int, frame: int) -> Tracks:
    track = existing(tracks, name)
    keys = tuple(key for key in track.keys if key.frame != frame)
    if len(keys) == len(track.keys):
        raise StreamtrackError(f"Frame {frame} is no key frame of track {name}.")
    if (frame == track.keys[0].frame and track.parent) or (frame == track.keys[-1].frame and _daughters(tracks, name)):
        raise StreamtrackError(
            f"That key frame of track {name} is where a split is. Undo the split, or delete the children."
        )
    return {name: replace(track, keys=keys) if keys else None}


def end(tracks: Tracks, name: int, frame: int) -> Tracks:
    """`frame` becomes its last."""
    track = existing(tracks, name)
    if frame < track.keys[0].frame or _daughters(tracks, name):
        raise StreamtrackError(f"Track {name} begins later, or has children, so it cannot end in frame {frame}.")
    return {name: replace(track, keys=track.until(frame), ended=True)}


def split(tracks: Tracks, name: int, frame: int, unused_id: int) -> Tracks:
    """The parent ends before `frame`, and there each child gets half of her shape.

    If she was drawn beyond it, that goes to the child who lies nearer to it.
    """
    track, later_children = existing(tracks, name), _daughters(tracks, name)
    later = tuple(key for key in track.keys if key.frame > frame)
    if frame <= track.keys[0].frame:
        raise StreamtrackError(f"Track {name} begins in frame {track.keys[0].frame}. Split it in a later one.")
    if later_children and frame > track.keys[-1].frame:
        raise StreamtrackError(f"Track {name} has split already, after frame {track.keys[-1].frame}.")
    near, far = sorted(
        _halves(track.at(frame), track.kind), key=lambda key: math.dist(key[1:3], later[0][1:3]) if later else 0
    )
    return {
        name: replace(track, keys=track.until(frame - 1), ended=True),
        unused_id: Drawn(track.kind, (near, *later), name, track.ended and frame <= track.keys[-1].frame),
        unused_id + 1: Drawn(track.kind, (far,), name),
    } | {k: replace(own, parent=unused_id) for k, own in later_children.items()}


def delete(tracks: Tracks, name: int) -> Tracks:
    mother, changes = existing(tracks, name).parent, dict[int, Drawn | None]({name: None})
    if mother and len(_daughters(tracks, mother)) == 1:
        changes[mother] = replace(existing(tracks, mother), ended=False)
    return changes | {k: replace(own, parent=0) for k, own in _daughters(tracks, name).items()}


def move_division(tracks: Tracks, name: int, frame: int) -> Tracks:
    """Make `frame` the children's first, in the nearer of this track's birth and its own division."""
    track = existing(tracks, name)
    births = {track.parent: track.first} if track.parent else {}
    if _daughters(tracks, name):
        births[name] = track.last + 1
    if not births:
        raise StreamtrackError(f"Track {name} has no parent and no children. Mark a division with S.")
    mother_name = min(births, key=lambda candidate: abs(births[candidate] - frame))
    mother = existing(tracks, mother_name)
    if frame == births[mother_name]:
        raise StreamtrackError(f"The children of {mother_name} begin in frame {frame} already. Go to another frame.")
    if frame <= mother.first:
        raise StreamtrackError(f"Track {mother_name} begins in frame {mother.first}. It must divide in a later one.")
    changes = {mother_name: replace(mother, keys=mother.until(frame - 1))}
    for child_name, child in _daughters(tracks, mother_name).items():
        if child.ended and frame > child.last:
            raise StreamtrackError(f"Track {child_name} ends in frame {child.last}. It cannot be born after that.")
        later_keys = (key for key in child.keys if key.frame > frame)
        changes[child_name] = replace(child, keys=(child.at(frame), *later_keys))
    return changes


def _halves(key: Key, kind: Kind) -> list[Key]:
    """Side by side along the longer axis."""
    wide = key.width_px >= key.height_px
    along, length = key.angle_rad + (0 if wide else math.pi / 2), max(key.width_px, key.height_px)
    if kind != "click":
        key = key._replace(width_px=length / 2) if wide else key._replace(height_px=length / 2)
    return [
        key._replace(y_px=key.y_px + step * math.sin(along), x_px=key.x_px + step * math.cos(along))
        for step in (-length / 4, length / 4)
    ]


def existing(tracks: Tracks, name: int) -> Drawn:
    if not (track := tracks.get(name)):
        raise StreamtrackError(f"There is no track {name}. It may have been deleted elsewhere.")
    return track


def _daughters(tracks: Tracks, name: int) -> dict[int, Drawn]:
    return {k: track for k, track in tracks.items() if track and track.parent == name}
