"""The simulated movies that the shipped link weights are fitted on: every kind of cell, frame rate and detector."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamtrack.detection.detector import Detector
from streamtrack.detection.model import Model
from streamtrack.detections import Detections
from streamtrack.settings import Settings
from streamtrack.simulation import kinds
from streamtrack.simulation.demos import rendered_pictures
from streamtrack.simulation.embryo import Embryo
from streamtrack.simulation.movie import Observation, Picture, Population, Truth, observations, pictures
from streamtrack.simulation.randomness import log_uniform
from streamtrack.simulation.rods import Rods
from streamtrack.simulation.scene import Flaws, Scene
from streamtrack.simulation.yeast import Yeast
from streamtrack.training.examples import random_optics
from streamtrack.training.links import alterations
from streamtrack.training.links.known_movie import KnownMovie, members_by_overlap, with_blind_border

FRAMES = 30
GROWING_FRAMES = 70
"""Of a population that grows from a few cells."""
LONG_FRAMES = 160
LONG_SHARE = 0.35
"""This share of the movies of cultured cells goes on for several cycles, with few cells."""
IN_DEPTH_SHARE = 0.12
"""This share of them is seen in a volume."""
MOST_DETECTIONS = 4500
"""In a whole movie."""
MOST_CELLS = 330
MOST_RODS = 130
"""A movie ends once a frame has more."""
ROTA = (
    *("nuclei", "whole cells", "sheet", "rods", "embryo", "mother machine", "yeast", "crawling cells", "drawn"),
    *("nuclei", "whole cells", "sheet", "rods", "embryo", "mother machine", "yeast", "channel flow", "drawn"),
    *("nuclei", "whole cells", "sheet", "embryo", "whole cells"),
)
"""The kinds of the movies with consecutive seeds. "drawn" stands for a few plain discs that move steadily."""


def simulate(population: Population, flaws: Flaws, frames: int, masks: bool = False) -> KnownMovie:
    """Simulate the first frames of one movie, as a detector with these flaws would see them."""
    observed = itertools.islice(observations(population, flaws, masks), frames)
    return _as_known_movie(population, list(observed))


def random_movie(seed: int, kind: str | None = None) -> KnownMovie:
    """Simulate cells and a detector at random. It gives masks, ellipses, markers or bare points."""
    rng = np.random.default_rng([seed, 10])
    kind = kind or ROTA[seed % len(ROTA)]
    population = _drawn_scene(rng) if kind == "drawn" else kinds.KINDS[kind](rng)
    length = GROWING_FRAMES if isinstance(population, Embryo | Rods) else FRAMES
    if isinstance(population, Scene) and kind in ("nuclei", "whole cells") and rng.random() < LONG_SHARE:
        population = _few_cells_for_long(population, rng)
        length = LONG_FRAMES
    if isinstance(population, Yeast):
        population = replace(population, buds_have_mothers=rng.random() < 0.65)
    form = _form(population, rng)
    flaws = _flaws(rng, population, form, drawn=kind == "drawn")
    observed, times_s = _recorded(observations(population, flaws, masks=form == "masks"), population, length, rng)

    movie = _as_known_movie(population, observed)
    movie = replace(movie, frames=_in_form(movie.frames, form, population, rng), times_s=times_s)
    movie = alterations.with_absences(movie, rng)
    if rng.random() < (0.4 if isinstance(population, Scene) else 0.1):
        movie = alterations.with_gaps(movie, rng)
    if isinstance(population, Scene) and rng.random() < IN_DEPTH_SHARE:
        movie = alterations.in_depth(movie, population.diameter_px, rng)
    return alterations.with_flicker(movie, rng) if rng.random() < 0.5 else movie


def detected_nuclei(seed: int, model: Model) -> KnownMovie:
    """Simulate pictures of fluorescent nuclei, and let a real detector make its real mistakes on them."""
    rng = np.random.default_rng([seed, 11])
    scene = kinds.nuclei(rng, cells=round(rng.uniform(20, 50)))
    scene = replace(scene, condensation=rng.uniform(0.6, 1.15), size_spread=min(scene.size_spread, 0.35))
    optics = random_optics(rng, log_uniform(rng, 25, 2000))
    return _detected(pictures(scene, optics), scene.diameter_px, model)


def detected_whole_cells(seed: int, model: Model) -> KnownMovie:
    """Simulate pictures of cells in phase contrast, and let a real detector make its real mistakes on them."""
    rng = np.random.default_rng([seed, 12])
    scene = kinds.whole_cells(rng, cells=round(rng.uniform(15, 35)))
    scene = replace(scene, size_spread=min(scene.size_spread, 0.35), spacing_diameters=rng.uniform(0.8, 1.2))
    return _detected(rendered_pictures(scene, "animal", "phase", microscope=seed), scene.diameter_px, model)


def _detected(endless: Iterator[Picture], diameter_px: float, model: Model) -> KnownMovie:
    detector = Detector(model, Settings(diameter_px=diameter_px))
    frames = []
    all_members = []
    truths = []
    for picture in itertools.islice(endless, FRAMES):
        detections = detector.detect(picture.image)
        members = members_by_overlap(detections, picture.labels)
        frames.append(detections)
        # The truth leaves out a cell of which only a sliver is in view.
        all_members.append(with_blind_border(members, detections, diameter_px / 3))
        truths.append(picture.truth)
        if len(detections) > MOST_CELLS:
            break
    return KnownMovie(frames, all_members, _parents(truths))


def _as_known_movie(population: Population, observed: list[Observation]) -> KnownMovie:
    is_budding = isinstance(population, Yeast) and population.buds_have_mothers
    return KnownMovie(
        frames=[frame.detections for frame in observed],
        members=[frame.members for frame in observed],
        parents=_parents([frame.truth for frame in observed]),
        fragments={piece: dead for frame in observed for piece, dead in frame.fragments.items()},
        settings=Settings(division="budding" if is_budding else "fission"),
    )


def _in_form(frames: list[Detections], form: str, population: Population, rng: np.random.Generator) -> list[Detections]:
    """The detections as points or markers if that is their form, and perhaps with another frame around them."""
    if form in ("points", "markers"):
        given_share = log_uniform(rng, 0.6, 2.6) if form == "points" else rng.uniform(0.5, 1)
        diameter_px = population.diameter_px * given_share
        frames = [Detections.from_points(frame.centre_px, diameter_px, frame.shape) for frame in frames]
    if form == "markers":
        frames = [alterations.with_discs(frame) for frame in frames]
    unknown_shape_chance = 0.8 if isinstance(population, Embryo) else 0.35
    if form in ("points", "ellipses") and rng.random() < unknown_shape_chance:
        return [replace(frame, shape=None) for frame in frames]
    if rng.random() < 0.25:
        margin_px = round(rng.uniform(0.3, 2) * population.diameter_px)
        return [alterations.with_margin(frame, margin_px) for frame in frames]
    return frames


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
    is_culture = isinstance(population, Scene)
    is_perfect = rng.random() < (0.25 if is_culture else 0.5)
    sloppiness = 0 if is_perfect else log_uniform(rng, 0.03, 1)
    has_sizes = form in ("masks", "ellipses")
    brightness = has_sizes and rng.random() < 0.45
    # Other populations' shapes already vary in ways of their own, and thin rods would be torn apart.
    noise = 1 if is_culture else 0.3
    if drawn and rng.random() < 0.7:
        noise = 0
    size_noise = 0 if form == "masks" and rng.random() < 0.25 else noise
    merged = sloppiness * (0.35 if is_culture else 0.04) * rng.random() ** 0.7
    if drawn:
        merged = log_uniform(rng, 0.01, 0.15)
    fusing = is_culture and rng.random() < (0.5 if drawn else 0.12)
    if fusing:
        merged *= 10
    return Flaws(
        missed=sloppiness * 0.12 * rng.random() ** 0.7,
        false=sloppiness * 0.08 * max(0, rng.uniform(-0.25, 1)),
        merged=merged if has_sizes else 0,
        split=sloppiness * 0.02 * rng.random() ** 0.7,
        jitter_diameters=noise * log_uniform(rng, 0.003, 0.05),
        size_noise=size_noise * log_uniform(rng, 0.01, 0.16),
        lasting=max(0, rng.uniform(-0.25, 0.85)),
        merge_lasting=0.98 if fusing else rng.uniform(0.1, 0.95),
        merge_rounding=rng.uniform(0.3, 1) if fusing else 0,
        mitotic_missed=sloppiness * max(0, rng.uniform(-0.2, 0.6)),
        uneven=min(1, max(0, rng.uniform(-0.4, 1.3))),
        mitotic_noise=size_noise * rng.uniform(0, 0.25),
        faint=log_uniform(rng, 0.01, 0.12) if sloppiness and size_noise and rng.random() < 0.7 else 0,
        specks=log_uniform(rng, 0.02, 0.3) if sloppiness and has_sizes and rng.random() < 0.35 else 0,
        brightness=brightness,
        scores=brightness and rng.random() < 0.6,
    )


def _recorded(
    endless: Iterator[Observation], population: Population, length: int, rng: np.random.Generator
) -> tuple[list[Observation], list[float]]:
    """At most `length` frames, and their times. Now and then the recording pauses."""
    pause = range(0)
    if rng.random() < 0.1:
        first_skipped = int(rng.integers(4, 20))
        pause = range(first_skipped, first_skipped + round(log_uniform(rng, 1, 12)))
    most_cells = MOST_RODS if isinstance(population, Rods) else MOST_CELLS
    observed = []
    times_s = []
    detection_count = 0
    for number, frame in enumerate(endless):
        if number in pause:
            continue
        observed.append(frame)
        times_s.append(60.0 * number)
        detection_count += len(frame.detections)
        if len(observed) == length or detection_count > MOST_DETECTIONS or len(frame.detections) > most_cells:
            break
    return observed, times_s


def _parents(truths: list[Truth]) -> dict[int, int]:
    truth = Truth.concat(truths)
    return dict(zip(truth.track_id.tolist(), truth.parent_id.tolist(), strict=True))
