"""Rebuilds what ships in the package: python -m streamtrack.training.rebuild --help"""

import itertools
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from streamtrack.detection.loading import load_network
from streamtrack.errors import StreamtrackError, require_extra, require_new
from streamtrack.linking.weights import LinkWeights
from streamtrack.training import holdout
from streamtrack.training.datasets import read_data
from streamtrack.training.examples import DIAMETER_PX, Recipe, examples
from streamtrack.training.lessons import collect
from streamtrack.training.link_scenes import observed_lesson, pictured_lesson
from streamtrack.training.stills import complete, outlined_diameter

HOLD_OUT_EVERY = 12
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]


@app.command()
def detector(
    folder: Annotated[Path, typer.Argument(help="Holds images/, and masks/ with label images of the same names.")],
    output: Output,
    steps: Annotated[int, typer.Option(min=1)] = 40_000,
    seed: int = 0,
    start: Annotated[Path | None, typer.Option(help="Go on from this model, at a lower rate.")] = None,
) -> None:
    """Fit the nucleus detector on annotated stills and the simulator, then score it on stills held out."""
    require_extra("train", "torch", "onnx", "onnxscript")
    import torch

    from streamtrack.training import onnx_file
    from streamtrack.training.fit import Trainer, torch_device
    from streamtrack.training.network import Network, new_card

    require_new(output)
    pictures = [picture for one in read_data(folder) for picture in one.pictures]
    stills = [complete(picture, outlined_diameter([picture]) or DIAMETER_PX, None) for picture in pictures]
    held = np.s_[HOLD_OUT_EVERY - 1 :: HOLD_OUT_EVERY]
    used, recipe = [still for still in stills if still not in stills[held]], Recipe()
    torch.manual_seed(seed)
    supply = examples(used, recipe, np.random.default_rng(seed))
    sample = np.stack([pixels for pixels, _ in itertools.islice(supply, 48)])
    network = onnx_file.from_onnx(start, sample) if start else Network()
    trainer, losses = Trainer(network, supply, 1.5e-3 if start else 5e-3, seed, torch_device("auto")), []
    earlier = load_network(start).card.training["steps"] if start else 0
    for step in range(1, steps + 1):
        losses.append(trainer.step(step / steps))
        if step % 500 == 0:
            print(f"step {step} of {steps}: loss {np.mean(losses[-500:]):.4f}", flush=True)
    network = trainer.finish()
    card = new_card(output.stem, recipe, {"stills": len(used), "steps": earlier + steps, "seed": seed})
    onnx_file.write(onnx_file.to_onnx(network), card, None, output)
    onnx_file.check(network, output, next(supply)[0])
    print(f"Wrote {output}.")
    if stills[held]:
        result = holdout.score(load_network(output), pictures[held], stills[held], sized=False)
        print(f"On {len(stills[held])} held-out stills, with the diameter estimated: {result}")


@app.command()
def links(output: Output, scenes: Annotated[int, typer.Option(min=8)] = 480) -> None:
    """Fit the link weights on simulated movies, a quarter of them seen through the bundled detector."""
    require_extra("train", "torch")
    from streamtrack.training.link_fit import fit_weights

    require_new(output)
    model = load_network()
    lessons = [pictured_lesson(seed, model) if seed % 4 == 3 else observed_lesson(seed) for seed in range(scenes)]
    # Some features follow the linker's own earlier choices, so a rough fit leads the way for the real one.
    rough = fit_weights(collect(lessons[::7], LinkWeights({}), seed=0), steps=1500, seed=0)
    output.write_bytes(fit_weights(collect(lessons, rough, seed=1), steps=12_000, seed=0).to_bytes())
    print(f"Wrote {output}.")


if __name__ == "__main__":
    try:
        app()
    except StreamtrackError as error:
        raise SystemExit(f"Error: {error}") from None
