"""`streamtrack train --links-only`: fits the link weights alone, from lineages that need no pictures."""

from collections.abc import Callable, Sequence
from pathlib import Path

import onnx

from streamtrack.atomic import new_output
from streamtrack.detection.loading import load_network, model_path
from streamtrack.errors import StreamtrackError, require_new
from streamtrack.linking.weights import weights_of
from streamtrack.settings import Settings
from streamtrack.training import onnx_file
from streamtrack.training.links.reading import read_movies
from streamtrack.training.links.score import true_claims
from streamtrack.training.links.tuning import adapt

FEWEST_LINKS = 100


def train_links(
    data: Sequence[Path],
    output: Path,
    model: Path | str,
    settings: Settings,
    minutes: float,
    say: Callable[[str], None] = print,
) -> None:
    """Write a model file with the detector of `model`, and with its link weights adapted to the data."""
    output.parent.mkdir(parents=True, exist_ok=True)
    require_new(output)
    start = load_network(model, "cpu")
    movies = [movie for path in data for movie in read_movies(path, settings) if movie.frames]
    claims = [true_claims(movie) for movie in movies]
    links = sum(len(links) for links, _ in claims)
    divisions = sum(len(divisions) for _, divisions in claims)
    if links < FEWEST_LINKS:
        raise StreamtrackError(
            f"The data hold {links} links, and at least {FEWEST_LINKS} are needed to learn from. "
            "Check that a cell keeps its track's number from frame to frame, or give longer movies."
        )
    say(f"Learning from {links:,} links and {divisions:,} divisions.")
    weights = adapt(movies, weights_of(start.file.link_weights), 60 * minutes, say)
    with new_output(output) as draft:
        onnx_file.write(onnx.load(model_path(model), load_external_data=False), start.card, weights, draft)
    say(f"Wrote {output}. Give it to `streamtrack track` as --model {output}, also with --labels or --detections.")
