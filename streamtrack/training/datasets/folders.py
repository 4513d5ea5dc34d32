"""Tells which layout a folder has, and reads the data sets in it."""

from pathlib import Path

from streamtrack.errors import StreamtrackError
from streamtrack.runs.format import is_run
from streamtrack.runs.metadata import RunMetadata
from streamtrack.sources.axes import Choice
from streamtrack.training.datasets.annotated import DataSet
from streamtrack.training.datasets.challenge import read_challenge
from streamtrack.training.datasets.image_folder import read_image_folder
from streamtrack.training.datasets.sequences import read_sequence
from streamtrack.truth import finding
from streamtrack.truth.ctc import read_ctc

LAYOUTS = (
    "a challenge sequence such as 01 (beside 01_GT), a CTMC sequence, the annotation tool's folder, a run, "
    "or a folder with images/ and masks/, boxes.csv or clicks.csv"
)


def read_data(folder: Path, choice: Choice | None = None) -> list[DataSet]:
    """The annotated sets in a folder. `choice` picks the channel and the plane of its picture files."""
    choice = choice or Choice()
    resolved = folder.resolve()
    if folder.is_dir() and (resolved.parent / f"{resolved.name}_GT").is_dir():
        return [read_challenge(read_ctc(resolved), resolved, choice, share=1)]
    readers = finding.sequences_at(folder)
    if not readers and (folder / "images").is_dir():
        return [read_image_folder(folder, choice)]
    readers = readers or finding.sequences_below(folder)
    if not readers:
        raise StreamtrackError(f"{folder} holds nothing to train on. Give {LAYOUTS}.")

    share = min(1, 2 / len(readers))  # the sequences of one folder share twice the limits of one
    data_sets = []
    for read_truth in readers.values():
        truth = read_truth()
        if truth.markers:
            assert truth.image_folder is not None
            data_set = read_challenge(truth, truth.image_folder, choice, share)
        else:
            data_set = read_sequence(truth, share)
        if data_set.pictures:
            data_sets.append(data_set)
    if not data_sets:
        raise StreamtrackError(
            f"{folder} has no annotated frame with its picture. A sequence needs gt/gt.txt and img1/, and a run "
            f"needs its source where it was{_place_of_source(folder)}. An unfinished frame does not count."
        )
    return data_sets


def _place_of_source(folder: Path) -> str:
    """Where a run's source was, as the end of a sentence. Empty if the folder is no run, or the run has no source."""
    source = RunMetadata.read(folder).inputs.source if is_run(folder) else None
    return f", at {source.path}" if source else ""
