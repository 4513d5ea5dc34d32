"""The simulated movies that the shipped link weights are fitted on: every kind of cell, frame rate and detector."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamtrack.detection.detector import Detector
from streamtrack.detection.model import Model
from streamtrack.detections import Detections
from streamtrack.ellipses import determinant
from streamtrack.masks import Masks
from streamtrack.settings import Settings
from streamtrack.simulation import kinds
from streamtrack.simulation.bodies import paint_bodies
from streamtrack.simulation.chance import log_uniform
from streamtrack.simulation.embryo import Embryo
from streamtrack.simulation.movie import Observation, Population, Truth, observations, pictures
from streamtrack.simulation.rods import Rods
from streamtrack.simulation.scene import Flaws, Scene
from streamtrack.simulation.yeast import Yeast
from streamtrack.training.examples import random_optics
from streamtrack.training.links.known_lineage import Lesson, overlaps, with_blind_border

FRAMES = 30
MOST_FRAMES = 70
"""Of a population that grows from a few cells."""
LONG_SHARE = 0.35
"""Of the lessons of cultured cells: those that go on for several cycles, with few cells."""
IN_DEPTH_SHARE = 0.12
"""And those that are seen in a volume."""
MOST_DETECTIONS = 4500
"""In a whole lesson."""
ROTA = (
    *("nuclei", "whole cells", "sheet", "rods", "embryo", "mother machine", "yeast", "crawling cells", "drawn"),
    *("nuclei", "whole cells", "sheet", "rods", "embryo", "mother machine", "yeast", "channel flow", "drawn"),
    *("nuclei", "whole cells", "sheet", "embryo", "whole cells"),
)
"""The kinds of the lessons with consecutive seeds. "drawn" stands for a few plain discs that move steadily."""


def lesson_of(population: Population, flaws: Flaws, frames: int, masks: bool = False) -> Lesson:
    """The first frames of one simulated movie."""
    return _as_lesson(population, list(itertools.islice(observations(population, flaws, masks), frames)))


def observed_lesson(seed: int, kind: str | None = None) -> Lesson:
    """From the make-believe detector: masks or ellipses with or without brightness, markers, or bare points."""
    rng = np.random.default_rng([seed, 10])
    kind = kind or ROTA[seed % len(ROTA)]
    population = _drawn_scene(rng) if kind == "drawn" else kinds.KINDS[kind](rng)
    length = MOST_FRAMES if isinstance(population, Embryo | Rods) else FRAMES
    if isinstance(population, Scene) and kind in ("nuclei", "whole cells") and rng.random() < LONG_SHARE:
        population = _few_cells_for_long(population, rng)
        length = 160
    if isinstance(population, Yeast):
        population = replace(population, buds_have_mothers=rng.random() < 0.65)
    form = _form(population, rng)
    flaws = _flaws(rng, population, form, drawn=kind == "drawn")
    seen, times_s = _recorded(observations(population, flaws, masks=form == "masks"), population, length, rng)

    frames = [one.detections for one in seen]
    if form in ("points", "markers"):
        diameter_px = population.diameter_px * (log_uniform(rng, 0.6, 2.6) if form == "points" else rng.uniform(0.5, 1))
        frames = [Detections.from_points(found.centre_px, diameter_px, found.shape) for found in frames]
    if form == "markers":
        frames = [_with_discs(found) for found in frames]
    if form in ("points", "ellipses") and rng.random() < (0.8 if isinstance(population, Embryo) else 0.35):
        frames = [replace(found, shape=None) for found in frames]
    elif rng.random() < 0.25:
        margin_px = round(rng.uniform(0.3, 2) * population.diameter_px)
        frames = [_with_margin(found, margin_px) for found in frames]
    lesson = _with_absences(replace(_as_lesson(population, seen), frames=frames, times_s=times_s), rng)
    if isinstance(population, Scene) and rng.random() < IN_DEPTH_SHARE:
        lesson = _in_depth(lesson, population.diameter_px, rng)
    return _with_flicker(lesson, rng) if rng.random() < 0.5 else lesson


def pictured_lesson(seed: int, model: Model) -> Lesson:
    """From the real detector, with its real mistakes, on simulated pictures of nuclei."""
    rng = np.random.default_rng([seed, 11])
    scene = kinds.nuclei(rng, cells=round(rng.uniform(20, 50)))
    scene = replace(scene, condensation=rng.uniform(0.6, 1.15), size_spread=min(scene.size_spread, 0.35))
    shots = list(itertools.islice(pictures(scene, random_optics(rng, log_uniform(rng, 25, 2000))), FRAMES))
    detector = Detector(model, Settings(diameter_px=scene.diameter_px))
    frames = [detector.detect(shot.image) for shot in shots]
    members = [overlaps(found, shot.labels) for found, shot in zip(frames, shots, strict=True)]
    # The truth leaves out a cell of which only a sliver is in view.
    members = [
        with_blind_border(pairs, found, scene.diameter_px / 3) for pairs, found in zip(members, frames, strict=True)
    ]
    return Lesson(frames, members, _parents([shot.truth for shot in shots]))


def _as_lesson(population: Population, seen: list[Observation]) -> Lesson:
    budding = isinstance(population, Yeast) and population.buds_have_mothers
    return Lesson(
        frames=[one.detections for one in seen],
        members=[one.members for one in seen],
        parents=_parents([one.truth for one in seen]),
        fragments={piece: dead for one in seen for piece, dead in one.fragments.items()},
        settings=Settings(division="budding" if budding else "fission"),
    )


def _drawn_scene(rng: np.random.Generator) -> Scene:
    """Such as people draw to try a tracker, and as a field with only a few cells looks."""
    scene = kinds.whole_cells(rng, cells=round(log_uniform(rng, 1, 25)))
    side = round(scene.shape[0] * log_uniform(rng, 1.2, 4))
    return replace(
        scene,
        shape=(side, side),
        capacity=1000,
        interval_min=scene.cycle_min / log_uniform(rng, 15, 150),
        step_diameters=log_uniform(rng, 0.003, 0.3) if rng.random() < 0.85 else rng.uniform(0.3, 1.8),
        persistence=rng.uniform(0.5, 0.999),
        spacing_diameters=rng.uniform(0.95, 1.2),
        clustering=rng.random() ** 0.5,
        irregularity=0,
        elongation=0 if rng.random() < 0.6 else scene.elongation,
        shape_change=0,
        size_spread=max(0, rng.uniform(-0.9, 1.6)),
        asymmetry=max(0, rng.uniform(-0.1, 0.1)),
        condensation=0 if rng.random() < 0.7 else scene.condensation,
        parting=rng.uniform(0.7, 1.4),
        death_share=0.35,
        fragmenting_share=0.7,
        streaming_diameters=0,
    )


def _few_cells_for_long(scene: Scene, rng: np.random.Generator) -> Scene:
    """Only in such a movie are many whole cycles seen."""
    cells = int(rng.integers(12, 30))
    side = round(scene.shape[0] * np.sqrt(2 * cells / scene.cells))
    interval_min = scene.cycle_min / log_uniform(rng, 18, 70)
    return replace(scene, shape=(side, side), cells=cells, capacity=4 * cells, interval_min=interval_min)


def _form(population: Population, rng: np.random.Generator) -> str:
    """In which form the detections come."""
    forms = ("masks", "ellipses", "points", "markers")
    if isinstance(population, Embryo):
        return str(rng.choice(forms, p=(0.08, 0.72, 0.2, 0)))
    if isinstance(population, Scene):
        return str(rng.choice(forms, p=(0.47, 0.25, 0.2, 0.08)))
    if isinstance(population, Rods | Yeast):
        return str(rng.choice(forms, p=(0.82, 0.15, 0.03, 0)))
    return str(rng.choice(forms, p=(0.75, 0.15, 0.1, 0)))


def _flaws(rng: np.random.Generator, population: Population, form: str, drawn: bool) -> Flaws:
    """From a detector that makes no mistake to a poor one."""
    care = 0 if rng.random() < (0.2 if isinstance(population, Scene) else 0.5) else log_uniform(rng, 0.03, 1)
    has_sizes = form in ("masks", "ellipses")
    brightness = has_sizes and rng.random() < 0.45
    # Other populations' shapes already vary in ways of their own, and thin rods would be torn apart.
    noise = 0 if drawn and rng.random() < 0.7 else 1 if isinstance(population, Scene) else 0.3
    size_noise = 0 if form == "masks" and rng.random() < 0.25 else noise
    merged = care * (0.35 if isinstance(population, Scene) else 0.04) * rng.random() ** 0.7
    if drawn:
        merged = log_uniform(rng, 0.01, 0.15)
    fusing = isinstance(population, Scene) and rng.random() < (0.5 if drawn else 0.12)
    return Flaws(
        missed=care * 0.12 * rng.random() ** 0.7,
        false=care * 0.08 * max(0, rng.uniform(-0.25, 1)),
        merged=merged * (10 if fusing else 1) if has_sizes else 0,
        split=care * 0.02 * rng.random() ** 0.7,
        jitter_diameters=noise * log_uniform(rng, 0.003, 0.05),
        size_noise=size_noise * log_uniform(rng, 0.01, 0.16),
        lasting=max(0, rng.uniform(-0.25, 0.85)),
        merge_lasting=0.98 if fusing else rng.uniform(0.1, 0.95),
        merge_rounding=rng.uniform(0.3, 1) if fusing else 0,
        mitotic_missed=care * max(0, rng.uniform(-0.2, 0.6)),
        uneven=min(1, max(0, rng.uniform(-0.4, 1.3))),
        mitotic_noise=size_noise * rng.uniform(0, 0.25),
        faint=log_uniform(rng, 0.01, 0.12) if care and size_noise and rng.random() < 0.7 else 0,
        specks=log_uniform(rng, 0.02, 0.3) if care and has_sizes and rng.random() < 0.35 else 0,
        brightness=brightness,
        scores=brightness and rng.random() < 0.6,
    )


def _recorded(
    movie: Iterator[Observation], population: Population, length: int, rng: np.random.Generator
) -> tuple[list[Observation], list[float]]:
    """A lesson's worth of frames, and their times. Now and then the recording pauses."""
    pause = range(0)
    if rng.random() < 0.1:
        begins = int(rng.integers(4, 20))
        pause = range(begins, begins + round(log_uniform(rng, 1, 12)))
    seen, times_s, detections = [], [], 0
    for number, one in enumerate(movie):
        if number in pause:
            continue
        seen.append(one)
        times_s.append(60.0 * number)
        detections += len(one.detections)
        if len(seen) == length or detections > MOST_DETECTIONS or len(one.detections) > 330:
            break
        if isinstance(population, Rods) and len(one.detections) > 130:
            break
    return seen, times_s


