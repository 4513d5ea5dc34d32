"""What to track, where to put it, and how."""

from dataclasses import dataclass, field
from pathlib import Path

from streamtrack.errors import StreamtrackError
from streamtrack.settings import Settings
from streamtrack.sources.source import Following, is_zarr_store


@dataclass(frozen=True)
class Job:
    source: Path | None
    run: Path
    labels: Path | None = None
    settings: Settings = field(default_factory=Settings)
    model: Path | None = None
    device: str = "auto"
    axes: str | None = None
    channel: str | None = None
    follow: bool = False
    frames: int | None = None
    idle_timeout_s: float | None = None

    def __post_init__(self) -> None:
        if self.frames is not None and self.frames < 1:
            raise StreamtrackError(f"--frames cannot be {self.frames}. Give 1 or more.")
        if self.idle_timeout_s is not None and not self.idle_timeout_s > 0:
            raise StreamtrackError(f"--idle-timeout cannot be {self.idle_timeout_s}. Give seconds above 0.")
        if self.idle_timeout_s is not None and not self.follow:
            raise StreamtrackError("--idle-timeout only applies to a growing store. Add --follow.")
        for path in filter(None, (self.source, self.labels)):
            if (self.follow or is_zarr_store(path)) and self.run.resolve().is_relative_to(path.resolve()):
                raise StreamtrackError(f"{self.run} lies inside the store {path}. Choose a folder outside it with -o.")

    @property
    def following(self) -> Following | None:
        return Following(self.idle_timeout_s) if self.follow else None
