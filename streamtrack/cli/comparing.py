"""The tables of `stats`, and of `evaluate` for several results."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path

from streamtrack.cli.wording import count, printable
from streamtrack.errors import StreamtrackError
from streamtrack.evaluation.ranking import MEASURES, Scores, for_missing, ranks, summarise
from streamtrack.evaluation.results import judge_of, trackers_in
from streamtrack.truth import statistics
from streamtrack.truth.finding import Readers, as_sequence, find
from streamtrack.truth.sequence import Cells, Sequence, by_cell_line, tracks_of


def run_stats(paths: list[Path], as_json: bool) -> None:
    sequences: dict[str, statistics.Counts] = {}
    for path in paths:
        for name, read in find(path).items():
            if name in sequences:
                raise StreamtrackError(f"There are two sequences called {name}. Give each once, or rename one.")
            sequences[name] = statistics.count(as_sequence(name, read()))
            if sequences[name]["boxes"] is None:
                _note(f"{name} has no gt/gt.txt, so it is left out of the boxes and the density.")
    lines = {line: statistics.together(own) for line, own in by_cell_line(sequences).items()}
    overall = statistics.together(lines.values())
    if as_json:
        print(json.dumps({"overall": overall, "cell_lines": lines, "sequences": sequences}))
        return
    rows = (
        [line, *("-" if v is None else f"{v:,.{2 if name == 'density' else 0}f}" for name, v in own.items())]
        for line, own in [*lines.items(), ("Overall", overall)]
    )
    _print(["Cell line", "Sequences", "Tracks", "Frames", "Video (s)", "Divisions", "Boxes", "Density"], rows)


def run_ranking(
    paths: list[Path], truths: Readers, margin_px: int, measure: str, original: bool, as_json: bool
) -> None:
    if measure not in MEASURES:
        raise StreamtrackError(f"Results cannot be ranked by {measure!r}. Choose from: {', '.join(MEASURES)}.")
    trackers = trackers_in(paths, truths)
    scores: dict[str, dict[str, Scores]] = {tracker: {} for tracker in trackers}
    for name, read in truths.items():
        if isinstance(truth := read(), Sequence) and truth.boxless:
            _note(f"{name} has no gt/gt.txt, so it is left out for every tracker.")
            continue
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
        _print([title, "Tracker", "Rank", *MEASURES, ""], rows, 2)
        print()
    print(f"Ranked by {measure}. Overall is the mean of the cell lines, and each line that of its sequences.")


def _ranked_row(group: str, own: Scores) -> list[str]:
    values = ("-" if own[name] is None else f"{own[name]:.4f}" for name in MEASURES)
    missing = f"{count(own['missing'], 'result')} missing" if own.get("missing") else ""
    return [group, own["tracker"], str(own["rank"]), *values, missing]


def _print(header: list[str], rows: Iterable[list[str]], words: int = 1) -> None:
    """The first `words` columns are set to the left."""
    every = [list(map(printable, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*every, strict=True)]
    for row in every:
        cells = (f"{cell:{'<' if k < words else '>'}{widths[k]}}" for k, cell in enumerate(row))
        print("  ".join(cells).rstrip())


def _note(text: str) -> None:
    print(printable(text), file=sys.stderr)
