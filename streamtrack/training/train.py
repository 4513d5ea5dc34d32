"""`streamtrack train`: from annotated images to one model file, within a set time."""

import hashlib
import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from streamtrack.atomic import new_output, replace_file, scratch_folder
from streamtrack.detection import scout
from streamtrack.detection.contract import Light
from streamtrack.detection.detector import Detector
from streamtrack.detection.loading import load_network, model_path
from streamtrack.detection.model import Model
from streamtrack.detection.pyramid import pyramid_of
from streamtrack.errors import StreamtrackError, require_new
from streamtrack.linking.weights import weights_of
from streamtrack.settings import Settings
from streamtrack.sources.axes import Choice
from streamtrack.training import holdout, layouts, nuclei, onnx_file, whole_cells
from streamtrack.training.datasets import Annotated, DataSet, read_data
from streamtrack.training.examples import DIAMETER_PX, Recipe, Source, each_of, examples, mixed
from streamtrack.training.fit import DETECTING, Trainer, torch_device
from streamtrack.training.label_images import Still, complete, light_of, outlined_diameter
from streamtrack.training.links.tuning import tune_links
from streamtrack.training.network import Network, new_card

LIGHTS: dict[str, Light] = {"fluorescence": "fluorescence", "phase": "transmitted", "dic": "transmitted"}
WIDEST_PX = 30.0
"""For a network that learns afresh, larger cells are shrunk to this."""
EXPORT_S, SAVE_EVERY_S, REPORT_EVERY_S = 12.0, 20.0, 10.0
MOST_HELD_OUT = 12
GENTLE_RATE = 1e-3
FULL_RATE = 4e-3
Say = Callable[[str], None]


@dataclass(frozen=True)
class Plan:
    data: tuple[Path, ...]
    output: Path
    minutes: float = 10.0
    model: Path | None = None
    fresh: bool = False
    modality: str = "auto"
    diameter_px: float | None = None
    device: str = "auto"
    channel: str | None = None
    z: str | None = None
    """Both pick from the picture files, as for `track`."""

    @property
    def checkpoint(self) -> Path:
        return self.output.with_name(f"{self.output.name}.checkpoint")

    @property
    def picture(self) -> Path:
        return self.output.with_name(f"{self.output.name}.png")


