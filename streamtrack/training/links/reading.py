"""Reads masks or points with a lineage, or a corrected run, as lessons for the link weights."""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamtrack.columns import Ints
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError
from streamtrack.runs.format import is_run
from streamtrack.runs.position import Position
from streamtrack.runs.reader import open_run
from streamtrack.runs.slices import FrameSlice
from streamtrack.settings import Settings
from streamtrack.sources.movies.tiff import read_tiff
from streamtrack.sources.protocol import Search, Watch
from streamtrack.sources.tables.columns import Table
from streamtrack.sources.tables.source import DetectionTable
from streamtrack.training.links.known_lineage import Lesson, overlaps
from streamtrack.truth import finding
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.truth.lineage import born_in_division, read_tracks
from streamtrack.truth.runs import as_slices

MOST_FRAMES = 1000
"""Of one movie. The later ones are left out."""
TRACK_COLUMNS = ("track_id", "track", "trackid")
PARENT_COLUMNS = ("parent_id", "parent", "parent_track_id")
LAYOUTS = (
    "a run, label images with a man_track.txt, a CTMC sequence, the annotation tool's folder, "
    "or a table with the columns frame, x, y, track_id and parent_id"
)


def read_lessons(path: Path, settings: Settings) -> list[Lesson]:
    """One for each movie at this path. A run brings its own settings."""
    if is_run(path):
        return [_from_run(position) for position in open_run(path).positions().values()]
    if path.is_file() and path.suffix.lower() != ".txt":
        return _from_table(path, settings)
    if (path / "points.csv").is_file():
        return _from_table(path / "points.csv", settings)
    if not (found := finding.sequences_at(path) or finding.sequences_below(path)):
        raise StreamtrackError(f"{path} holds no lineage to learn from. Give {LAYOUTS}.")
    truths = (read() for read in found.values())
    lessons = [_from_labels(truth) if truth.markers else _from_sequence(truth) for truth in truths]
    return [replace(lesson, settings=settings) for lesson in lessons]


def _from_run(position: Position) -> Lesson:
    """Its committed rows, with their corrections, are the truth."""
    lesson = _from_slices(itertools.takewhile(lambda piece: piece.committed, position.slices(masks=True)))
    return replace(lesson, settings=Settings(**position.metadata().settings).changed({"method": "learned"}))


def _from_sequence(sequence: GroundTruth) -> Lesson:
    """From the longest stretch of annotated frames."""
    frames = sequence.annotated_frames()
    stretch = set(max(np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1), key=len).tolist())
    slices = as_slices(sequence, sequence.length, sequence.shape)
    return _from_slices(piece for piece in slices if piece.frame in stretch)


def _from_slices(slices: Iterable[FrameSlice]) -> Lesson:
    frames = []
    members: list[Ints] = []
    parents: dict[int, int] = {}
    for piece in itertools.islice((piece for piece in slices if not piece.missing), MOST_FRAMES):
        rows = piece.rows
        row, column = np.nonzero(rows.detections >= 0)
        frames.append(piece.detections)
        members.append(np.column_stack([rows.detections[row, column], rows.track_id[row]]).astype(np.int64))
        parents.update(zip(rows.track_id.tolist(), rows.parent_id.tolist(), strict=True))
    return Lesson(frames, members, parents)


def _from_labels(truth: GroundTruth) -> Lesson:
    """The silver outlines are the detections if every frame has them, and else the markers are."""
    outlined = len(truth.silver) >= len(truth.markers)
    same_cell = _across_gaps(truth.tracks)
    frames, members = [], []
    for frame in range(min(len(truth.markers), MOST_FRAMES)):
        markers = truth.markers[frame].pixels()
        found = Detections.from_labels(read_tiff(truth.silver[frame]) if outlined else markers)
        pairs = overlaps(found, markers)
        frames.append(found)
        members.append(np.column_stack([pairs[:, 0], _renamed(pairs[:, 1], same_cell)]))
    parents = {track: same_cell.get(parent, parent) for track, parent in truth.mothers().items()}
    return Lesson(frames, members, parents)


def _from_table(file: Path, settings: Settings) -> list[Lesson]:
    """The parents are in a column, or in a man_track.txt beside the table."""
    sheet = Table(file, settings.calibration).sheet
    track_column, parent_column = (
        next((name for name in names if name in sheet.names), None) for names in (TRACK_COLUMNS, PARENT_COLUMNS)
    )
    lineage_file = file.with_name("man_track.txt")
    if track_column is None or (parent_column is None and not lineage_file.is_file()):
        raise StreamtrackError(
            f"{file} has no lineage. It needs a column track_id, and a column parent_id or a man_track.txt beside it."
        )
    track = sheet.numbers(track_column)
    if not (track % 1 == 0).all():
        sheet.refuse(int((track % 1 != 0).argmax()), f"has no whole number in the column {track_column}.")
    if parent_column is None:
        parent_of = dict(born_in_division(read_tracks(lineage_file))[:, [0, 3]].tolist())
        parent = np.array([parent_of.get(int(one), np.nan) for one in track])
    else:
        parent = sheet.numbers(parent_column)
        # Where no track is numbered 0, that number stands for no parent. Where one is, only its daughters are few.
        parent = np.where((parent == 0) & (len(set(track[parent == 0].tolist())) > 2), np.nan, parent)
    names, number = np.unique(track, return_inverse=True)
    has_parent = np.isin(parent, names) & (parent != track)
    parents = dict(
        zip((number[has_parent] + 1).tolist(), (names.searchsorted(parent[has_parent]) + 1).tolist(), strict=True)
    )

    lessons = []
    for _, source in filter(None, DetectionTable(file, settings, label_rows=True).positions(Search())):
        taken = itertools.islice(filter(None, source.frames(0, Watch())), MOST_FRAMES)
        frames = [frame.detections for frame in taken if frame.detections is not None]
        members = [np.column_stack([np.arange(len(found)), number[found.label - 1] + 1]) for found in frames]
        lessons.append(Lesson(frames, members, parents, settings=settings))
    return lessons


def _across_gaps(tracks: Ints) -> dict[int, int]:
    """An only child is its parent again, after a gap. For each, the first label of its cell."""
    only_children = tracks[(tracks[:, 3] > 0) & ~np.isin(tracks[:, 0], born_in_division(tracks)[:, 0])]
    same_cell: dict[int, int] = {}
    for label, _, _, parent in only_children[only_children[:, 1].argsort()].tolist():
        same_cell[label] = same_cell.get(parent, parent)
    return same_cell


def _renamed(labels: Ints, names: dict[int, int]) -> Ints:
    return np.array([names.get(label, label) for label in labels.tolist()], np.int64)
