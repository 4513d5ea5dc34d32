"""Rebuilds the shipped link weights: python -m streamtrack.training.links.rebuild --help"""

from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from streamtrack.atomic import replace_file
from streamtrack.detection.loading import load_network
from streamtrack.errors import StreamtrackError, require_extra, require_new
from streamtrack.linking.weights import LinkWeights
from streamtrack.training.links.examples import FIRST_OPINION, REVIEW, collect
from streamtrack.training.links.scenes import observed_lesson, pictured_lesson


class Round(NamedTuple):
    """One collection of examples, and one fit."""

    stages: tuple[str, ...]
    every: int
    """It looks at one lesson in so many."""
    epochs: float
    rate: float


PICTURED_SHARE = 0.08
"""For each movie of the make-believe detector, so many are pictures that the bundled one sees."""
DRAWN_SHARE = 0.2
"""So many more have only a few plain cells, which are quick to learn from."""
DRAWN_SEEDS = 5000
ROUNDS = (
    Round(FIRST_OPINION, every=20, epochs=6, rate=0.005),
    Round(REVIEW, every=20, epochs=6, rate=0.005),
    Round(FIRST_OPINION, every=5, epochs=8, rate=0.005),
    Round(FIRST_OPINION, every=1, epochs=12, rate=0.005),
    Round(REVIEW, every=2, epochs=7, rate=0.004),
    Round(FIRST_OPINION, every=1, epochs=8, rate=0.003),
    Round(REVIEW, every=1, epochs=6, rate=0.002),
)
"""Some features follow from the linker's own earlier opinions, so each round learns from what the last one leads to."""


def rebuild(
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    scenes: Annotated[int, typer.Option(min=20, help="How many movies to simulate.")] = 690,
    start: Annotated[Path | None, typer.Option(help="Go on from these weights, for the last two rounds.")] = None,
) -> None:
    """Fit the link weights on simulated movies of every kind of cell."""
    require_extra("train", "torch")
    from streamtrack.training.links.fit import fit_weights

    require_new(output)
    model = load_network("nuclei")
    lessons = [observed_lesson(seed) for seed in range(scenes)]
    lessons += [observed_lesson(DRAWN_SEEDS + seed, "drawn") for seed in range(round(DRAWN_SHARE * scenes))]
    lessons += [pictured_lesson(seed, model) for seed in range(round(PICTURED_SHARE * scenes))]
    weights = LinkWeights.from_bytes(start.read_bytes()) if start else LinkWeights({}, {})
    for seed, one in enumerate(ROUNDS[-2:] if start else ROUNDS):
        examples = collect(lessons[:: one.every], weights, one.stages, seed)
        weights = fit_weights(examples, weights, one.epochs, one.rate, seed, say=print)
    replace_file(output, weights.to_bytes())
    print(f"Wrote {output}.")


if __name__ == "__main__":
    try:
        typer.run(rebuild)
    except StreamtrackError as error:
        raise SystemExit(f"Error: {error}") from None