def _with_discs(points: Detections) -> Detections:
    """Markers of one size, as some programs draw at each cell's centre."""
    assert points.shape is not None
    labels = paint_bodies(points.centre_px, points.covariance_px2, points.shape)
    masks, numbers = Masks.encode(labels)
    return replace(points, masks=replace(masks, owner=numbers[masks.owner] - 1))


def _with_margin(found: Detections, margin_px: int) -> Detections:
    """In a larger frame, as if the cells near the edge had been left out."""
    assert found.shape is not None
    shape = tuple(side + 2 * margin_px for side in found.shape)
    masks = found.masks
    if masks is not None:
        places = np.add(np.unravel_index(masks.start, found.shape), margin_px)
        masks = replace(masks, start=np.ravel_multi_index(tuple(places), shape))
    return replace(found, centre_px=found.centre_px + margin_px, shape=shape, masks=masks)


def _with_absences(lesson: Lesson, rng: np.random.Generator) -> Lesson:
    """Some cells come into focus or sink out of it in mid-field, for good. Now and then a whole frame is blank."""
    tracks = max(int(members[:, 1].max(initial=0)) for members in lesson.members) + 1
    count = len(lesson.frames)
    share = log_uniform(rng, 0.01, 0.25) if rng.random() < 0.3 else 0
    comes = np.where(rng.random(tracks) < share / 2, rng.integers(0, count, tracks), 0)
    goes = np.where(rng.random(tracks) < share / 2, rng.integers(0, count, tracks), count)
    blank = rng.integers(1, count, 2) if rng.random() < 0.12 and count > 1 else ()
    all_shown = []
    for frame, (found, members) in enumerate(zip(lesson.frames, lesson.members, strict=True)):
        shown = np.full(len(found), frame not in blank)
        shown[members[(frame < comes[members[:, 1]]) | (frame >= goes[members[:, 1]]), 0]] = False
        all_shown.append(shown)
    return lesson.only(all_shown)


