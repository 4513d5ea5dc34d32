"""Movies of plain shapes that stand still or move steadily, and that divide from one frame to the next.

People draw such movies to try a tracker, and the table of a cell that does not move looks the same. The simulated
cells always jostle and change, so without these the link weights would not know what to make of such calm.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.detections import Detections
from streamtrack.ellipses import round_covariance, union
from streamtrack.painting import paint_ellipses
from streamtrack.simulation.randomness import log_uniform, random_directions
from streamtrack.training.links.known_movie import KnownMovie

FRAMES = 16
SHORTEST_CYCLE_FRAMES = 6
FALSE = 0
"""In place of a track, for an object that is no cell."""


@dataclass(frozen=True)
class _Style:
    """What is the same throughout one sketch. Lengths but the diameter are in diameters."""

    ndim: int
    form: str
    diameter_px: float
    spacing: float
    speed: float
    jitter: float
    size_spread: float
    elongation: float
    dividing_share: float
    shared_division_frame: int | None
    daughter_offset: float
    daughter_area_share: float
    parting_speed: float
    unsteady_share: float
    """Of the cells: those that appear or vanish in mid-field."""
    mistaken_share: float
    """Of the cells that do not divide: those that are seen as two, or as one with a neighbour, for some frames."""

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        def none_or(chance: float, value: float) -> float:
            return value if rng.random() < chance else 0

        form = str(rng.choice(["masks", "ellipses", "points"], p=(0.4, 0.4, 0.2)))
        return cls(
            ndim=3 if form != "masks" and rng.random() < 0.12 else 2,
            form=form,
            diameter_px=log_uniform(rng, 8, 30),
            spacing=log_uniform(rng, 2.8, 7),
            speed=none_or(0.45, log_uniform(rng, 0.01, 0.25)),
            jitter=none_or(0.45, log_uniform(rng, 0.003, 0.07)),
            size_spread=none_or(0.4, rng.uniform(0, 0.2)),
            elongation=none_or(0.25, rng.uniform(0, 0.5)),
            dividing_share=min(log_uniform(rng, 0.1, 1.5), 1),
            shared_division_frame=int(log_uniform(rng, 1, FRAMES)) if rng.random() < 0.35 else None,
            daughter_offset=rng.uniform(0.3, 0.6) if rng.random() < 0.6 else rng.uniform(0.6, 1.1),
            daughter_area_share=0.5 if rng.random() < 0.4 else min(rng.uniform(0.35, 1.2), 1),
            parting_speed=none_or(0.4, log_uniform(rng, 0.01, 0.15)),
            unsteady_share=none_or(0.4, rng.uniform(0, 0.3)),
            mistaken_share=none_or(0.45, log_uniform(rng, 0.1, 1)),
        )


@dataclass(frozen=True, eq=False)
class _Shape:
    """One cell from its first frame to its last, or one false object."""

    track: int
    frames: range
    first_place_px: Floats
    velocity_px: Floats
    diameter_px: float
    parent: int = 0
    merged_frames: range = range(0)
    """In these it is seen as one object with the shape that comes before it in the list."""

    def place_px(self, frame: int) -> Floats:
        return self.first_place_px + (frame - self.frames.start) * self.velocity_px


def random_sketch(seed: int) -> KnownMovie:
    """Draw from one to forty cells on a grid, with their daughters, and now and then a detector's mistake."""
    rng = np.random.default_rng([seed, 13])
    style = _Style.random(rng)
    count = round(log_uniform(rng, 1, 40))
    per_side = int(np.ceil((count + 2) ** (1 / style.ndim)))
    spacing_px = style.spacing * style.diameter_px
    grid_px = spacing_px * (1 + np.argwhere(np.ones((per_side,) * style.ndim)))
    places_px = rng.permutation(grid_px) + style.spacing * rng.choice([0, 1]) * rng.normal(size=grid_px.shape)
    shape = (round(spacing_px * (per_side + 1)),) * style.ndim

    shapes = _lineages(places_px[:count], style, rng)
    if rng.random() < 0.3:
        shapes += [_false_object(place_px, style, rng) for place_px in places_px[count:][: rng.integers(1, 3)]]
    states_shape = style.form == "masks" or rng.random() < 0.6
    frames = []
    members = []
    for frame in range(FRAMES):
        detections, frame_members = _draw(shapes, frame, shape, style, rng)
        frames.append(detections if states_shape else replace(detections, shape=None))
        members.append(frame_members[frame_members[:, 1] != FALSE])
    return KnownMovie(frames, members, {cell.track: cell.parent for cell in shapes if cell.parent})


def _lineages(places_px: Floats, style: _Style, rng: np.random.Generator) -> list[_Shape]:
    """A cell at each of these places, and all its descendants."""
    waiting = list(_founders(places_px, style, rng))
    next_track = len(waiting) + 1
    cells = []
    while waiting:
        cell = waiting.pop()
        division_frame = _division_frame(cell, style, rng)
        if division_frame is not None:
            cells.append(replace(cell, frames=range(cell.frames.start, division_frame)))
            waiting += _daughters(cell, division_frame, next_track, style, rng)
        elif len(cell.frames) < FRAMES or rng.random() > style.mistaken_share:
            cells.append(cell)
        elif rng.random() < 0.5:
            cells += _split_for_a_while(cell, style, rng)
        else:
            cells += [cell, _merging_neighbour(cell, next_track, style, rng)]
        next_track += 2
    return cells


