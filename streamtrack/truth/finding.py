"""Finds the annotated sequences at a path, and chooses the reader for their format."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from natsort import natsorted

from streamtrack.errors import StreamtrackError
from streamtrack.runs.format import is_run
from streamtrack.runs.reader import open_run
from streamtrack.sources.folder.seqinfo import is_sequence
from streamtrack.sources.tables.trackmate import is_trackmate
from streamtrack.truth import ctc
from streamtrack.truth.ctmc import BOXES, read_ctmc
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.truth.runs import read_run
from streamtrack.truth.trackmate import read_trackmate_truth

Readers = dict[str, Callable[[], GroundTruth]]
"""For the name of each sequence, a function that reads it. Nothing is read until that is called."""
LAYOUTS = (
    "a CTMC sequence or the annotation tool's folder, a challenge's 01_GT, TrackMate's XML, a run, or a folder of such"
)
MAX_DEPTH = 2


def find(path: Path) -> Readers:
    """Find the sequences at or below a path, and raise an error if there is none."""
    readers = sequences_at(path) or sequences_below(path)
    if not readers:
        raise StreamtrackError(f"There is no seqinfo.ini, TRA/man_track.txt or run at {path}. Give {LAYOUTS}.")
    return readers


def sequences_at(path: Path) -> Readers:
    """Find the one sequence that this path is, or is a part of. A run gives a sequence for each position."""
    resolved = path.resolve()
    if is_run(resolved):
        run = open_run(path)
        return {f"{resolved.name}/{position}": partial(read_run, run, position) for position in run.positions()}
    if is_trackmate(resolved):
        return {resolved.stem: partial(read_trackmate_truth, path)}

    folder = resolved.parent if resolved.is_file() else resolved
    if folder.name in ("gt", "TRA", "img1"):
        folder = folder.parent
    if path.exists() and (is_sequence(folder) or (folder / BOXES).is_file()):
        return {folder.name: partial(read_ctmc, folder)}

    markers = ctc.marker_folder(path)
    if markers is not None:
        return {ctc.sequence_name(markers): partial(ctc.read_ctc, path)}
    return {}


def sequences_below(path: Path, depth: int = MAX_DEPTH) -> Readers:
    """Find the sequences in the folders below this one, down to `depth` levels."""
    if depth == 0:
        return {}
    readers: Readers = {}
    for folder in natsorted(path.glob("[!.]*/")):
        if folder.with_name(f"{folder.name}_GT").is_dir():
            continue  # It holds the images of that sequence.
        more = sequences_at(folder) or sequences_below(folder, depth - 1)
        repeated_names = more.keys() & readers.keys()
        if repeated_names:
            raise StreamtrackError(f"{path} holds two sequences called {min(repeated_names)}. Give one folder of them.")
        readers |= more
    return readers
