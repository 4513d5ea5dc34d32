"""Reads masks or points with a lineage, or a corrected run, as movies for the link weights."""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError
from streamtrack.runs.format import is_run
from streamtrack.runs.position import Position
from streamtrack.runs.reader import open_run
from streamtrack.runs.slices import FrameSlice
from streamtrack.settings import Settings
from streamtrack.sources.finding import all_positions
from streamtrack.sources.movies.tiff import read_tiff
from streamtrack.sources.reader import Reader
from streamtrack.sources.tables.columns import Table
from streamtrack.sources.tables.source import DetectionTable
from streamtrack.training.links.known_movie import KnownMovie, members_by_overlap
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


def read_movies(path: Path, settings: Settings) -> list[KnownMovie]:
    """Read each movie at this path with its lineage. A run brings its own settings."""
    if is_run(path):
        return [_from_run(position) for position in open_run(path).positions().values()]
    if path.is_file() and path.suffix.lower() != ".txt":
        return _from_table(path, settings)
    if (path / "points.csv").is_file():
        return _from_table(path / "points.csv", settings)
    readers = finding.sequences_at(path) or finding.sequences_below(path)
    if not readers:
        raise StreamtrackError(f"{path} holds no lineage to learn from. Give {LAYOUTS}.")
    truths = (read() for read in readers.values())
    movies = [_from_labels(truth) if truth.markers else _from_sequence(truth) for truth in truths]
    return [replace(movie, settings=settings) for movie in movies]


def _from_run(position: Position) -> KnownMovie:
    """Its committed rows, with their corrections, are the truth."""
    movie = _from_slices(itertools.takewhile(lambda frame_slice: frame_slice.committed, position.slices(masks=True)))
    return replace(movie, settings=Settings(**position.metadata().settings).changed({"method": "learned"}))


def _from_sequence(sequence: GroundTruth) -> KnownMovie:
    """From the longest stretch of annotated frames."""
    frames = sequence.annotated_frames()
    stretches = np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
    stretch = set(max(stretches, key=len).tolist())
    slices = as_slices(sequence, sequence.length, sequence.shape)
    return _from_slices(frame_slice for frame_slice in slices if frame_slice.frame in stretch)


def _from_slices(slices: Iterable[FrameSlice]) -> KnownMovie:
    frames = []
    members: list[Ints] = []
    parents: dict[int, int] = {}
    taken = (frame_slice for frame_slice in slices if not frame_slice.missing)
    for frame_slice in itertools.islice(taken, MOST_FRAMES):
        rows = frame_slice.rows
        row, column = np.nonzero(rows.detections >= 0)
        frames.append(frame_slice.detections)
        members.append(np.column_stack([rows.detections[row, column], rows.track_id[row]]).astype(np.int64))
        parents.update(zip(rows.track_id.tolist(), rows.parent_id.tolist(), strict=True))
    return KnownMovie(frames, members, parents)


def _from_labels(truth: GroundTruth) -> KnownMovie:
    """The silver outlines are the detections if every frame has them, and else the markers are."""
    outlined = len(truth.silver) >= len(truth.markers)
    same_cell = _across_gaps(truth.tracks)
    frames = []
    members = []
    for frame in range(min(len(truth.markers), MOST_FRAMES)):
        markers = truth.markers[frame].pixels()
        detections = Detections.from_labels(read_tiff(truth.silver[frame]) if outlined else markers)
        pairs = members_by_overlap(detections, markers)
        frames.append(detections)
        members.append(np.column_stack([pairs[:, 0], _renamed(pairs[:, 1], same_cell)]))
    parents = {track: same_cell.get(parent, parent) for track, parent in truth.mothers().items()}
    return KnownMovie(frames, members, parents)


def _from_table(file: Path, settings: Settings) -> list[KnownMovie]:
    """One movie for each position of a table of points."""
    track_of_row, parent_of_row = _lineage_of_rows(file, settings)
    # The tracks are numbered anew from 1, since 0 stands for none.
    track_ids, index_of_row = np.unique(track_of_row, return_inverse=True)
    number_of_row = index_of_row + 1
    has_parent = np.isin(parent_of_row, track_ids) & (parent_of_row != track_of_row)
    parent_numbers = track_ids.searchsorted(parent_of_row[has_parent]) + 1
    parents = dict(zip(number_of_row[has_parent].tolist(), parent_numbers.tolist(), strict=True))

    movies = []
    for source in all_positions(DetectionTable(file, settings, label_rows=True)).values():
        taken = itertools.islice(Reader(source), MOST_FRAMES)
        frames = [frame.detections for frame in taken if frame.detections is not None]
        members = [np.column_stack([np.arange(len(frame)), number_of_row[frame.label - 1]]) for frame in frames]
        movies.append(KnownMovie(frames, members, parents, settings=settings))
    return movies


def _lineage_of_rows(file: Path, settings: Settings) -> tuple[Floats, Floats]:
    """Each row's track, and its parent or NaN. The parents are in a column, or in a man_track.txt beside the table."""
    sheet = Table(file, settings.calibration).sheet
    track_column = next((name for name in TRACK_COLUMNS if name in sheet.names), None)
    parent_column = next((name for name in PARENT_COLUMNS if name in sheet.names), None)
    lineage_file = file.with_name("man_track.txt")
    if track_column is None or (parent_column is None and not lineage_file.is_file()):
        raise StreamtrackError(
            f"{file} has no lineage. It needs a column track_id, and a column parent_id or a man_track.txt beside it."
        )
    track = sheet.numbers(track_column)
    is_whole = track % 1 == 0
    if not is_whole.all():
        sheet.refuse(int(is_whole.argmin()), f"has no whole number in the column {track_column}.")
    if parent_column is None:
        parent_of = dict(born_in_division(read_tracks(lineage_file))[:, [0, 3]].tolist())
        return track, np.array([parent_of.get(int(track_id), np.nan) for track_id in track])
    parent = sheet.numbers(parent_column)
    # A track that is numbered 0 has at most two daughters. With more, that number stands for no parent.
    zero_means_none = len(np.unique(track[parent == 0])) > 2
    if zero_means_none:
        parent = np.where(parent == 0, np.nan, parent)
    return track, parent


def _across_gaps(tracks: Ints) -> dict[int, int]:
    """An only child is its parent again, after a gap. For each, the first label of its cell."""
    only_children = tracks[(tracks[:, 3] > 0) & ~np.isin(tracks[:, 0], born_in_division(tracks)[:, 0])]
    same_cell: dict[int, int] = {}
    for label, _, _, parent in only_children[only_children[:, 1].argsort()].tolist():
        same_cell[label] = same_cell.get(parent, parent)
    return same_cell


def _renamed(labels: Ints, names: dict[int, int]) -> Ints:
    return np.array([names.get(label, label) for label in labels.tolist()], np.int64)