def _founders(places_px: Floats, style: _Style, rng: np.random.Generator) -> Iterator[_Shape]:
    headings = random_directions(rng, len(places_px), style.ndim)
    if rng.random() < 0.4:
        headings[:] = headings[0]
    for number, (place_px, heading) in enumerate(zip(places_px, headings, strict=True)):
        frames = range(FRAMES)
        if number and rng.random() < style.unsteady_share:
            change = int(rng.integers(3, FRAMES - 3))
            frames = frames[change:] if rng.random() < 0.5 else frames[:change]
        diameter_px = style.diameter_px * rng.lognormal(0, style.size_spread)
        yield _Shape(number + 1, frames, place_px, style.speed * style.diameter_px * heading, diameter_px)


def _division_frame(cell: _Shape, style: _Style, rng: np.random.Generator) -> int | None:
    """The first frame of the cell's daughters, if it has any."""
    if rng.random() > style.dividing_share / (5 if cell.parent else 1):
        return None
    if cell.parent:
        frame = cell.frames.start + int(rng.integers(SHORTEST_CYCLE_FRAMES, FRAMES))
    else:
        frame = style.shared_division_frame or int(log_uniform(rng, 1, FRAMES))
    return frame if frame in cell.frames[1:] else None


def _daughters(mother: _Shape, frame: int, first_track: int, style: _Style, rng: np.random.Generator) -> list[_Shape]:
    (axis,) = random_directions(rng, 1, style.ndim)
    offset_px = style.daughter_offset * mother.diameter_px * axis
    parting_px = style.parting_speed * mother.diameter_px * axis
    diameter_px = mother.diameter_px * style.daughter_area_share ** (1 / style.ndim)
    daughters = []
    for track, side in enumerate((-1, 1), first_track):
        place_px = mother.place_px(frame) + side * offset_px
        velocity_px = mother.velocity_px + side * parting_px
        daughters.append(_Shape(track, range(frame, FRAMES), place_px, velocity_px, diameter_px, mother.track))
    return daughters


def _split_for_a_while(cell: _Shape, style: _Style, rng: np.random.Generator) -> list[_Shape]:
    """The cell before and after some frames in which it looks as if it had divided, and its two pieces in those."""
    first = int(rng.integers(2, FRAMES - 6))
    stop = first + int(log_uniform(rng, 1, 5))
    pieces = _daughters(cell, first, cell.track, style, rng)
    return [
        replace(cell, frames=range(first)),
        *(replace(piece, track=cell.track, parent=0, frames=range(first, stop)) for piece in pieces),
        replace(cell, frames=range(stop, FRAMES), first_place_px=cell.place_px(stop)),
    ]


def _merging_neighbour(cell: _Shape, track: int, style: _Style, rng: np.random.Generator) -> _Shape:
    """A cell that goes along beside this one, and is seen as one with it for some frames."""
    (axis,) = random_directions(rng, 1, style.ndim)
    place_px = cell.first_place_px + rng.uniform(0.9, 1.2) * cell.diameter_px * axis
    length = int(rng.integers(1, FRAMES - 4))
    first = int(rng.integers(2, FRAMES - length - 1))
    diameter_px = cell.diameter_px * rng.lognormal(0, style.size_spread)
    return _Shape(track, cell.frames, place_px, cell.velocity_px, diameter_px, 0, range(first, first + length))


def _false_object(place_px: Floats, style: _Style, rng: np.random.Generator) -> _Shape:
    """It is seen in one frame only."""
    frame = int(rng.integers(1, FRAMES - 1))
    diameter_px = style.diameter_px * min(rng.uniform(0.3, 1.3), 1)
    return _Shape(FALSE, range(frame, frame + 1), place_px, np.zeros(style.ndim), diameter_px)


def _draw(
    shapes: list[_Shape], frame: int, shape: tuple[int, ...], style: _Style, rng: np.random.Generator
) -> tuple[Detections, Ints]:
    """One frame's detections, and each of them with each track that it shows."""
    present = [item for item in shapes if frame in item.frames]
    centre_px = np.array([item.place_px(frame) for item in present])
    centre_px += style.jitter * style.diameter_px * rng.normal(size=centre_px.shape)
    covariance_px2 = round_covariance(np.array([item.diameter_px for item in present]), style.ndim)
    covariance_px2[:, -1, -1] *= np.exp(style.elongation)
    covariance_px2[:, -2, -2] /= np.exp(style.elongation)

    is_merged = np.array([frame in item.merged_frames for item in present])
    object_of = (~is_merged).cumsum() - 1
    if style.form == "masks":
        label_of = np.append(0, object_of + 1)
        detections = Detections.from_labels(label_of[paint_ellipses(centre_px, covariance_px2, shape)])
        seen_objects = detections.label - 1
    else:
        second = np.flatnonzero(is_merged)
        first = second - 1
        centre_px[first], covariance_px2[first] = union(
            centre_px[first], covariance_px2[first], centre_px[second], covariance_px2[second], np.full(len(first), 0.5)
        )
        is_seen = ~is_merged & ((centre_px >= 0) & (centre_px < shape)).all(axis=1)
        seen_objects = object_of[is_seen]
        detections = Detections.from_ellipses(centre_px[is_seen], covariance_px2[is_seen], shape=shape)
        if style.form == "points":
            detections = Detections.from_points(detections.centre_px, style.diameter_px, shape)
    tracks = np.array([item.track for item in present])
    members = np.column_stack([seen_objects.searchsorted(object_of), tracks])
    return detections, members[np.isin(object_of, seen_objects)]
