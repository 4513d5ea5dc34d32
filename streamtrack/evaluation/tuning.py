"""Links stored detections again under many settings, as in Kirsten and Jung's sensitivity study."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamtrack.errors import StreamtrackError
from streamtrack.evaluation.evaluate import evaluate
from streamtrack.evaluation.matching import Scores
from streamtrack.linking.linker import Linker
from streamtrack.linking.weights import LinkWeights
from streamtrack.runs.slices import FrameSlice
from streamtrack.settings import Settings
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.updates import Rows, Update

DECAYS = [5, 30, 55, 105, 205, 405, 705, 980]
CHOICES: dict[str, dict[str, list[Any]]] = {
    "learned": {
        "min_score": [0.25, 0.4, 0.5, 0.6],
        "max_gap_frames": [0, 1, 2, 3, 4, 5],
        "max_step_diameters": [1.0, 2.0, 3.0, 5.0],
        "division_bias": [0.3, 1.0, 2.0, 5.0, 15.0],
        "drop_odds": [1.0, 4.0, 15.0, 1000.0],
    },
    "paper": {
        "min_score": [0.4, 0.5, 0.6, 0.7, 0.8, 0.9],
        "max_gap_frames": [0, 1, 2, 3, 4, 5, 6, 7],
        "paper.link_decay": DECAYS,
        "paper.mitosis_decay": DECAYS,
        "paper.false_below_score": [0.5, 0.6, 0.7, 0.8, 0.9],
    },
}
"""The values that are tried for each setting, by linking method."""
NO_MEASURES = ("AOGM", "IDSW", "FN", "FP", "true_divisions", "found_divisions")
"""The scores that are counts or costs, of which more is not better."""


@dataclass(frozen=True)
class Trial:
    """One set of settings that was tried, and its scores."""

    changes: dict[str, Any]
    """The settings that were drawn at random. The trial of the run's own settings has none."""
    settings: Settings
    scores: Scores

    def score(self, measure: str) -> float:
        """Return the score of this name, or raise an error if it is none that can be tuned for."""
        if self.scores.get(measure) is None or measure in NO_MEASURES:
            usable = [name for name, value in self.scores.items() if isinstance(value, float) and name != "AOGM"]
            raise StreamtrackError(
                f"This truth gives no score {measure!r}. Choose --measure from: {', '.join(usable)}."
            )
        return float(self.scores[measure])


def relink(
    slices: Sequence[FrameSlice], settings: Settings, weights: LinkWeights | None = None
) -> tuple[list[FrameSlice], list[Update]]:
    """Link the frames' detections again. Returns the frames with their new rows, and the linker's updates."""
    kept_by_frame = [np.flatnonzero(old.detections.score >= (settings.min_score or 0)) for old in slices]
    linker = Linker(settings, weights)
    updates = []
    for old, kept in zip(slices, kept_by_frame, strict=True):
        if not old.missing:
            updates.append(linker.step(old.detections.subset(kept), old.frame, old.time_s))
    updates.append(linker.finish())

    all_rows = Rows.concat([update.committed for update in updates])
    frame_starts = all_rows.frame.searchsorted(np.arange(len(slices) + 1))
    relinked = []
    for old, kept in zip(slices, kept_by_frame, strict=True):
        rows = all_rows[frame_starts[old.frame] : frame_starts[old.frame + 1]]
        # The rows count among the kept detections, and must count among all. -1 stays "no detection".
        stored_index = np.append(kept, -1)[rows.detections]
        relinked.append(replace(old, rows=replace(rows, detections=stored_index)))
    return relinked, updates


def trials(
    slices: Sequence[FrameSlice],
    truth: GroundTruth,
    margin_px: int,
    base: Settings,
    weights: LinkWeights | None,
    count: int,
    seed: int,
) -> Iterator[Trial]:
    """Yield `count` trials: first the `base` settings as they are, and then random changes to them."""
    for changes in [{}, *_random_changes(_choices(slices, base), count - 1, seed)]:
        delay_frames = max(base.delay_frames, changes.get("max_gap_frames", 0))
        settings = base.changed(changes | {"delay_frames": delay_frames})
        relinked, _ = relink(slices, settings, weights)
        yield Trial(changes, settings, evaluate(relinked, truth, margin_px, score_outlines=False).scores)


def influence(done: Sequence[Trial], measure: str) -> dict[str, dict[Any, float]]:
    """For each setting and value, return how far the mean score with that value lies from the mean of all trials.

    Settings are drawn independently, so these are the Shapley values of an additive model of the score.
    """
    varied = [trial for trial in done if trial.changes]
    overall_mean = np.mean([trial.score(measure) for trial in varied or done])
    scores_by_setting: dict[str, dict[Any, list[float]]] = defaultdict(lambda: defaultdict(list))
    for trial in varied:
        for setting, value in trial.changes.items():
            scores_by_setting[setting][value].append(trial.score(measure))

    effects = {}
    for setting, by_value in scores_by_setting.items():
        effects[setting] = {value: float(np.mean(by_value[value]) - overall_mean) for value in sorted(by_value)}
    return effects


def _choices(slices: Sequence[FrameSlice], base: Settings) -> dict[str, list[Any]]:
    """Return the values that are worth trying for each setting, on these detections."""
    choices = dict(CHOICES["learned" if base.method == "learned" else "paper"])
    detection_scores = np.concatenate([frame_slice.detections.score for frame_slice in slices])
    # A threshold below the run's own would change the run, but not these detections.
    lowest_useful = detection_scores.min(initial=1) - 0.01
    choices["min_score"] = [value for value in choices["min_score"] if value >= lowest_useful]
    if len(np.unique(detection_scores)) < 2 or not choices["min_score"]:
        del choices["min_score"]
    return choices


def _random_changes(choices: dict[str, list[Any]], count: int, seed: int) -> list[dict[str, Any]]:
    """Draw a value for every setting `count` times, so that each value comes up about equally often."""
    rng = np.random.default_rng(seed)
    draws = {setting: rng.permutation(np.resize(values, count)).tolist() for setting, values in choices.items()}
    return [{setting: values[trial] for setting, values in draws.items()} for trial in range(count)]
