"""Rebuilds the shipped link weights: python -m streamtrack.training.links.rebuild --help"""

from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from streamtrack.atomic import replace_file
from streamtrack.detection.loading import load_network
from streamtrack.errors import StreamtrackError, require_extra, require_new
from streamtrack.linking.weights import LinkWeights
from streamtrack.training.links.examples import CONFIDENCE, FIRST_OPINION, SECOND_OPINION, collect
from streamtrack.training.links.known_movie import KnownMovie
from streamtrack.training.links.simulated import detected_nuclei, detected_whole_cells, random_movie
from streamtrack.training.links.sketches import random_sketch


class Round(NamedTuple):
    """One collection of examples, and one fit."""

    stages: tuple[str, ...]
    every: int
    """It looks at one movie in so many."""
    epochs: float
    rate: float


NUCLEI_SHARE = 0.08
WHOLE_CELLS_SHARE = 0.04
"""For each random movie, so many more are pictures that the bundled detectors see."""
DRAWN_SHARE = 0.4
"""So many more have only a few plain cells, which are quick to learn from."""
SKETCH_SHARE = 0.6
"""So many more are sketches, which are quicker still."""
FIRST_DRAWN_SEED = 5000
DENSITY = 2.0
ROUNDS = (
    Round(FIRST_OPINION, every=19, epochs=8, rate=0.005),
    Round(SECOND_OPINION, every=19, epochs=8, rate=0.005),
    Round(FIRST_OPINION, every=5, epochs=8, rate=0.005),
    Round(SECOND_OPINION, every=5, epochs=6, rate=0.004),
    Round(FIRST_OPINION, every=1, epochs=14, rate=0.005),
    Round(SECOND_OPINION, every=1, epochs=8, rate=0.004),
    Round(CONFIDENCE, every=2, epochs=4, rate=0.002),
)
"""Some features follow from the linker's own earlier opinions, so each round learns from what the last one leads to."""


def training_movies(count: int) -> list[KnownMovie]:
    """Simulate so many random movies, and the further ones that go with them."""
    nuclei_model = load_network("nuclei")
    cells_model = load_network("cells")
    movies = [random_movie(seed) for seed in range(count)]
    movies += [random_movie(FIRST_DRAWN_SEED + seed, "drawn") for seed in range(round(DRAWN_SHARE * count))]
    movies += [random_sketch(seed) for seed in range(round(SKETCH_SHARE * count))]
    movies += [detected_nuclei(seed, nuclei_model) for seed in range(round(NUCLEI_SHARE * count))]
    movies += [detected_whole_cells(seed, cells_model) for seed in range(round(WHOLE_CELLS_SHARE * count))]
    return movies


def rebuild(
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    scenes: Annotated[int, typer.Option(min=20, help="How many movies to simulate.")] = 805,
    start: Annotated[Path | None, typer.Option(help="Go on from these weights, for the last three rounds.")] = None,
) -> None:
    """Fit the link weights on simulated movies of every kind of cell."""
    require_extra("train", "torch")
    from streamtrack.training.links.fit import fit_weights

    require_new(output)
    movies = training_movies(scenes)
    weights = LinkWeights.from_bytes(start.read_bytes()) if start else LinkWeights({}, {})
    for seed, (stages, every, epochs, rate) in enumerate(ROUNDS[-3:] if start else ROUNDS):
        examples = collect(movies[::every], weights, stages, seed, DENSITY)
        weights = fit_weights(examples, weights, epochs, rate, seed, say=print)
    replace_file(output, weights.to_bytes())
    print(f"Wrote {output}.")


if __name__ == "__main__":
    try:
        typer.run(rebuild)
    except StreamtrackError as error:
        raise SystemExit(f"Error: {error}") from None
