"""Links stored detections again under many settings, as in the paper's sensitivity study."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamtrack.errors import StreamtrackError
from streamtrack.evaluation.boxes import BoxJudge
from streamtrack.evaluation.evaluate import Judge
from streamtrack.linking.linker import Linker
from streamtrack.linking.weights import LinkWeights
from streamtrack.runs.slices import FrameSlice
from streamtrack.settings import Settings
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


@dataclass(frozen=True)
class Trial:
    changes: dict[str, Any]
    settings: Settings
    scores: dict[str, Any]


def relink(
    slices: Sequence[FrameSlice], settings: Settings, weights: LinkWeights | None = None
) -> tuple[list[FrameSlice], list[Update]]:
    """The same frames with the rows that these settings give, and what the linker said on the way."""
    linker, updates = Linker(settings, weights), []
    kept = [np.flatnonzero(piece.detections.score >= (settings.min_score or 0)) for piece in slices]
    for piece, index in zip(slices, kept, strict=True):
        if not piece.missing:
            updates.append(linker.step(piece.detections.subset(index), piece.frame, piece.time_s))
    updates.append(linker.finish())
    rows = Rows.concat([update.committed for update in updates])
    cuts = rows.frame.searchsorted(np.arange(len(slices) + 1))
    relinked = []
    for piece, index in zip(slices, kept, strict=True):
        own = rows[cuts[piece.frame] : cuts[piece.frame + 1]]
        relinked.append(replace(piece, rows=replace(own, detections=np.append(index, -1)[own.detections])))
    return relinked, updates


def score_relinked(judge: Judge | BoxJudge, slices: Sequence[FrameSlice], shapes: bool = False) -> dict[str, Any]:
    highest = max((int(piece.rows.track_id.max(initial=0)) for piece in slices), default=0)
    return judge.evaluate(slices, highest, shapes).scores


def trials(
    slices: Sequence[FrameSlice],
    judge: Judge | BoxJudge,
    base: Settings,
    weights: LinkWeights | None,
    count: int,
    seed: int,
) -> Iterator[Trial]:
    """The settings as they are, then random ones. Each value of a setting comes up about equally often."""
    rng, choices = np.random.default_rng(seed), dict(CHOICES["learned" if base.method == "learned" else "paper"])
    scores = np.concatenate([piece.detections.score for piece in slices])
    # A threshold below the run's own would change the run, but not these detections.
    choices["min_score"] = [value for value in choices["min_score"] if value >= scores.min(initial=1) - 0.01]
    if len(np.unique(scores)) < 2:
        choices["min_score"] = []
    orders = {
        name: rng.permutation(np.resize(values, count - 1)).tolist() for name, values in choices.items() if values
    }
    for k in range(-1, count - 1):
        changes = {name: values[k] for name, values in orders.items() if k >= 0}
        delay = max(base.delay_frames, changes.get("max_gap_frames", 0))
        settings = base.changed(changes | {"delay_frames": delay})
        yield Trial(changes, settings, score_relinked(judge, relink(slices, settings, weights)[0]))


def merit(trial: Trial, measure: str) -> float:
    if trial.scores.get(measure) is None or measure in ("AOGM", "IDSW", "FN", "FP") or measure.endswith("_divisions"):
        usable = [k for k, v in trial.scores.items() if isinstance(v, float) and k != "AOGM"]
        raise StreamtrackError(f"This truth gives no score {measure!r}. Choose --measure from: {', '.join(usable)}.")
    return float(trial.scores[measure])


def influence(done: Sequence[Trial], measure: str) -> dict[str, dict[Any, float]]:
    """For each setting and value: how far the mean score with that value lies from the mean of all.

    Settings are drawn independently, so these are the Shapley values of an additive model of the score.
    """
    varied = [trial for trial in done if trial.changes]
    mean = np.mean([merit(trial, measure) for trial in varied or done])
    seen: dict[str, dict[Any, list[float]]] = defaultdict(lambda: defaultdict(list))
    for trial in varied:
        for name, value in trial.changes.items():
            seen[name][value].append(merit(trial, measure))
    return {name: {v: float(np.mean(values[v]) - mean) for v in sorted(values)} for name, values in seen.items()}
