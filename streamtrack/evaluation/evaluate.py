"""Scores rows against the challenge's annotations. py-ctcmetrics computes every measure that it has."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from ctc_metrics.metrics import seg
from ctc_metrics.scripts.evaluate import calculate_metrics

from streamtrack.columns import Floats, Ints
from streamtrack.detection.decode import Peaks
from streamtrack.detection.outlines import paint_ellipses
from streamtrack.errors import StreamtrackError
from streamtrack.evaluation.comparison import Comparison, Evaluation
from streamtrack.evaluation.matching import Marked, Matches
from streamtrack.evaluation.mistakes import Node
from streamtrack.evaluation.shapes import DetectionTally, box_ellipses
from streamtrack.runs.slices import FrameSlice
from streamtrack.runs.stretches import Stretches
from streamtrack.sources.challenge import Annotations
from streamtrack.sources.movies.tiff import read_tiff
from streamtrack.truth.runs import as_slices
from streamtrack.truth.sequence import Sequence

LIBRARY_SCORES = ("DET", "LNK", "TRA", "CT", "CCA", "MOTA", "IDF1", "IDP", "IDR")
LIBRARY_COUNTS = ("AOGM", "IDSW")
HIGHEST_LABEL = 10**6
"""Higher ids are painted under other labels, since pixels are counted by label."""


class Judge:
    """Reads the annotations once, and then scores any number of results."""

    needs_masks = True

    def __init__(self, annotations: Annotations, margin_px: int = 0) -> None:
        self._annotations, self._margin_px = annotations, margin_px
        self._markers = [Marked.of(annotations.read_markers(t)) for t in range(len(annotations.markers))]
        listed = {(t, label) for label, first, last, _ in annotations.tracks.tolist() for t in _frames(first, last)}
        painted = {(t, label) for t, marked in enumerate(self._markers) for label in marked.labels.tolist()}
        if listed != painted:
            frame, label = min(listed ^ painted)
            raise StreamtrackError(
                f"The annotations disagree with themselves: in frame {frame}, label {label} is in only one of "
                "man_track.txt and the marker image. Correct them."
            )

    def evaluate(self, slices: Iterable[FrameSlice], highest_id: int, shapes: bool = True) -> Evaluation:
        """`slices` hold masks and all rows, margin or not. Without `shapes`, outlines are not scored."""
        stretches, matches, outlines = Stretches(highest_id), Matches(), _Outlines(self._annotations, self._margin_px)
        places: list[tuple[Ints, Floats]] = []
        renamed: dict[int, int] = {}
        for whole in slices:
            if whole.frame >= len(self._markers) or whole.shape != self._markers[whole.frame].shape:
                raise self._mismatch(f"a frame {whole.frame} of {whole.shape}")
            piece = whole.without_margin(self._margin_px)
            labels = stretches.label(piece.frame, piece.rows)
            renamed.update(zip(labels.tolist(), piece.rows.track_id.tolist(), strict=True))
            image = piece.paint(labels.astype(np.int32))
            matches.add(self._markers[piece.frame], image, labels)
            places.append((labels, piece.rows.centre_px))
            if shapes:
                outlines.add(piece, image, labels, self._markers[piece.frame])
        if len(places) != len(self._markers):
            raise self._mismatch(f"{len(places)} frames")

        def true_at(node: Node) -> Floats:
            marked = self._markers[node[0]]
            return np.asarray(marked.centre_px[marked.labels.searchsorted(node[1])])

        def found_at(node: Node) -> Floats:
            return np.asarray(places[node[0]][1][places[node[0]][0] == node[1]][0])

        table = stretches.table()
        compared = Comparison(self._annotations.tracks, table, matches)
        scores = _library_scores(table, self._annotations.tracks, matches) | compared.division_scores()
        scores |= outlines.measures() if shapes else {}
        mistakes = compared.mistakes(true_at, found_at)
        return Evaluation(scores, [replace(m, track_id=renamed.get(m.track_id, m.track_id)) for m in mistakes])

    def score(self, result: Sequence) -> Evaluation:
        """Boxes are painted as their inscribed ellipses."""
        length, shape = len(self._markers), self._markers[0].shape
        if result.length > length or len(shape) != 2:
            raise self._mismatch(f"{result.length} flat frames")
        ids = result.cells.track_id
        return self.evaluate(as_slices(result, length, shape), int(ids[ids < HIGHEST_LABEL].max(initial=0)))

    def _mismatch(self, what: str) -> StreamtrackError:
        return StreamtrackError(
            f"The run has {what}, but the truth has {len(self._markers)} frames of {self._markers[0].shape}. "
            "Give the truth of the same movie, and track all of it."
        )


def _frames(first: int, last: int) -> range:
    return range(first, min(last, first + 10**6) + 1)


def _library_scores(table: Ints, true_table: Ints, matches: Matches) -> dict[str, Any]:
    if not len(table) or not len(true_table):  # the library cannot take an empty side
        return dict.fromkeys(LIBRARY_SCORES, 0.0 if len(true_table) else None) | dict.fromkeys(LIBRARY_COUNTS)
    wanted = ["DET", "LNK", "TRA", "CT", "CCA", "MOTA", "IDF1"]
    with np.errstate(all="ignore"):
        results = calculate_metrics(table, true_table, dict(vars(matches)), {}, wanted, True)
    values = {name: results[name] for name in (*LIBRARY_SCORES, *LIBRARY_COUNTS)}
    return {
        name: None if v is None or np.isnan(v) else int(v) if name == "IDSW" else float(v) for name, v in values.items()
    }


class _Outlines:
    """SEG against the gold outlines; detection against the silver ones, or the gold ones if there are none."""

    def __init__(self, annotations: Annotations, margin_px: int) -> None:
        self._gold, self._most, self._margin_px = annotations.gold, annotations.silver or annotations.gold, margin_px
        self._matches = {name: Matches() for name in ("SEG", "ellipse_SEG", "EBB_SEG")}
        self._tally = DetectionTally()

    def add(self, piece: FrameSlice, image: Ints, labels: Ints, markers: Marked) -> None:
        found, flat = piece.detections, image.ndim == 2
        if piece.frame in self._gold:
            gold = Marked.of(read_tiff(self._gold[piece.frame], image.shape))
            self._matches["SEG"].add(gold, image, labels)
            if flat:
                ours = Peaks(piece.rows.centre_px, piece.rows.covariance_px2, piece.rows.confidence)
                self._matches["ellipse_SEG"].add(gold, paint_ellipses(ours, image.shape), labels)
                self._matches["EBB_SEG"].add(gold, paint_ellipses(box_ellipses(gold), image.shape), labels)
        if piece.frame in self._most and flat:
            outlines = read_tiff(self._most[piece.frame], image.shape)
            excused = ~piece.detections_within(self._margin_px)
            if found.masks is not None:
                covered, owner, _ = markers.cover(found.masks.paint(np.arange(1, len(found) + 1), image.shape))
                excused[owner[~np.isin(covered, markers.cover(outlines)[0])] - 1] = True
            self._tally.add(found, box_ellipses(Marked.of(outlines)), excused)

    def measures(self) -> dict[str, float | None]:
        overlap = {name: seg(m.labels_ref, m.ious) if m.ious else None for name, m in self._matches.items()}
        return overlap | self._tally.measures()
