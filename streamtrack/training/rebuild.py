"""Rebuilds the bundled nucleus model: python -m streamtrack.training.rebuild FOLDER -o nuclei.onnx"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from streamtrack.columns import Array
from streamtrack.detection.contract import ModelCard
from streamtrack.detection.detector import Detector
from streamtrack.detection.model import Model
from streamtrack.errors import StreamtrackError, require_extra
from streamtrack.settings import Settings
from streamtrack.training.examples import DIAMETER_PX, Still, examples, read_stills

HOLD_OUT_EVERY = 12
MIN_SCORE = 0.25


def rebuild(
    folder: Annotated[Path, typer.Argument(help="Holds images/, and masks/ with label images of the same names.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The ONNX file to write.")],
    steps: Annotated[int, typer.Option(min=1)] = 40_000,
    seed: int = 0,
) -> None:
    """Fit the nucleus detector on annotated stills and the simulator, then score it on stills held out."""
    require_extra("train", "torch", "onnx", "onnxscript")
    from streamtrack.training.export import export
    from streamtrack.training.fit import fit
    from streamtrack.training.network import CONTEXT_PX, MULTIPLE_PX

    if output.exists() or not output.parent.is_dir():
        raise StreamtrackError(f"Cannot write {output}. Give a new name in a folder that exists.")
    stills = read_stills(folder)
    held_out = stills[HOLD_OUT_EVERY - 1 :: HOLD_OUT_EVERY]
    used = [still for still in stills if still not in held_out]
    errors: list[float] = []

    def report(step: int, error: float) -> None:
        errors.append(error)
        if step % 500 == 0:
            print(f"step {step} of {steps}: loss {np.mean(errors[-500:]):.4f}", flush=True)

    card = ModelCard(
        name=output.stem,
        diameter_px=DIAMETER_PX,
        min_score=MIN_SCORE,
        multiple_px=MULTIPLE_PX,
        context_px=CONTEXT_PX,
        training={"stills": len(used), "steps": steps, "seed": seed},
    )
    export(fit(examples(used, np.random.default_rng(seed)), steps, seed, report), card, output)
    print(f"Wrote {output}.")
    if held_out:
        f1 = detection_f1(Model(output), held_out)
        print(f"F1 at IoU 0.5 on {len(held_out)} held-out stills, with the diameter estimated: {f1:.3f}")


def detection_f1(model: Model, stills: Sequence[Still]) -> float:
    hits = objects = 0
    for still in stills:
        found = Detector(model, Settings()).detect(still.image)
        assert found.masks is not None
        hits += _matches(still.labels, found.masks.paint(np.arange(1, len(found) + 1), still.image.shape))
        objects += len(found) + np.count_nonzero(np.unique(still.labels))
    return 2 * hits / max(objects, 1)


def _matches(truth: Array, found: Array) -> int:
    """Pairs that share over half their union. No object can be in two such pairs."""
    both = (truth > 0) & (found > 0)
    (a, b), shared = np.unique([truth[both], found[both]], axis=1, return_counts=True)
    union = np.bincount(truth.ravel())[a] + np.bincount(found.ravel())[b] - shared
    return int((shared > union / 2).sum())


if __name__ == "__main__":
    try:
        typer.run(rebuild)
    except StreamtrackError as error:
        raise SystemExit(f"Error: {error}") from None
