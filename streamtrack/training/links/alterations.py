"""Alters a simulated movie's detections in the ways that real ones differ from it."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from streamtrack.detections import Detections
from streamtrack.ellipses import determinant
from streamtrack.masks import Masks
from streamtrack.simulation.bodies import paint_bodies
from streamtrack.simulation.randomness import log_uniform
from streamtrack.training.links.known_movie import KnownMovie

LONGEST_GAP_FRAMES = 12


def with_discs(points: Detections) -> Detections:
    """Give points masks of one size, as some programs draw a marker at each cell's centre."""
    assert points.shape is not None
    masks, labels = Masks.encode(paint_bodies(points.centre_px, points.covariance_px2, points.shape))
    return replace(points, masks=replace(masks, owner=labels[masks.owner] - 1))


def with_margin(detections: Detections, margin_px: int) -> Detections:
    """Put the detections into a larger frame, as if the cells near the edge had been left out."""
    assert detections.shape is not None
    shape = tuple(side + 2 * margin_px for side in detections.shape)
    masks = detections.masks
    if masks is not None:
        places = np.add(np.unravel_index(masks.start, detections.shape), margin_px)
        masks = replace(masks, start=np.ravel_multi_index(tuple(places), shape))
    return replace(detections, centre_px=detections.centre_px + margin_px, shape=shape, masks=masks)


def with_absences(movie: KnownMovie, rng: np.random.Generator) -> KnownMovie:
    """Let some cells come into focus or sink out of it in mid-field, for good, and now and then blank a whole frame."""
    frame_count = len(movie.frames)
    share = log_uniform(rng, 0.01, 0.25) if rng.random() < 0.3 else 0
    hidden = []
    for track in _spans(movie):
        if rng.random() < share / 2:
            hidden.append((track, range(rng.integers(frame_count))))
        if rng.random() < share / 2:
            hidden.append((track, range(rng.integers(frame_count), frame_count)))
    movie = _without(movie, hidden)
    if rng.random() < 0.12 and frame_count > 1:
        blank = rng.integers(1, frame_count, 2)
        movie = movie.only([np.full(len(cells), frame not in blank) for frame, cells in enumerate(movie.frames)])
    return movie


def with_gaps(movie: KnownMovie, rng: np.random.Generator) -> KnownMovie:
    """Hide cells for stretches of frames, of which a few are long, and most often around their divisions.

    A daughter may never be seen at all, as when she lies out of focus.
    """
    usual_rate = log_uniform(rng, 0.001, 0.03)
    mitotic_chance = max(0, rng.uniform(-0.1, 0.4))
    unseen_daughter_chance = max(0, rng.uniform(-0.02, 0.06))
    length_scale = log_uniform(rng, 0.3, 2.5)

    def length() -> int:
        return int(min(1 + length_scale * rng.pareto(1.3), LONGEST_GAP_FRAMES))

    mothers = set(movie.parents.values())
    hidden = []
    for track, span in _spans(movie).items():
        for first in rng.integers(span.start, span.stop, rng.poisson(usual_rate * len(span))).tolist():
            hidden.append((track, range(first, first + length())))
        if track in mothers and rng.random() < mitotic_chance / 2:
            hidden.append((track, range(span.stop - length(), span.stop)))
        is_daughter = bool(movie.parents.get(track))
        if is_daughter and rng.random() < mitotic_chance:
            hidden.append((track, range(span.start, span.start + length())))
        if is_daughter and rng.random() < unseen_daughter_chance:
            hidden.append((track, span))
    return _without(movie, hidden)


def in_depth(movie: KnownMovie, diameter_px: float, rng: np.random.Generator) -> KnownMovie:
    """Show a flat culture as a z stack would, without masks: the cells get a thickness, and depths that waver."""
    thickness = rng.uniform(0.4, 1) if rng.random() < 0.5 else 1
    waver_px = log_uniform(rng, 0.002, 0.15) * diameter_px
    frames = []
    for flat in movie.frames:
        covariance = np.zeros((len(flat), 3, 3))
        covariance[:, 1:, 1:] = 0.8 * flat.covariance_px2
        covariance[:, 0, 0] = thickness**2 * np.sqrt(determinant(covariance[:, 1:, 1:]))
        centre_px = np.column_stack([rng.normal(diameter_px, waver_px, len(flat)), flat.centre_px])
        shape = flat.shape and (round(2 * diameter_px), *flat.shape)
        deep = Detections.from_ellipses(centre_px, covariance, flat.score, shape)
        frames.append(replace(deep, intensity_sum=flat.intensity_sum, background_sum=flat.background_sum))
    return replace(movie, frames=frames)


def with_flicker(movie: KnownMovie, rng: np.random.Generator) -> KnownMovie:
    """Let all the cells of a frame seem larger or brighter together, as the focus and the lamp waver."""
    spread = log_uniform(rng, 0.005, 0.08)
    frames = []
    for detections in movie.frames:
        has_sizes = len(detections) and np.ptp(detections.area_px)
        if has_sizes:
            area_factor, mass_factor = np.exp(spread * rng.standard_t(3, 2).clip(-5, 5))
            ndim = detections.centre_px.shape[1]
            detections = replace(
                detections,
                area_px=detections.area_px * area_factor,
                covariance_px2=detections.covariance_px2 * area_factor ** (2 / ndim),
                intensity_sum=detections.intensity_sum * mass_factor,
            )
        frames.append(detections)
    return replace(movie, frames=frames)


def _spans(movie: KnownMovie) -> dict[int, range]:
    """The frames of each true track, from its first detection to its last."""
    first_frame: dict[int, int] = {}
    last_frame = {}
    for frame, members in enumerate(movie.members):
        for track in members[:, 1].tolist():
            first_frame.setdefault(track, frame)
            last_frame[track] = frame
    return {track: range(first, last_frame[track] + 1) for track, first in first_frame.items()}


def _without(movie: KnownMovie, hidden: list[tuple[int, range]]) -> KnownMovie:
    """The movie without the detections of these true tracks in these frames."""
    hidden_in = defaultdict(list)
    for track, frames in hidden:
        for frame in frames:
            hidden_in[frame].append(track)
    all_shown = []
    for frame, (detections, members) in enumerate(zip(movie.frames, movie.members, strict=True)):
        is_shown = np.ones(len(detections), bool)
        is_shown[members[np.isin(members[:, 1], hidden_in[frame]), 0]] = False
        all_shown.append(is_shown)
    return movie.only(all_shown)
