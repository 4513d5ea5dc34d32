"""What to track, where to put it, and how."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

from streamtrack.detection.loading import BUNDLED_BY_NAME
from streamtrack.detection.outside.opening import open_detector
from streamtrack.detection.protocol import CellDetector
from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.cores import allowed_threads
from streamtrack.pipeline.own_detector import describe_code
from streamtrack.pipeline.stored_run import StoredRun
from streamtrack.runs.origin import DETECTOR_CODE, Origin, describe_path
from streamtrack.settings import Settings
from streamtrack.sources.axes import Choice
from streamtrack.sources.locations import Place, is_zarr_store, locate
from streamtrack.sources.opening import Stored
from streamtrack.sources.polling import Following
from streamtrack.sources.protocol import Acquisition
from streamtrack.sources.user_detections import Paired


@dataclass(frozen=True)
class Job:
    source: Place | None
    run: Path
    labels: Place | None = None
    detections: Path | None = None
    """A table, or a run whose detections are to be linked again."""
    settings: Settings = field(default_factory=Settings)
    model: Path | None = None
    """A model's file, or the name of a bundled one."""
    detector: CellDetector | None = None
    device: str = "auto"
    axes: str | None = None
    channel: Sequence[str] = ()
    """The channel to track. Several are merged."""
    z: str | None = None
    measure: Sequence[str] = ()
    """The channels to measure beside the tracked one. By default all are."""
    positions: Sequence[str] = ()
    """Only these, if any are given."""
    follow: bool = False
    frames: int | None = None
    idle_timeout_s: float | None = None
    threads: int | None = None
    """The most cores to keep busy. By default all, or half of them beside a running acquisition."""

    @classmethod
    def of(cls, source: Path | str | None, run: Path | str, **options: Any) -> Self:
        """From values as people write them: paths as text, a channel as a number."""
        if unknown := options.keys() - cls.__dataclass_fields__.keys():
            raise StreamtrackError(
                f"There is no option {min(unknown)!r}. Choose from: {', '.join(cls.__dataclass_fields__)}."
            )
        converters: dict[str, Callable[[Any], Any]] = {
            "labels": locate,
            "detections": Path,
            "model": Path,
            "z": lambda z: str(z).lower(),
        }
        converters |= dict.fromkeys(("positions", "measure", "channel"), _names)
        given = {name: converters.get(name, lambda own: own)(v) for name, v in options.items() if v is not None}
        job = cls(None if source is None else locate(source), Path(run), **given)
        if job.detector is None:
            return job
        threads = allowed_threads(job.threads, beside_camera=job.follow or source is None)
        return replace(job, detector=open_detector(job.detector, job.device, threads))

    def __post_init__(self) -> None:
        if self.frames is not None and self.frames < 1:
            raise StreamtrackError(f"--frames cannot be {self.frames}. Give 1 or more.")
        if self.threads is not None and (not isinstance(self.threads, Integral) or self.threads < 1):
            raise StreamtrackError(f"--threads cannot be {self.threads!r}. Give a whole number from 1.")
        if self.idle_timeout_s is not None and not self.idle_timeout_s > 0:
            raise StreamtrackError(f"--idle-timeout cannot be {self.idle_timeout_s}. Give seconds above 0.")
        if self.idle_timeout_s is not None and not self.follow:
            raise StreamtrackError("--idle-timeout only applies to a growing store. Add --follow.")
        if sum(own is not None for own in (self.labels, self.detections, self.detector)) > 1:
            raise StreamtrackError("Labels, detections and a detector each say where the cells are. Give one of them.")
        if self.detections and self.follow:
            raise StreamtrackError("--detections are read as they stand, and cannot be followed. Leave out --follow.")
        for path in (self.source, self.labels, self.detections):
            watched = isinstance(path, Path) and (self.follow or is_zarr_store(path) or path == self.detections)
            if isinstance(path, Path) and watched and self.run.resolve().is_relative_to(path.resolve()):
                raise StreamtrackError(f"{self.run} lies inside the store {path}. Choose a folder outside it with -o.")

    @property
    def choice(self) -> Choice:
        tracked = self.channel[0] if self.channel else None
        merge = tuple(self.channel[1:])
        measure = (*self.measure, *merge) if self.measure else ()
        return Choice(self.axes, tracked, self.z, measure=measure, merge=merge)

    @property
    def cells_from(self) -> str | None:
        """What takes the place of the model's detector."""
        own = {"labels": self.labels, "detections": self.detections, "detector": self.detector}
        return next((name for name, value in own.items() if value is not None), None)

    def origin(self) -> Origin:
        """What must be the same for a run to go on, but for the model."""
        paths = {name: describe_path(getattr(self, name), self.run) for name in ("source", "labels", "detections")}
        choices = {
            "axes": self.axes and self.axes.lower(),
            "channel": self.choice.channel,
            "merged channels": list(self.choice.merge) or None,
            "model name": str(self.model) if str(self.model) in BUNDLED_BY_NAME else None,
            "z": self.z,
            "measure": list(self.measure) or None,
        }
        detector = {
            "detector": self.detector and self.detector.identity,
            DETECTOR_CODE: self.detector and describe_code(self.detector),
        }
        return paths | detector | choices | self.settings.model_dump()

    def following(self) -> Following | None:
        return Following(self.idle_timeout_s) if self.follow else None

    def acquisition(self, following: Following | None) -> Acquisition:
        """`axes` and `channel` describe the images if there are any, else the labels."""
        choice = self.choice
        if self.cells_from in (None, "detector"):
            if self.source is None:
                raise StreamtrackError("There is nothing to track. Give a SOURCE, --labels or --detections.")
            return Stored(
                self.source, replace(choice, kind="images for labels") if self.detector else choice, following
            )
        images = Stored(self.source, replace(choice, kind="images for labels"), following) if self.source else None
        if self.labels is not None:
            own = Choice(self.axes, None, self.z, "labels", borrowed=True) if images else replace(choice, kind="labels")
            return Paired(Stored(self.labels, own, following), images, following is None)
        return Paired(self._detections(), images, True)

    def _detections(self) -> Acquisition:
        from streamtrack.sources.tables.source import DetectionTable, TrackMateSpots  # pandas is slow to import
        from streamtrack.sources.tables.trackmate import is_trackmate

        assert self.detections
        if self.detections.is_dir():
            return StoredRun(self.detections)
        if not self.detections.is_file():
            raise StreamtrackError(f"{self.detections} does not exist. Give a CSV or Parquet table, or a run.")
        if is_trackmate(self.detections):
            return TrackMateSpots(self.detections)
        return DetectionTable(self.detections, self.settings)


def _names(names: Any) -> tuple[str, ...]:
    return (str(names),) if isinstance(names, str | Integral) else tuple(map(str, names))
