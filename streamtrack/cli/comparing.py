"""What `evaluate` prints for several results."""

import json
from pathlib import Path

from streamtrack.cli.counting import note, print_columns
from streamtrack.cli.wording import count
from streamtrack.errors import StreamtrackError
from streamtrack.evaluation.ranking import MEASURES, Scores, for_missing, ranks, summarise
from streamtrack.evaluation.results import judge_of, trackers_in
from streamtrack.truth.finding import Readers
from streamtrack.truth.sequence import Cells, Sequence, tracks_of


def run_ranking(
    paths: list[Path], truths: Readers, margin_px: int, measure: str, original: bool, as_json: bool
) -> None:
    if measure not in MEASURES:
        raise StreamtrackError(f"Results cannot be ranked by {measure!r}. Choose from: {', '.join(MEASURES)}.")
    trackers = trackers_in(paths, truths)
    scores: dict[str, dict[str, Scores]] = {tracker: {} for tracker in trackers}
    for name, read in truths.items():
        if isinstance(truth := read(), Sequence) and truth.boxless:
            note(f"{name} has no gt/gt.txt, so it is left out for every tracker.")
            continue
        note(truth.coverage() if isinstance(truth, Sequence) else "")
        judge, given = judge_of(truth, margin_px), {}
        for tracker, results in trackers.items():
            try:
                if name in results:
                    given[tracker] = results[name].judged(judge, original, shapes=False).scores
            except StreamtrackError as error:
                raise StreamtrackError(f"{tracker}, {name}: {error}") from error
        if given.keys() != trackers.keys():
            empty = judge.score(Sequence(name, 0, None, Cells.none(), tracks_of(Cells.none(), {}))).scores
            given = dict.fromkeys(trackers, for_missing(empty, given.values())) | given
        for tracker, own in given.items():
            scores[tracker][name] = own
    if not any(scores.values()):
        raise StreamtrackError("No sequence of the truth has its boxes. Give one with gt/gt.txt.")

    summaries = {tracker: summarise(own) for tracker, own in scores.items()}

    def ranked(own: dict[str, Scores]) -> list[Scores]:
        return [{"rank": rank, "tracker": tracker} | own[tracker] for tracker, rank in ranks(own, measure).items()]

    first = next(iter(summaries.values()))
    sequences = {name: ranked({k: s.sequences[name] for k, s in summaries.items()}) for name in first.sequences}
    lines = {name: ranked({k: s.lines[name] for k, s in summaries.items()}) for name in first.lines}
    overall = ranked({k: s.overall for k, s in summaries.items()})
    if as_json:
        print(json.dumps({"ranked_by": measure, "overall": overall, "cell_lines": lines, "sequences": sequences}))
        return
    for title, groups in {"Sequence": sequences, "Cell line": lines, "Overall": {"": overall}}.items():
        rows = (_ranked_row(name, own) for name, group in groups.items() for own in group)
        print_columns([title, "Tracker", "Rank", *MEASURES, ""], rows, 2)
        print()
    print(f"Ranked by {measure}. Overall is the mean of the cell lines, and each line that of its sequences.")


def _ranked_row(group: str, own: Scores) -> list[str]:
    values = ("-" if own[name] is None else f"{own[name]:.4f}" for name in MEASURES)
    missing = f"{count(own['missing'], 'result')} missing" if own.get("missing") else ""
    return [group, own["tracker"], str(own["rank"]), *values, missing]
