"""Finds the annotated sequences at a path, in any of the layouts."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from natsort import natsorted

from streamtrack.errors import StreamtrackError
from streamtrack.masks import Masks
from streamtrack.runs.format import is_run
from streamtrack.runs.reader import open_run
from streamtrack.sources.challenge import Annotations
from streamtrack.sources.folder.seqinfo import is_sequence
from streamtrack.sources.tables.trackmate import is_trackmate
from streamtrack.truth.ctmc import BOXES, read_ctmc
from streamtrack.truth.runs import read_run
from streamtrack.truth.sequence import CLICK, Cells, Sequence
from streamtrack.truth.trackmate import read_trackmate_truth

Readers = dict[str, Callable[[], Sequence | Annotations]]
"""By the names of the sequences. Nothing is read until it is asked for."""
LAYOUTS = (
    "a CTMC sequence or the annotation tool's folder, a challenge's 01_GT, TrackMate's XML, a run, or a folder of such"
)
MAX_DEPTH = 2


def find(path: Path) -> Readers:
    if not (found := at(path) or below(path)):
        raise StreamtrackError(f"There is no seqinfo.ini, TRA/man_track.txt or run at {path}. Give {LAYOUTS}.")
    return found


def at(path: Path) -> Readers:
    """What this very path is or is part of: one sequence, or a run's positions."""
    whole = path.resolve()
    if is_run(whole):
        run = open_run(path)
        return {f"{whole.name}/{name}": partial(read_run, run, name) for name in run.positions()}
    if is_trackmate(whole):
        return {whole.stem: partial(read_trackmate_truth, path)}
    part = whole.parent if whole.is_file() else whole
    folder = part.parent if part.name in ("gt", "TRA", "img1") else part
    if path.exists() and (is_sequence(folder) or (folder / BOXES).is_file()):
        return {folder.name: partial(read_ctmc, folder)}
    if (markers := Annotations.folder_at(path)) is not None:
        truth = markers.parent if markers.name == "TRA" else markers
        return {f"{truth.parent.name}/{truth.name.removesuffix('_GT')}": partial(Annotations.at, path)}
    return {}


def below(path: Path, depth: int = MAX_DEPTH) -> Readers:
    found: Readers = {}
    for folder in natsorted(path.glob("[!.]*/")) if depth else ():
        if not folder.with_name(f"{folder.name}_GT").is_dir():  # else it holds the images of that one
            own = at(folder) or below(folder, depth - 1)
            if twice := own.keys() & found.keys():
                raise StreamtrackError(f"{path} holds two sequences called {min(twice)}. Give one folder of them.")
            found |= own
    return found


def as_sequence(name: str, truth: Sequence | Annotations) -> Sequence:
    """A challenge's markers become clicks, and those of a volume are seen from above."""
    if isinstance(truth, Sequence):
        return truth
    parts = []
    for t in range(len(truth.markers)):
        masks, labels = Masks.encode(image := truth.read_markers(t))
        _, centre, covariance = masks.moments(image.shape)
        frame, kind = np.full(len(labels), t), np.full(len(labels), CLICK)
        parts.append(Cells(frame, labels.astype(np.int64), centre[:, -2:], covariance[:, -2:, -2:], kind))
    return Sequence(name, len(parts), (image.shape[-2], image.shape[-1]), Cells.concat(parts), truth.tracks)
