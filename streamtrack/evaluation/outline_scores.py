"""Scores outlines against the challenge's: SEG, and Kirsten and Jung's measures of ellipses and of detection."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from ctc_metrics.metrics import seg
from scipy.spatial import KDTree

from streamtrack.columns import Array, Bools, Floats, Ints
from streamtrack.detection.decode import Peaks
from streamtrack.detection.outlines import paint_ellipses
from streamtrack.detections import Detections
from streamtrack.ellipses import BOX_SPREAD, covariance_from_axes, hellinger
from streamtrack.evaluation.matching import Matches, Scores
from streamtrack.runs.slices import FrameSlice
from streamtrack.sources.movies.tiff import read_tiff
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.truth.label_image import LabelImage

MATCH_DISTANCE = 0.5
"""A detection matches a true ellipse at a Hellinger distance under this."""
MIN_SCORE = 0.5
"""P50 and R50 count the detections from this score up."""


class OutlineScores:
    """Adds up SEG against the gold outlines, and detection against the silver ones, or the gold if there are none."""

    def __init__(self, truth: GroundTruth, margin_px: int) -> None:
        self._truth = truth
        self._margin_px = margin_px
        self._matches = {name: Matches() for name in ("SEG", "ellipse_SEG", "EBB_SEG")}
        self._detections = DetectionTally()

    def add_frame(self, frame_slice: FrameSlice, image: Array, labels: Ints) -> None:
        """Add a frame of the result, which `image` shows with these `labels` for its rows."""
        frame = frame_slice.frame
        is_flat = image.ndim == 2
        if frame in self._truth.gold:
            gold = LabelImage.of(read_tiff(self._truth.gold[frame], image.shape))
            self._matches["SEG"].add_frame(gold, image, labels)
            if is_flat:
                rows = frame_slice.rows
                ellipses = Peaks(rows.centre_px, rows.covariance_px2, rows.confidence)
                self._matches["ellipse_SEG"].add_frame(gold, paint_ellipses(ellipses, image.shape), labels)
                self._matches["EBB_SEG"].add_frame(gold, paint_ellipses(box_ellipses(gold), image.shape), labels)

        outline_files = self._truth.silver or self._truth.gold
        if frame in outline_files and is_flat:
            outlines = read_tiff(outline_files[frame], image.shape)
            true_ellipses = box_ellipses(LabelImage.of(outlines))
            self._detections.add(frame_slice.detections, true_ellipses, self._excused(frame_slice, outlines))

    def scores(self) -> Scores:
        """Return the scores of the frames added so far."""
        scores: Scores = {}
        for name, matches in self._matches.items():
            scores[name] = seg(matches.labels_ref, matches.ious) if matches.ious else None
        return scores | self._detections.scores()

    def _excused(self, frame_slice: FrameSlice, outlines: Array) -> Bools:
        """Tell which detections lie in the margin, or on a marked cell that has no outline."""
        is_excused = ~frame_slice.detections_within(self._margin_px)
        detections = frame_slice.detections
        if detections.masks is not None:
            markers = self._truth.markers[frame_slice.frame]
            detected = markers.covered_by(detections.masks.paint(np.arange(1, len(detections) + 1), outlines.shape))
            has_outline = np.isin(detected.objects, markers.covered_by(outlines).objects)
            is_excused[detected.result_labels[~has_outline] - 1] = True
        return is_excused


def box_ellipses(outlines: LabelImage) -> Peaks:
    """Return the ellipse inscribed in each outline's smallest rectangle, as in Kirsten and Jung's ground truth."""
    runs = outlines.masks[np.argsort(outlines.masks.owner, kind="stable")]
    run_y, run_x = np.unravel_index(runs.start, outlines.shape)
    run_ends = np.stack([run_x, run_y, run_x + runs.length - 1, run_y], axis=1).astype(np.int32)
    rectangles = []
    for ends in np.split(run_ends, np.bincount(runs.owner).cumsum())[:-1]:
        centre, size, angle = cv2.minAreaRect(ends.reshape(-1, 2))
        rectangles.append((*centre, *size, angle))
    x, y, width, height, angle_deg = np.array(rectangles).reshape(-1, 5).T
    # The rectangles run through the centres of the outermost pixels, so each side is one pixel short.
    covariance = covariance_from_axes(width + 1, height + 1, np.radians(angle_deg))
    return Peaks(np.column_stack([y, x]), covariance, np.ones(len(x)))


@dataclass
class DetectionTally:
    """Adds up the precision and recall of the raw detections, before any linking."""

    detection_scores: list[Floats] = field(default_factory=list)
    hits: list[Bools] = field(default_factory=list)
    true_count: int = 0

    def add(self, detections: Detections, truth: Peaks, is_excused: Bools) -> None:
        """Add a frame. An excused detection that matches nothing counts neither for nor against the detector."""
        is_hit = np.zeros(len(detections), bool)
        if len(detections) and len(truth):
            nearest = np.asarray(KDTree(truth.centre).query(detections.centre_px)[1])
            distance = hellinger(
                detections.centre_px - truth.centre[nearest],
                detections.covariance_px2 * BOX_SPREAD,
                truth.covariance[nearest] * BOX_SPREAD,
            )
            close = np.flatnonzero(distance < MATCH_DISTANCE)
            best_first = close[np.argsort(-detections.score[close], kind="stable")]
            first_for_each_cell = np.unique(nearest[best_first], return_index=True)[1]
            is_hit[best_first[first_for_each_cell]] = True
        is_counted = is_hit | ~is_excused
        self.detection_scores.append(detections.score[is_counted])
        self.hits.append(is_hit[is_counted])
        self.true_count += len(truth)

    def scores(self) -> Scores:
        """Return AP50, P50 and R50. AP50 is the area under the precision-recall curve, made never to rise."""
        if not self.true_count:
            return dict.fromkeys(("AP50", "P50", "R50"))
        detection_scores = np.concatenate(self.detection_scores)
        is_hit = np.concatenate(self.hits)
        # Detections with equal scores enter together, so their order cannot matter.
        level = np.unique(-detection_scores, return_inverse=True)[1]
        hits_at_level = np.bincount(level, is_hit)
        precision = hits_at_level.cumsum() / np.bincount(level).cumsum()
        best_later_precision = np.maximum.accumulate(precision[::-1])[::-1]
        confident_hits = is_hit[detection_scores >= MIN_SCORE]
        return {
            "AP50": float(best_later_precision @ hits_at_level / self.true_count),
            "P50": float(confident_hits.sum() / max(len(confident_hits), 1)),
            "R50": float(confident_hits.sum() / self.true_count),
        }
