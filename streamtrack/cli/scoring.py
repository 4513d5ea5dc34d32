"""What `evaluate` and `tune` print."""

import csv
import json
from collections import Counter
from dataclasses import astuple, fields
from pathlib import Path

from streamtrack.atomic import new_output
from streamtrack.cli.comparing import run_ranking
from streamtrack.cli.counting import note
from streamtrack.cli.wording import count
from streamtrack.detection.loading import load_model
from streamtrack.errors import StreamtrackError, require_new
from streamtrack.evaluation.mistakes import Mistake, stretches
from streamtrack.evaluation.results import Result, judge_of, results_in
from streamtrack.evaluation.tuning import influence, merit, trials
from streamtrack.linking.weights import weights_of
from streamtrack.pipeline.upgrade import weights_origin
from streamtrack.runs.format import is_run
from streamtrack.runs.origin import is_same
from streamtrack.runs.reader import open_run
from streamtrack.settings import Settings
from streamtrack.sources.challenge import Annotations
from streamtrack.sources.folder.seqinfo import is_sequence
from streamtrack.truth.finding import Readers, at, find
from streamtrack.truth.sequence import Sequence

CALIBRATION = ("pixel_size_um", "z_step_um", "interval_min")
MEANINGS = {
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
    truth: Path,
    margin_px: int,
    as_json: bool,
    errors: Path | None,
    original: bool,
    measure: str,
) -> None:
    require_new(errors)
    truths, path = _truths(truth, position), paths[0]
    one = path.is_file() or is_run(path) or is_sequence(path)
    if len(paths) > 1 or len(truths) > 1 or not (one or at(truth)):
        if errors or position:
            raise StreamtrackError("--errors and --position are for one result and one sequence. Give those.")
        run_ranking(paths, truths, margin_px, measure, original, as_json)
        return
    named = Result(path, position) if position else next(iter(results_in(path, truths).values()), Result(path))
    result = named.judged(judge_of(_only(truths, truth), margin_px), original)
    if errors:
        with new_output(errors) as draft, draft.open("x", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([[field.name for field in fields(Mistake)], *map(astuple, result.mistakes)])
    if as_json:
        print(json.dumps(result.scores))
        return
    if result.mistakes and not errors:
        print(f"{'frame':>9}  {'error':<16}{'x':>7}{'y':>7}{'true id':>9}{'track':>7}")
        for m, last in stretches(result.mistakes):
            span = f"{m.frame}" + f"-{last}" * (last > m.frame)
            print(f"{span:>9}  {m.kind:<16}{m.x_px:>7.0f}{m.y_px:>7.0f}{m.true_id or '':>9}{m.track_id or '':>7}")
        print()
    for name, meaning in MEANINGS.items():
        if name in result.scores:
            value = result.scores[name]
            print(f"{name:<19}{'-' if value is None else f'{value:.4f}':>7}  {meaning}".rstrip())
    kinds = Counter(mistake.kind for mistake in result.mistakes).most_common()
    print(f"\n{count(len(result.mistakes), 'error')}" + "".join(f"; {kind}: {number}" for kind, number in kinds))


def run_tune(
    path: Path,
    position: str | None,
    truth: Path,
    margin_px: int,
    number: int,
    measure: str,
    method: str | None,
    model: Path | None,
    output: Path | None,
) -> None:
    require_new(output)
    origin, run = open_run(path).facts()["origin"], open_run(path, position, original=True).position()
    stored = {name: value for name, value in run.facts().get("settings", {}).items() if name in Settings.model_fields}
    base = Settings(**stored).changed({"method": method} if method else {})
    file = load_model(model, "cpu").file
    weights = weights_of(file.link_weights)
    if base.method == origin.get("method") == "learned" and not is_same(origin["link weights"], weights_origin(file)):
        raise StreamtrackError(f"{path} was linked with other weights. Give the --model that it was tracked with.")
    judge, done = judge_of(_only(_truths(truth, position or run.name), truth), margin_px), []
    for trial in trials(list(run.slices(masks=True)), judge, base, weights, number, seed=0):
        done.append(trial)
        changes = ", ".join(f"{name} {value:g}" for name, value in trial.changes.items()) or "the run's own settings"
        print(f"{len(done):>3}/{number}  {measure} {merit(trial, measure):.4f}  {changes}", flush=True)

    print(f"\nInfluence on {measure}, as each value's mean distance from the mean:")
    effects = influence(done, measure)
    for name in sorted(effects, key=lambda name: min(effects[name].values()) - max(effects[name].values())):
        print(f"  {name:<24}" + "  ".join(f"{value:g}: {effect:+.4f}" for value, effect in effects[name].items()))
    best = max(done, key=lambda trial: merit(trial, measure))
    print(f"\nBest: {measure} {merit(best, measure):.4f}, against {merit(done[0], measure):.4f} as it was.")
    print("That score is flattered by the search. Check these settings on another movie.")
    # The next movie has its own calibration.
    text = best.settings.changed({name: origin[name] for name in CALIBRATION}).to_toml()
    print(text or "(the defaults)")
    if output:
        with new_output(output) as draft:
            draft.write_text(text + "\n", "utf-8")
        print(f"Wrote {output}. Use it with: streamtrack track --settings {output}")


def _truths(path: Path, position: str | None) -> Readers:
    """Of several, only the one that is named as the position, if there is one."""
    every = find(path)
    return {name: read for name, read in every.items() if position and f"/{name}".endswith(f"/{position}")} or every


def _only(truths: Readers, path: Path) -> Sequence | Annotations:
    if len(truths) > 1:
        raise StreamtrackError(f"{path} holds {len(truths)} sequences. Give the one that was tracked.")
    truth = next(iter(truths.values()))()
    note(truth.coverage() if isinstance(truth, Sequence) else "")
    return truth
