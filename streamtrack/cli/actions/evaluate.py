"""`streamtrack evaluate`: prints the errors and the scores of one result. Several go to `evaluate_several.py`."""

import csv
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, fields
from pathlib import Path

from streamtrack.atomic import new_output
from streamtrack.cli.actions.evaluate_several import run_ranking
from streamtrack.cli.ground_truth import find_truths, read_only_truth
from streamtrack.cli.phrases import count, describe_score
from streamtrack.errors import StreamtrackError, require_new
from streamtrack.evaluation.evaluate import Evaluation, evaluate
from streamtrack.evaluation.mistakes import Mistake, group_repeats
from streamtrack.evaluation.results import StoredResult, results_in
from streamtrack.runs.format import is_run
from streamtrack.sources.folder.seqinfo import is_sequence
from streamtrack.truth.finding import Readers, sequences_at

SCORE_MEANINGS = {
    "TRA": "tracking: cells and links",
    "DET": "detection",
    "LNK": "links alone",
    "division_F1": "divisions, within 1 frame",
    "division_precision": "",
    "division_recall": "",
    "whole_cycles": "cell cycles right from birth to division",
    "CT": "complete tracks",
    "CCA": "agreement of the cycle-time distributions",
    "MOTA": "CLEAR-MOT accuracy",
    "IDF1": "identity",
    "SEG": "overlap of masks with the gold outlines",
    "ellipse_SEG": "the same for our ellipses",
    "EBB_SEG": "the same for ellipses fitted to the truth",
    "AP50": "detection by Hellinger distance",
}


def run_evaluate(
    paths: list[Path],
    position: str | None,
    truth_path: Path,
    margin_px: int,
    as_json: bool,
    errors_file: Path | None,
    original: bool,
    measure: str,
) -> None:
    """Score one result against one sequence, or rank the trackers if there are several results or sequences."""
    require_new(errors_file)
    truths = find_truths(truth_path, position)
    if _is_ranking(paths, truths, truth_path):
        if errors_file or position:
            raise StreamtrackError("--errors and --position are for one result and one sequence. Give those.")
        run_ranking(paths, truths, margin_px, measure, original, as_json)
        return

    result = _find_result(paths[0], position, truths)
    truth = read_only_truth(truths, truth_path)
    evaluation = evaluate(result.read_for(truth, original), truth, margin_px)
    if errors_file:
        _write_errors(evaluation.mistakes, errors_file)
    if as_json:
        print(json.dumps(evaluation.scores))
        return
    if evaluation.mistakes and not errors_file:
        _print_errors(evaluation)
    _print_scores(evaluation)


def _is_ranking(paths: list[Path], truths: Readers, truth_path: Path) -> bool:
    """Whether trackers are ranked. A folder of results with a folder of sequences is a ranking, even of one."""
    if len(paths) > 1 or len(truths) > 1:
        return True
    is_one_result = paths[0].is_file() or is_run(paths[0]) or is_sequence(paths[0])
    return not is_one_result and not sequences_at(truth_path)


def _find_result(path: Path, position: str | None, truths: Readers) -> StoredResult:
    """The position that was asked for, or else the result that has the sequence's name, or else the path itself."""
    if position:
        return StoredResult(path, position)
    named_like_truth = results_in(path, truths)
    return next(iter(named_like_truth.values()), StoredResult(path))


def _write_errors(mistakes: Sequence[Mistake], path: Path) -> None:
    with new_output(path) as draft, draft.open("x", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(field.name for field in fields(Mistake))
        writer.writerows(map(astuple, mistakes))


def _print_errors(evaluation: Evaluation) -> None:
    """Print a line for each error. One that lasts for several frames gets a single line."""
    print(f"{'frame':>9}  {'error':<16}{'x':>7}{'y':>7}{'true id':>9}{'track':>7}")
    for mistake, last_frame in group_repeats(evaluation.mistakes):
        frames = f"{mistake.frame}-{last_frame}" if last_frame > mistake.frame else str(mistake.frame)
        place = f"{mistake.x_px:>7.0f}{mistake.y_px:>7.0f}"
        ids = f"{mistake.true_id or '':>9}{mistake.track_id or '':>7}"
        print(f"{frames:>9}  {mistake.kind:<16}{place}{ids}")
    print()


def _print_scores(evaluation: Evaluation) -> None:
    for name, meaning in SCORE_MEANINGS.items():
        if name in evaluation.scores:
            print(f"{name:<19}{describe_score(evaluation.scores[name]):>7}  {meaning}".rstrip())
    by_kind = Counter(mistake.kind for mistake in evaluation.mistakes)
    totals = [count(len(evaluation.mistakes), "error")]
    totals += [f"{kind}: {number}" for kind, number in by_kind.most_common()]
    print()
    print("; ".join(totals))