def train(plan: Plan, say: Say = print) -> None:
    began = time.monotonic()
    if plan.modality not in ("auto", *LIGHTS):
        raise StreamtrackError(f"There is no modality {plan.modality!r}. Choose auto, {', '.join(LIGHTS)}.")
    if _model_is_written(plan):
        _finish(plan, say)
        return
    plan.output.parent.mkdir(parents=True, exist_ok=True)
    require_new(plan.output)
    if not plan.checkpoint.exists():  # else the picture is this training's, from just before an interruption
        require_new(plan.picture)
    device = torch_device(plan.device)
    sets = [one for folder in plan.data for one in read_data(folder, Choice(channel=plan.channel, z=plan.z))]
    for one in sets:
        if one.note:
            say(one.note)
    pictures = [picture for one in sets for picture in one.pictures]
    light = LIGHTS.get(plan.modality) or light_of(pictures)
    start_file = model_path(plan.model or _bundled_for(pictures, light, plan))
    start = load_network(start_file, "cpu")
    familiar = light == start.card.light or start.card.light == "transmitted"
    stills = [still for one in sets for still in _stills(one, plan, start if familiar else None)]
    diameter = float(np.median([still.diameter_px for still in stills]))
    held = _held_out(sets)
    used = [still for k, still in enumerate(stills) if k not in held]
    say(f"{len(used)} pictures to learn from and {len(held)} held out; {light} light; cells {diameter:.0f} px wide.")

    def assess(model: Model) -> holdout.HeldOut:
        return holdout.score(model, [pictures[k] for k in held], [stills[k] for k in held])

    results, scoring_s = {}, -time.monotonic()
    if held:
        results["before"] = assess(start)
        say(f"Held out, before: {results['before']}")
    scoring_s += time.monotonic()

    familiar = familiar and not plan.fresh
    recipe = Recipe(
        start.card.light if familiar else light,
        diameter_px=start.card.diameter_px if familiar else float(np.clip(diameter, DIAMETER_PX, WIDEST_PX)),
        min_score=start.card.min_score,
        min_area_share=min(start.card.min_area_share, _smallest_area_share(used) / 2),
        faintest=0.01,
    )
    saved = _load_checkpoint(plan, fingerprint := _fingerprint(plan, pictures, start))
    seed = saved["steps"] if saved else 0
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    supply = examples(_source(used, recipe, rng), recipe, rng)
    sample = np.stack([pixels for pixels, _ in itertools.islice(supply, 24)])
    network = Network() if plan.fresh else onnx_file.from_onnx(start_file, sample)
    trainer = Trainer(network, DETECTING, supply, GENTLE_RATE if familiar else FULL_RATE, seed, device)

    sequences = [one.lineage for one in sets if one.lineage]
    links_s = min(60.0, 60 * plan.minutes * 0.12) * bool(sequences)
    left_s = 60 * plan.minutes - (time.monotonic() - began) - EXPORT_S - 3 * scoring_s - links_s
    say(f"Training on {device.type.upper()}" + (f", resumed at {saved['done']:.0%}." if saved else "."))
    steps = _learn(trainer, max(left_s, 6 * plan.minutes), saved, fingerprint, plan.checkpoint, say)

    trainer.finish()
    card = new_card(plan.output.stem, recipe, {"pictures": len(used), "steps": steps}, round(diameter, 1))
    exported = onnx_file.to_onnx(network)
    weights = weights_of(start.file.link_weights)
    with scratch_folder(plan.output) as scratch:
        draft = scratch / "draft.onnx"
        onnx_file.write(exported, card, weights, draft)
        say(f"The ONNX file agrees with torch to {onnx_file.check(network, draft, sample[0]):.1e}.")
        trained = load_network(draft, "cpu")
        if held:
            results["after"] = assess(trained)
        if held and familiar:
            # Halfway back to where it started, a model still knows the kinds of cell that the data happened to lack.
            halfway = onnx_file.halfway(exported, start_file)
            onnx_file.write(halfway, card, weights, draft)
            tempered = load_network(draft, "cpu")
            if (score := assess(tempered)).is_as_good_as(results["after"]):
                exported, trained, results["after"] = halfway, tempered, score
                say("Kept halfway between the starting model and the trained one, which does as well and forgets less.")
        if held and familiar and results["after"].is_worse_than(results["before"]):
            exported = onnx_file.read(start_file)
            onnx_file.write(exported, card, weights, draft)
            trained = load_network(draft, "cpu")
            results["after"] = assess(trained)
            say("The trained detector is worse, so the starting one is kept. Check that every cell is annotated.")
    if sequences:
        say("Fitting the link weights.")
        weights = tune_links(sequences, trained, weights, links_s)
    if held:
        replace_file(plan.picture, holdout.draw(stills[held[0]], results))
        say(f"Held out, after: {results['after']}. See {plan.picture}.")
        if results["after"].is_worse_than(results["before"]):
            say("That is worse than before. Give it more --minutes, or check that every cell is annotated.")
    with new_output(plan.output) as draft:
        onnx_file.write(exported, card, weights, draft)
    _finish(plan, say)


def _model_is_written(plan: Plan) -> bool:
    """Whether a training was interrupted after it wrote its model, and before it removed its checkpoint."""
    if not (plan.output.is_file() and plan.checkpoint.exists()):
        return False
    saved = _read_checkpoint(plan.checkpoint)
    card = load_network(plan.output, "cpu").card
    return bool(saved["done"] >= 1 and saved["steps"] == card.training.get("steps"))


def _finish(plan: Plan, say: Say) -> None:
    plan.checkpoint.unlink(missing_ok=True)
    say(f"Wrote {plan.output}. Use it with: streamtrack track SOURCE -o RUN --model {plan.output}")


