"""Opens the ground truth that `--truth` names, for `evaluate` and `tune`."""

from pathlib import Path

from streamtrack.cli.terminal import print_note
from streamtrack.errors import StreamtrackError
from streamtrack.truth.finding import Readers, find
from streamtrack.truth.ground_truth import GroundTruth


def find_truths(path: Path, position: str | None) -> Readers:
    """The annotated sequences at a path. If one of them has the name of `position`, the others are left out."""
    truths = find(path)
    if not position:
        return truths
    matching = {name: read for name, read in truths.items() if f"/{name}".endswith(f"/{position}")}
    return matching or truths


def read_only_truth(truths: Readers, path: Path) -> GroundTruth:
    """Read the one sequence that was found at `path`. Raises if there are several."""
    if len(truths) > 1:
        raise StreamtrackError(f"{path} holds {len(truths)} sequences. Give the one that was tracked.")
    (read,) = truths.values()
    truth = read()
    print_note(truth.coverage())
    return truth
