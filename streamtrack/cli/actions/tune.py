"""`streamtrack tune`: links a run's detections again under many settings, and prints which were best."""

from pathlib import Path

from streamtrack.atomic import new_output
from streamtrack.cli.ground_truth import find_truths, read_only_truth
from streamtrack.detection.loading import load_model
from streamtrack.errors import StreamtrackError, require_new
from streamtrack.evaluation.tuning import Trial, influence, trials
from streamtrack.linking.weights import weights_of
from streamtrack.pipeline.upgrade import weights_origin
from streamtrack.runs.origin import is_same
from streamtrack.runs.position import Position
from streamtrack.runs.reader import open_run
from streamtrack.settings import Settings

CALIBRATION_SETTINGS = ("pixel_size_um", "z_step_um", "interval_min")


def run_tune(
    path: Path,
    position: str | None,
    truth_path: Path,
    margin_px: int,
    trial_count: int,
    measure: str,
    method: str | None,
    model: Path | None,
    output: Path | None,
) -> None:
    """Print the score of each trial, the influence of each setting, and the best settings. `output` saves those."""
    require_new(output)
    origin = open_run(path).metadata().origin
    tracked = open_run(path, position, original=True).position()
    settings = _stored_settings(tracked)
    if method:
        settings = settings.changed({"method": method})
    model_file = load_model(model, "cpu").file
    weights = weights_of(model_file.link_weights)
    uses_weights = settings.method == "learned" and origin.get("method") == "learned"
    if uses_weights and not is_same(origin["link weights"], weights_origin(model_file)):
        raise StreamtrackError(f"{path} was linked with other weights. Give the --model that it was tracked with.")
    truth = read_only_truth(find_truths(truth_path, position or tracked.name), truth_path)

    finished: list[Trial] = []
    for trial in trials(list(tracked.slices(masks=True)), truth, margin_px, settings, weights, trial_count, seed=0):
        finished.append(trial)
        changes = ", ".join(f"{name} {value:g}" for name, value in trial.changes.items()) or "the run's own settings"
        print(f"{len(finished):>3}/{trial_count}  {measure} {trial.score(measure):.4f}  {changes}", flush=True)
    _print_influence(finished, measure)

    best = max(finished, key=lambda trial: trial.score(measure))
    print(f"\nBest: {measure} {best.score(measure):.4f}, against {finished[0].score(measure):.4f} as it was.")
    print("That score is flattered by the search. Check these settings on another movie.")
    # The next movie has its own calibration, so only one that the user gave is kept.
    best_toml = best.settings.changed({name: origin[name] for name in CALIBRATION_SETTINGS}).to_toml()
    print(best_toml or "(the defaults)")
    if output:
        with new_output(output) as draft:
            draft.write_text(best_toml + "\n", "utf-8")
        print(f"Wrote {output}. Use it with: streamtrack track --settings {output}")


def _stored_settings(position: Position) -> Settings:
    """The settings that a position was tracked with, less any that this version does not have."""
    stored = position.metadata().settings
    return Settings(**{name: value for name, value in stored.items() if name in Settings.model_fields})


def _print_influence(finished: list[Trial], measure: str) -> None:
    """Print the effect of each value of each setting. The setting that matters most comes first."""
    effects = influence(finished, measure)

    def spread(name: str) -> float:
        return max(effects[name].values()) - min(effects[name].values())

    print(f"\nInfluence on {measure}, as each value's mean distance from the mean:")
    for name in sorted(effects, key=spread, reverse=True):
        by_value = "  ".join(f"{value:g}: {effect:+.4f}" for value, effect in effects[name].items())
        print(f"  {name:<24}{by_value}")