def _in_depth(lesson: Lesson, diameter_px: float, rng: np.random.Generator) -> Lesson:
    """A flat culture as a z stack shows it, without masks: the cells get a thickness, and depths that waver."""
    thickness = rng.uniform(0.4, 1) if rng.random() < 0.5 else 1
    waver_px = log_uniform(rng, 0.002, 0.15) * diameter_px
    frames = []
    for found in lesson.frames:
        covariance = np.zeros((len(found), 3, 3))
        covariance[:, 1:, 1:] = 0.8 * found.covariance_px2
        covariance[:, 0, 0] = thickness**2 * np.sqrt(determinant(covariance[:, 1:, 1:]))
        centre_px = np.column_stack([rng.normal(diameter_px, waver_px, len(found)), found.centre_px])
        shape = found.shape and (round(2 * diameter_px), *found.shape)
        deep = Detections.from_ellipses(centre_px, covariance, found.score, shape)
        frames.append(replace(deep, intensity_sum=found.intensity_sum, background_sum=found.background_sum))
    return replace(lesson, frames=frames)


def _with_flicker(lesson: Lesson, rng: np.random.Generator) -> Lesson:
    """All the cells of a frame seem larger or brighter together, as the focus and the lamp waver."""
    spread = log_uniform(rng, 0.005, 0.08)
    frames = []
    for found in lesson.frames:
        if len(found) and np.ptp(found.area_px):
            area, mass = np.exp(spread * rng.standard_t(3, 2).clip(-5, 5))
            found = replace(
                found,
                area_px=found.area_px * area,
                covariance_px2=found.covariance_px2 * area ** (2 / found.centre_px.shape[1]),
                intensity_sum=found.intensity_sum * mass,
            )
        frames.append(found)
    return replace(lesson, frames=frames)


def _parents(truths: list[Truth]) -> dict[int, int]:
    truth = Truth.concat(truths)
    return dict(zip(truth.track_id.tolist(), truth.parent_id.tolist(), strict=True))
