"""`streamtrack evaluate` with several trackers or sequences: ranks them by sequence, by cell line and overall."""

import json
from pathlib import Path

from streamtrack.cli.phrases import count, describe_score
from streamtrack.cli.terminal import print_note, print_table
from streamtrack.errors import StreamtrackError
from streamtrack.evaluation.evaluate import evaluate
from streamtrack.evaluation.matching import Scores
from streamtrack.evaluation.ranking import MEASURES, for_missing, ranks, summarise
from streamtrack.evaluation.results import StoredResult, trackers_in
from streamtrack.truth.finding import Readers
from streamtrack.truth.ground_truth import GroundTruth

Ranking = list[Scores]
"""The scores of each tracker, with its name and its rank, best first."""


def run_ranking(
    paths: list[Path], truths: Readers, margin_px: int, measure: str, original: bool, as_json: bool
) -> None:
    """Score every tracker on every sequence, and print their ranks by `measure`."""
    if measure not in MEASURES:
        raise StreamtrackError(f"Results cannot be ranked by {measure!r}. Choose from: {', '.join(MEASURES)}.")
    scores = _score_trackers(trackers_in(paths, truths), truths, margin_px, original)
    summaries = {tracker: summarise(by_sequence) for tracker, by_sequence in scores.items()}
    sequences = _rank_each({tracker: summary.sequences for tracker, summary in summaries.items()}, measure)
    cell_lines = _rank_each({tracker: summary.lines for tracker, summary in summaries.items()}, measure)
    overall = _rank({tracker: summary.overall for tracker, summary in summaries.items()}, measure)
    if as_json:
        print(json.dumps({"ranked_by": measure, "overall": overall, "cell_lines": cell_lines, "sequences": sequences}))
        return
    _print_rankings("Sequence", sequences)
    _print_rankings("Cell line", cell_lines)
    _print_rankings("Overall", {"": overall})
    print(f"Ranked by {measure}. Overall is the mean of the cell lines, and each line that of its sequences.")


def _score_trackers(
    trackers: dict[str, dict[str, StoredResult]], truths: Readers, margin_px: int, original: bool
) -> dict[str, dict[str, Scores]]:
    """The scores by tracker and then by sequence. `trackers` holds the results in the same way."""
    scores: dict[str, dict[str, Scores]] = {tracker: {} for tracker in trackers}
    for name, read in truths.items():
        truth = read()
        if truth.lineage_only:
            print_note(f"{name} has no gt/gt.txt, so it is left out for every tracker.")
            continue
        print_note(truth.coverage())
        for tracker, sequence_scores in _score_sequence(trackers, name, truth, margin_px, original).items():
            scores[tracker][name] = sequence_scores
    if not any(scores.values()):
        raise StreamtrackError("No sequence of the truth has its boxes. Give one with gt/gt.txt.")
    return scores


def _score_sequence(
    trackers: dict[str, dict[str, StoredResult]], name: str, truth: GroundTruth, margin_px: int, original: bool
) -> dict[str, Scores]:
    """The scores of each tracker on one sequence. A tracker with no result for it is scored as finding nothing."""
    scores = {}
    for tracker, results in trackers.items():
        if name not in results:
            continue
        try:
            result = results[name].read_for(truth, original)
            scores[tracker] = evaluate(result, truth, margin_px, score_outlines=False).scores
        except StreamtrackError as error:
            raise StreamtrackError(f"{tracker}, {name}: {error}") from error
    if len(scores) == len(trackers):
        return scores
    empty_scores = evaluate(GroundTruth.empty(name), truth, margin_px, score_outlines=False).scores
    missing_scores = for_missing(empty_scores, scores.values())
    return {tracker: scores.get(tracker, missing_scores) for tracker in trackers}


def _rank(scores: dict[str, Scores], measure: str) -> Ranking:
    return [{"rank": rank, "tracker": tracker} | scores[tracker] for tracker, rank in ranks(scores, measure).items()]


def _rank_each(scores: dict[str, dict[str, Scores]], measure: str) -> dict[str, Ranking]:
    """Rank the trackers on each sequence or cell line. `scores` is by tracker, and then by that name."""
    rankings = {}
    for name in next(iter(scores.values())):
        rankings[name] = _rank({tracker: by_name[name] for tracker, by_name in scores.items()}, measure)
    return rankings


def _print_rankings(title: str, rankings: dict[str, Ranking]) -> None:
    rows = []
    for name, ranking in rankings.items():
        for entry in ranking:
            values = [describe_score(entry[measure]) for measure in MEASURES]
            missing = f"{count(entry['missing'], 'result')} missing" if entry.get("missing") else ""
            rows.append([name, entry["tracker"], str(entry["rank"]), *values, missing])
    print_table([title, "Tracker", "Rank", *MEASURES, ""], rows, text_columns=2)
    print()
