"""What a user asks `streamtrack train` to do."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from streamtrack.detection.model_format import Light

LIGHT_OF_MODALITY: dict[str, Light] = {"fluorescence": "fluorescence", "phase": "transmitted", "dic": "transmitted"}
Say = Callable[[str], None]
"""Shows a line of progress to the user."""


@dataclass(frozen=True)
class Plan:
    """The arguments and options of one training."""

    data: tuple[Path, ...]
    output: Path
    minutes: float = 10.0
    model: Path | None = None
    """The model to start from. Without it, the bundled one that suits the pictures is taken."""
    fresh: bool = False
    """Whether to start from random weights."""
    modality: str = "auto"
    diameter_px: float | None = None
    device: str = "auto"
    channel: str | None = None
    """The channel to read from the picture files, as for `track`."""
    z: str | None = None
    """The plane or projection to read from a z stack, as for `track`."""

    @property
    def checkpoint(self) -> Path:
        """The file from which an interrupted training resumes."""
        return self.output.with_name(f"{self.output.name}.checkpoint")

    @property
    def picture(self) -> Path:
        """The file that shows a held-out picture before and after."""
        return self.output.with_name(f"{self.output.name}.png")