def _bundled_for(pictures: Sequence[Annotated], light: Light, plan: Plan) -> str:
    """The name of the bundled model to start from."""
    if light == "transmitted":
        return "cells"
    some = pictures[:: len(pictures) // 5 + 1]
    diameter_px = plan.diameter_px or outlined_diameter(some)
    kinds = [guess.kind for picture in some for guess in scout.guess(pyramid_of(picture.image), diameter_px)[:1]]
    return "cells" if kinds.count("cells") > kinds.count("nuclei") else "nuclei"


def _smallest_area_share(stills: Sequence[Still]) -> float:
    """The area of the smallest annotated cells, as a share of the median one's."""
    areas = np.concatenate([np.bincount(still.labels.ravel())[1:] for still in stills[:: len(stills) // 50 + 1]])
    return float(np.percentile(areas[areas > 0], 2) / np.median(areas[areas > 0])) if areas.any() else 0.0


def _source(stills: Sequence[Still], recipe: Recipe, rng: np.random.Generator) -> Source:
    """The user's pictures, with simulated ones that keep the model from forgetting what those happen to lack."""
    as_they_are = each_of(stills, nuclei.piece_of)
    if recipe.light == "fluorescence":
        return mixed((0.4, as_they_are), (0.35, each_of(stills, nuclei.disguised)), (0.25, nuclei.simulated))
    fields = [layouts.animal_cells(rng) for _ in range(20)]
    return mixed(
        (0.5, as_they_are), (0.4, each_of(stills, whole_cells.disguised)), (0.1, each_of(fields, whole_cells.rendered))
    )


def _stills(data: DataSet, plan: Plan, guide: Model | None) -> list[Still]:
    diameter = plan.diameter_px or outlined_diameter(data.pictures)
    if diameter is None and guide:
        estimating = Detector(guide, Settings())
        estimating.detect(data.pictures[0].image)
        diameter = estimating.diameter_px
    if diameter is None:
        raise StreamtrackError("There is no outline to measure the cells by. Add a few masks, or give --diameter.")
    detector = Detector(guide, Settings(diameter_px=max(diameter, 4))) if guide else None

    def diameter_of(picture: Annotated) -> float:
        """Stills may differ in magnification, and the frames of a sequence do not."""
        whole = picture.clicks is None and plan.diameter_px is None
        return ((picture.diameter_px or outlined_diameter([picture])) if whole else None) or diameter

    return [complete(picture, diameter_of(picture), detector) for picture in data.pictures]


def _held_out(sets: Sequence[DataSet]) -> list[int]:
    """A tenth of each set. From a sequence it is one stretch, since neighbouring frames are nearly alike."""
    held: list[int] = []
    offset = 0
    for one in sets:
        size = len(one.pictures)
        count = min(MOST_HELD_OUT, -(-size // 10)) * (size > 1)
        own = np.arange(count) + size // 2 if one.lineage else np.arange(count) * size // max(count, 1) + size // 20
        held, offset = held + (own + offset).tolist(), offset + size
    return held


def _learn(trainer: Trainer, seconds: float, saved: Any, fingerprint: str, checkpoint: Path, say: Say) -> int:
    """`seconds` is the time for the whole training, of which a checkpoint has part behind it. Returns the steps."""
    steps, done = (saved["steps"], saved["done"]) if saved else (0, 0.0)
    if saved:
        trainer.restore(saved["trainer"])
    zero = time.monotonic() - done * seconds
    reported = stored = time.monotonic()
    losses = []
    while done < 1:
        losses.append(trainer.step(done))
        now = time.monotonic()
        steps, done = steps + 1, (now - zero) / seconds
        if now - stored > min(SAVE_EVERY_S, seconds / 5) or done >= 1:
            trainer.save(checkpoint, steps=steps, done=done, fingerprint=fingerprint)
            stored = now
        if now - reported > min(max(REPORT_EVERY_S, seconds / 50), seconds / 4) or done >= 1:
            left = max(0, zero + seconds - now)
            say(f"{min(done, 1):4.0%}  step {steps:,}  loss {np.mean(losses):.3f}  {left:.0f} s left")
            reported, losses = now, []
    return int(steps)


def _fingerprint(plan: Plan, pictures: Sequence[Annotated], start: Model) -> str:
    """A checksum of what the user gave. It leaves out guessed outlines, which can differ between computers."""
    digest = hashlib.sha256(repr((plan.fresh, plan.modality, plan.diameter_px, start.file.sha256)).encode())
    for picture in pictures:
        digest.update(picture.image[::7].tobytes())
        digest.update(picture.outlines[::7].tobytes())
        if picture.clicks is not None:
            digest.update(picture.clicks.tobytes())
    return digest.hexdigest()


def _load_checkpoint(plan: Plan, fingerprint: str) -> Any:
    """The saved state of this same training, or None if there is no checkpoint."""
    if not plan.checkpoint.exists():
        return None
    saved = _read_checkpoint(plan.checkpoint)
    if saved["fingerprint"] != fingerprint:
        raise StreamtrackError(
            f"{plan.checkpoint} is from a training on other data or options. "
            "Repeat the first command to resume it, or remove it to start again."
        )
    return saved


def _read_checkpoint(file: Path) -> dict[str, Any]:
    try:
        saved = torch.load(file, "cpu", weights_only=True)
        return {name: saved[name] for name in ("trainer", "steps", "done", "fingerprint")}
    except Exception as error:  # torch has no one error for a damaged file
        raise StreamtrackError(f"{file} is damaged. Remove it to start again.") from error
