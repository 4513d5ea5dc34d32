"""`streamtrack train`: from annotated images to one model file, within a set time."""

import itertools
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from streamtrack.atomic import new_output, replace_file, scratch_folder
from streamtrack.columns import Array
from streamtrack.detection.loading import load_network, model_path
from streamtrack.detection.model import Model
from streamtrack.detection.model_format import Light, ModelCard
from streamtrack.errors import StreamtrackError, require_new
from streamtrack.linking.weights import weights_of
from streamtrack.sources.axes import Choice
from streamtrack.training import holdout, onnx_file, user_images
from streamtrack.training.candidates import Candidate, Candidates
from streamtrack.training.checkpoint import Checkpoint, Progress, fingerprint_of, progress_to_resume, save_checkpoint
from streamtrack.training.datasets import Annotated, Lineage, read_data
from streamtrack.training.examples import DIAMETER_PX, Recipe, examples
from streamtrack.training.fit import DETECTING, Trainer, torch_device
from streamtrack.training.label_images import TrainingImage, light_of
from streamtrack.training.links.tuning import tune_links
from streamtrack.training.network import Network, new_card
from streamtrack.training.plan import LIGHT_OF_MODALITY, Say
from streamtrack.training.plan import Plan as Plan

WIDEST_PX = 30.0
"""For a network that learns afresh, larger cells are shrunk to this."""
EXPORT_S = 12.0
SAVE_EVERY_S = 20.0
REPORT_EVERY_S = 10.0
SCORINGS_AFTER = 4
"""About how often the held-out pictures are scored once the network has been trained."""
GENTLE_RATE = 1e-3
FULL_RATE = 4e-3


@dataclass(frozen=True, eq=False)
class _Material:
    """What a training learns from, and the model that it starts from."""

    pictures: list[Annotated]
    images: list[TrainingImage]
    """One for each picture."""
    held_out: list[int]
    lineages: list[Lineage]
    light: Light
    start_file: Path
    start: Model

    @property
    def learned_from(self) -> list[TrainingImage]:
        return [image for index, image in enumerate(self.images) if index not in self.held_out]

    @property
    def diameter_px(self) -> float:
        return float(np.median([image.diameter_px for image in self.images]))

    def assess(self, model: Model) -> holdout.Score:
        """Score a model on the held-out pictures. If there are too few to hold any out, all of them serve."""
        indices = self.held_out or range(len(self.images))
        return holdout.score(model, [self.pictures[i] for i in indices], [self.images[i] for i in indices])


def train(plan: Plan, say: Say = print) -> None:
    """Write the model that the plan asks for. If the plan's checkpoint exists, the training goes on from it."""
    deadline_s = time.monotonic() + 60 * plan.minutes
    if plan.modality not in ("auto", *LIGHT_OF_MODALITY):
        raise StreamtrackError(f"There is no modality {plan.modality!r}. Choose auto, {', '.join(LIGHT_OF_MODALITY)}.")
    saved = Checkpoint.read(plan.checkpoint)
    if not (saved and _has_written_model(plan, saved)):
        plan.output.parent.mkdir(parents=True, exist_ok=True)
        require_new(plan.output)
        if saved is None:  # else the picture is this training's, from just before an interruption
            require_new(plan.picture)
        _train_and_write(plan, saved, deadline_s, say)
    plan.checkpoint.unlink(missing_ok=True)
    say(f"Wrote {plan.output}. Use it with: streamtrack track SOURCE -o RUN --model {plan.output}")


def _has_written_model(plan: Plan, saved: Checkpoint) -> bool:
    """Whether a training was interrupted after it wrote its model, and before it removed its checkpoint."""
    if not plan.output.is_file() or saved.progress.done < 1:
        return False
    return saved.progress.steps == load_network(plan.output, "cpu").card.training.get("steps")


def _train_and_write(plan: Plan, saved: Checkpoint | None, deadline_s: float, say: Say) -> None:
    device = torch_device(plan.device)
    material = _read_material(plan, say)
    progress = progress_to_resume(saved, fingerprint_of(plan, material.pictures, material.start_file), plan.checkpoint)
    scoring_began_s = time.monotonic()
    before = material.assess(material.start)
    scoring_s = time.monotonic() - scoring_began_s
    if material.held_out:
        say(f"Held out, before: {before}")

    is_fine_tuning = _suits(material.start, material.light) and not (plan.fresh or progress.began_in_version_0_2)
    recipe = _recipe(material, is_fine_tuning)
    torch.manual_seed(progress.steps)
    rng = np.random.default_rng(progress.steps)
    supply = examples(user_images.source_of(material.learned_from, recipe.light, rng), recipe, rng)
    sample = np.stack([pixels for pixels, _ in itertools.islice(supply, 24)])
    network = _first_network(plan, saved, material.start_file, sample)
    rate = GENTLE_RATE if is_fine_tuning or progress.began_in_version_0_2 else FULL_RATE
    trainer = Trainer(network, DETECTING, supply, rate, progress.steps, device)
    if saved is None:
        say(f"Training on {device.type.upper()}.")
    elif saved.is_from_version_0_2:
        say(f"Training on {device.type.upper()}, from the network in the checkpoint of streamtrack 0.2.")
    else:
        trainer.restore(saved.trainer_state)
        say(f"Training on {device.type.upper()}, resumed at {progress.done:.0%}.")

    links_s = min(60.0, 0.12 * 60 * plan.minutes) if material.lineages else 0.0
    learning_s = deadline_s - time.monotonic() - EXPORT_S - SCORINGS_AFTER * scoring_s - links_s
    progress = _learn(trainer, progress, max(learning_s, 0.1 * 60 * plan.minutes), plan.checkpoint, say)

    record = {"pictures": len(material.learned_from), "steps": progress.steps}
    card = new_card(plan.output.stem, recipe, record, usual_diameter_px=round(material.diameter_px, 1))
    with scratch_folder(plan.output) as scratch:
        draft = scratch / "draft.onnx"
        candidates = Candidates(material.assess, draft)
        chosen = candidates.of(onnx_file.to_onnx(network), card, trained_share=1)
        say(f"The ONNX file agrees with torch to {onnx_file.check(network, draft, sample[0]):.1e}.")
        if not plan.fresh:
            start_card = _renamed(material.start.card, card)
            start = candidates.of(onnx_file.read(material.start_file), start_card, trained_share=0)
            chosen = candidates.best(chosen, start, may_blend=is_fine_tuning)
    _tell_choice(chosen, before, say)

    link_weights = weights_of(material.start.file.link_weights)
    if material.lineages:
        say("Fitting the link weights.")
        link_weights = tune_links(material.lineages, chosen.model, link_weights, links_s, say)
    if material.held_out:
        replace_file(plan.picture, holdout.draw(material.images[material.held_out[0]], before, chosen.score))
        say(f"Held out, after: {chosen.score}. See {plan.picture}.")
    with new_output(plan.output) as draft:
        onnx_file.write(chosen.graph, chosen.model.card, link_weights, draft)


