"""Fits the bundled networks, for a set number of steps and with checkpoints."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from streamtrack.atomic import replace_file
from streamtrack.detection.loading import load_network
from streamtrack.detection.scout import KINDS
from streamtrack.training import onnx_file, open_data, scout_network
from streamtrack.training.examples import PictureSource, Recipe, examples
from streamtrack.training.fit import DETECTING, Trainer, torch_device
from streamtrack.training.network import WIDTHS, Network, new_card, widened

SAVE_EVERY_STEPS = 500


@dataclass(frozen=True)
class Design:
    """The pictures, the recipe and the layer widths of one of the bundled detectors."""

    pictures: Callable[[Path, np.random.Generator], PictureSource]
    recipe: Recipe
    widths: tuple[int, ...] = WIDTHS


DESIGNS = {
    "nuclei": Design(open_data.nucleus_pictures, Recipe(min_score=0.4, min_area_share=0.13)),
    "cells": Design(
        open_data.cell_pictures,
        Recipe(
            light="transmitted",
            diameter_px=24,
            size_spread=0.25,
            wrong_scale_share=0.02,
            min_score=0.5,
            suppression_distance=0.55,
            min_area_share=0.05,
            compares_objects=True,
        ),
        widths=(16, 48, 80, 128),
    ),
}


def fit_detector(name: str, data: Path, output: Path, steps: int, rate: float, start: Path | None) -> None:
    """Fit the bundled detector of this name, and write it to `output`. A checkpoint beside that is resumed."""
    design = DESIGNS[name]
    saved = _load_checkpoint(output)
    earlier_steps = load_network(start, "cpu").card.training["steps"] if start else 0
    seed = earlier_steps + saved.get("step", 0)  # so that a later stage sees new pictures
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    supply = examples(design.pictures(data, rng), design.recipe, rng)
    sample = np.stack([pixels for pixels, _ in itertools.islice(supply, 48)])
    network = widened(onnx_file.from_onnx(start, sample), design.widths) if start else Network(design.widths)
    trainer = Trainer(network, DETECTING, supply, rate, seed, torch_device("auto"))
    _run(trainer, saved, steps, output)
    card = new_card(name, design.recipe, {"steps": earlier_steps + steps})
    onnx_file.write(onnx_file.to_onnx(network), card, None, output)
    onnx_file.check(network, output, sample[0])


def fit_scout(data: Path, output: Path, steps: int, rate: float, start: Path | None) -> None:
    """Fit the scout, and write it to `output`. `start` is an earlier scout. A checkpoint beside it is resumed."""
    saved = _load_checkpoint(output)
    seed = steps + saved.get("step", 0)
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    supply = scout_network.examples([DESIGNS[name].pictures(data, rng) for name in KINDS], rng)
    network = scout_network.ScoutNetwork()
    if start:
        onnx_file.fill(network, start, np.stack([pixels for pixels, _ in itertools.islice(supply, 200)]))
    trainer = Trainer(network, scout_network.SCOUTING, supply, rate, seed, torch_device("auto"))
    _run(trainer, saved, steps, output)
    replace_file(output, onnx_file.to_onnx(network).SerializeToString())


def _checkpoint_of(output: Path) -> Path:
    return output.with_name(f"{output.name}.checkpoint")


def _load_checkpoint(output: Path) -> dict[str, Any]:
    checkpoint = _checkpoint_of(output)
    return dict(torch.load(checkpoint, "cpu", weights_only=True)) if checkpoint.exists() else {}


def _run(trainer: Trainer, saved: dict[str, Any], steps: int, output: Path) -> None:
    """Train up to this step. Now and then, print the loss and replace the checkpoint."""
    if saved:
        trainer.restore(saved["trainer"])
    losses = []
    for step in range(saved.get("step", 0) + 1, steps + 1):
        losses.append(trainer.step(step / steps))
        if step % SAVE_EVERY_STEPS == 0:
            print(f"step {step} of {steps}: loss {np.mean(losses):.4f}", flush=True)
            losses.clear()
            trainer.save(_checkpoint_of(output), step=step)
    trainer.finish()
