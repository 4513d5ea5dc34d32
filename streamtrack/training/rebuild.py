"""Rebuilds what ships in the package: python -m streamtrack.training.rebuild --help"""

from pathlib import Path
from typing import Annotated

import typer

from streamtrack.detection.loading import BUNDLED_BY_NAME
from streamtrack.detection.scout import FILE as SCOUT_FILE
from streamtrack.errors import StreamtrackError, require_extra, require_new

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
Data = Annotated[Path, typer.Argument(help="Holds a folder for each of the data sets in the model card.")]
Steps = Annotated[int, typer.Option(min=1)]
Rate = Annotated[float, typer.Option(min=0, help="The highest learning rate.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Start from nothing, and not from the shipped weights.")]


@app.command()
def detector(
    name: Annotated[str, typer.Argument(help="nuclei or cells.")],
    data: Data,
    output: Output,
    steps: Steps = 50_000,
    rate: Rate = 2e-3,
    fresh: Fresh = False,
) -> None:
    """Go on fitting a bundled detector. After an interruption, the same command resumes."""
    require_extra("train", "torch", "onnx", "onnxscript")
    from streamtrack.training.fit_bundled import fit_detector

    if name not in BUNDLED_BY_NAME:
        raise StreamtrackError(f"There is no bundled detector {name!r}. Choose {' or '.join(BUNDLED_BY_NAME)}.")
    require_new(output)
    fit_detector(name, data, output, steps, rate, None if fresh else BUNDLED_BY_NAME[name])
    print(f"Wrote {output}.")


@app.command()
def scout(data: Data, output: Output, steps: Steps = 20_000, rate: Rate = 2e-3, fresh: Fresh = False) -> None:
    """Go on fitting the network that tells the cells' kind and size. The same command resumes."""
    require_extra("train", "torch", "onnx", "onnxscript")
    from streamtrack.training.fit_bundled import fit_scout

    require_new(output)
    fit_scout(data, output, steps, rate, None if fresh else SCOUT_FILE)
    print(f"Wrote {output}.")


if __name__ == "__main__":
    try:
        app()
    except StreamtrackError as error:
        raise SystemExit(f"Error: {error}") from None