def _read_material(plan: Plan, say: Say) -> _Material:
    data_sets = []
    for folder in plan.data:
        data_sets += read_data(folder, Choice(channel=plan.channel, z=plan.z))
    pictures = []
    for data in data_sets:
        pictures += data.pictures
        if data.note:
            say(data.note)
    light = LIGHT_OF_MODALITY.get(plan.modality) or light_of(pictures)
    start_file = model_path(plan.model or user_images.bundled_model_for(pictures, light, plan.diameter_px))
    start = load_network(start_file, "cpu")
    images = []
    for data in data_sets:
        images += user_images.training_images(data, plan.diameter_px, guide=start if _suits(start, light) else None)
    lineages = [data.lineage for data in data_sets if data.lineage]
    material = _Material(pictures, images, user_images.held_out_indices(data_sets), lineages, light, start_file, start)
    say(
        f"{len(material.learned_from)} pictures to learn from and {len(material.held_out)} held out; "
        f"{light} light; cells {material.diameter_px:.0f} px wide."
    )
    return material


def _suits(model: Model, light: Light) -> bool:
    """Whether the model can see cells in this light. The normalisation for transmitted light serves for any."""
    return model.card.light in (light, "transmitted")


def _recipe(material: _Material, is_fine_tuning: bool) -> Recipe:
    """A network that is fine-tuned goes on seeing pictures as it is used to."""
    card = material.start.card
    return Recipe(
        light=card.light if is_fine_tuning else material.light,
        diameter_px=card.diameter_px
        if is_fine_tuning
        else float(np.clip(material.diameter_px, DIAMETER_PX, WIDEST_PX)),
        min_score=card.min_score,
        suppression_distance=card.suppression_distance,
        min_area_share=min(card.min_area_share, user_images.smallest_area_share(material.learned_from) / 2),
        compares_objects=card.compares_objects,
        faintest=0.01,
    )


def _first_network(plan: Plan, saved: Checkpoint | None, start_file: Path, sample: Array) -> Network:
    if saved:
        return Network.from_state(saved.trainer_state["network"])
    return Network() if plan.fresh else onnx_file.from_onnx(start_file, sample)


def _renamed(start: ModelCard, trained: ModelCard) -> ModelCard:
    """The card of the starting model, with the name, the record and the cell size of this training."""
    return start.model_copy(update=trained.model_dump(include={"name", "training", "usual_diameter_px"}))


def _learn(trainer: Trainer, progress: Progress, total_s: float, checkpoint: Path, say: Say) -> Progress:
    """Train for what is left of `total_s`, saving the checkpoint and reporting now and then."""
    save_every_s = min(SAVE_EVERY_S, total_s / 5)
    report_every_s = min(max(REPORT_EVERY_S, total_s / 50), total_s / 4)
    began_s = time.monotonic() - progress.done * total_s
    saved_s = reported_s = time.monotonic()
    losses = []
    while progress.done < 1:
        losses.append(trainer.step(progress.done))
        now_s = time.monotonic()
        progress = replace(progress, steps=progress.steps + 1, done=min((now_s - began_s) / total_s, 1))
        is_last = progress.done == 1
        if is_last or now_s - saved_s > save_every_s:
            save_checkpoint(trainer, progress, checkpoint)
            saved_s = now_s
        if is_last or now_s - reported_s > report_every_s:
            left_s = (1 - progress.done) * total_s
            say(f"{progress.done:4.0%}  step {progress.steps:,}  loss {np.mean(losses):.3f}  {left_s:.0f} s left")
            reported_s = now_s
            losses.clear()
    trainer.finish()
    return progress


def _tell_choice(chosen: Candidate, before: holdout.Score, say: Say) -> None:
    advice = "Give it more --minutes, or check that every cell is annotated."
    if chosen.trained_share == 0:
        say(f"The trained detector is worse, so the starting one is kept. {advice}")
    elif chosen.trained_share < 1:
        say(f"Kept {chosen.trained_share:.0%} of the way from the starting model to the trained one, to forget less.")
    elif chosen.score.is_worse_than(before):
        say(f"This is worse than the model that --fresh set aside. {advice}")
