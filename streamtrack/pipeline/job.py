"""What to track, where to put it, and how."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Self, TypeGuard, cast

from streamtrack.detection.loading import BUNDLED_BY_NAME
from streamtrack.detection.outside.opening import open_detector
from streamtrack.detection.protocol import CellDetector
from streamtrack.errors import StreamtrackError, names_flags, option
from streamtrack.pipeline.cores import allowed_threads
from streamtrack.pipeline.detector_check import describe_code
from streamtrack.pipeline.own_source import CheckedAcquisition
from streamtrack.pipeline.run_as_source import StoredRun
from streamtrack.runs.origin import DETECTOR_CODE, Origin, describe_path
from streamtrack.settings import Settings
from streamtrack.sources.axes import Choice
from streamtrack.sources.given import Given, GivenArray, GivenTable, as_detections, as_images
from streamtrack.sources.locations import Place, is_zarr_store
from streamtrack.sources.opening import open_images
from streamtrack.sources.polling import Following
from streamtrack.sources.protocol import Acquisition
from streamtrack.sources.tables.placement import PlacedTable, Placement
from streamtrack.sources.user_detections import Paired

INPUTS = ("source", "labels", "detections")
LEFT_BEHIND = Path("<in the memory of the session>")


@dataclass(frozen=True)
class Job:
    """The arguments of `track`, checked. Its docstring describes them."""

    source: Place | GivenArray | Acquisition | None
    run: Path
    labels: Place | GivenArray | None = None
    detections: Path | GivenTable | None = None
    settings: Settings = field(default_factory=Settings)
    model: Path | None = None
    detector: CellDetector | None = None
    device: str = "auto"
    axes: str | None = None
    channel: Sequence[str] = ()
    z: str | None = None
    measure: Sequence[str] = ()
    positions: Sequence[str] = ()
    follow: bool = False
    frames: int | None = None
    idle_timeout_s: float | None = None
    threads: int | None = None
    is_pushed: bool = False
    """Whether the frames are handed over with `Live.push`. It is no option of `track`."""
    placements: Mapping[str, Placement] = field(default_factory=dict)
    """Where a run of version 0.2.0 has the positions of a table. The session finds that out."""

    @classmethod
    def of(cls, source: Any, run: Path | str, **options: Any) -> Self:
        """Make a job from values as people write them, such as paths as text and a channel as a number."""
        no_options = ("source", "run", "is_pushed", "placements")
        known = [name for name in cls.__dataclass_fields__ if name not in no_options]
        if unknown := options.keys() - known:
            raise StreamtrackError(f"There is no option {min(unknown)!r}. Choose from: {', '.join(known)}.")
        converters: dict[str, Callable[[Any], Any]] = {
            "labels": lambda labels: as_images(labels, "labels"),
            "detections": as_detections,
            "model": Path,
            "z": lambda z: str(z).lower(),
            "positions": _names,
            "measure": _names,
            "channel": _names,
        }
        given = {name: value for name, value in options.items() if value is not None}
        given |= {name: convert(given[name]) for name, convert in converters.items() if name in given}
        if source is not None and not _is_acquisition(source):
            source = as_images(source, "source")
        job = cls(source, Path(run), **given)
        if job.detector is None:
            return job
        threads = allowed_threads(job.threads, beside_camera=job.follow or source is None)
        return replace(job, detector=open_detector(job.detector, job.device, threads))

    def __post_init__(self) -> None:
        if self.frames is not None and self.frames < 1:
            raise StreamtrackError(f"{option('--frames')} cannot be {self.frames}. Give 1 or more.")
        if self.threads is not None and (not isinstance(self.threads, Integral) or self.threads < 1):
            raise StreamtrackError(f"{option('--threads')} cannot be {self.threads!r}. Give a whole number from 1.")
        if self.idle_timeout_s is not None:
            timeout = option("--idle-timeout")
            if not self.idle_timeout_s > 0:
                raise StreamtrackError(f"{timeout} cannot be {self.idle_timeout_s}. Give seconds above 0.")
            if not self.follow:
                raise StreamtrackError(f"{timeout} only applies to a growing store. Add {option('--follow', True)}.")
        if sum(cells is not None for cells in (self.labels, self.detections, self.detector)) > 1:
            raise StreamtrackError("Labels, detections and a detector each say where the cells are. Give one of them.")
        if self.detections is not None and self.follow:
            raise StreamtrackError(
                f"{option('--detections')} are read as they stand, and cannot be followed. "
                f"Leave out {option('--follow', True)}."
            )
        for path in self.inputs:
            if isinstance(path, Path) and self._must_stay_outside(path):
                raise StreamtrackError(
                    f"{self.run} lies inside the store {path}. Choose a folder outside it with {option('-o')}."
                )

    @property
    def inputs(self) -> list[Any]:
        """The source, the labels and the detections, as far as they are given."""
        return [place for place in (self.source, self.labels, self.detections) if place is not None]

    @property
    def is_live(self) -> bool:
        """Whether frames may still be to come."""
        return self.follow or self.is_pushed

    @property
    def workers_can_read(self) -> bool:
        """Whether another process can open the source for itself, at any frame."""
        return not self.is_live and not any(map(_is_in_memory, self.inputs))

    @property
    def choice(self) -> Choice:
        """Which axes, channels and planes to take from the images."""
        tracked = self.channel[0] if self.channel else None
        merge = tuple(self.channel[1:])
        measure = (*self.measure, *merge) if self.measure else ()
        return Choice(self.axes, tracked, self.z, measure=measure, merge=merge)

    @property
    def cells_from(self) -> Literal["labels", "detections", "detector"] | None:
        """What takes the place of the model's detector, if anything does."""
        if self.labels is not None:
            return "labels"
        if self.detections is not None:
            return "detections"
        return None if self.detector is None else "detector"

    def for_another_process(self) -> Self:
        """A copy that means the same files in any working folder, and leaves behind the inputs that are in memory."""
        changes: dict[str, Any] = {}
        for name in INPUTS:
            place = getattr(self, name)
            if isinstance(place, Path):
                changes[name] = place.absolute()
            elif _is_in_memory(place):
                changes[name] = LEFT_BEHIND
        if self.model and str(self.model) not in BUNDLED_BY_NAME:
            changes["model"] = self.model.absolute()
        return replace(self, **changes)

    def origin(self) -> Origin:
        """What must be the same for a run to go on, but for the model."""
        paths = {name: self._describe_input(getattr(self, name)) for name in INPUTS}
        choices = {
            "detector": self.detector.identity if self.detector else None,
            DETECTOR_CODE: describe_code(self.detector) if self.detector else None,
            "axes": self.axes.lower() if self.axes else self.axes,
            "channel": self.choice.channel,
            "merged channels": list(self.choice.merge) or None,
            "model name": str(self.model) if str(self.model) in BUNDLED_BY_NAME else None,
            "z": self.z,
            "measure": list(self.measure) or None,
        }
        return paths | choices | self.settings.model_dump()

    def following(self) -> Following | None:
        """How to wait for a growing source, or None if it is not followed."""
        return Following(self.idle_timeout_s) if self.follow else None

    def acquisition(self, following: Following | None) -> Acquisition:
        """Open the inputs. `axes` and `channel` describe the images if there are any, and else the labels."""
        images: Acquisition | None = None
        if _is_acquisition(self.source):
            images = CheckedAcquisition(self.source)
        elif self.source is not None:
            choice = replace(self.choice, kind="images for labels") if self.cells_from else self.choice
            images = open_images(cast("Place | GivenArray", self.source), choice, following)
        if self.labels is not None:
            choice = replace(self.choice, kind="labels")
            if images:
                choice = Choice(self.axes, None, self.z, "labels", borrowed=True)
            return Paired(open_images(self.labels, choice, following), images, following is None)
        if self.detections is not None:
            return Paired(PlacedTable(self.open_detections(), self.placements), images, True)
        if images is None:
            source = "SOURCE" if names_flags() else "source"
            raise StreamtrackError(
                f"There is nothing to track. Give a {source}, {option('--labels')} or {option('--detections')}."
            )
        return images

    def _describe_input(self, place: Any) -> dict[str, str] | str | None:
        """An input that has no path is known by its kind, and then by the checksums of its frames."""
        if isinstance(place, Given):
            return place.summary
        if _is_acquisition(place):
            return f"an object of the class {type(place).__qualname__}"
        return describe_path(place, self.run)

    def _must_stay_outside(self, path: Path) -> bool:
        """Whether the run lies inside an input that is watched for changes, or that must not be written to."""
        is_guarded = self.follow or is_zarr_store(path) or path == self.detections
        return is_guarded and self.run.resolve().is_relative_to(path.resolve())

    def open_detections(self) -> Acquisition:
        """Open `detections` alone, with its own names of positions and numbers of frames."""
        from streamtrack.sources.tables.source import DetectionTable, TrackMateSpots  # pandas is slow to import
        from streamtrack.sources.tables.trackmate import is_trackmate

        path = self.detections
        assert path is not None
        if isinstance(path, GivenTable):
            return DetectionTable(path, self.settings)
        if path.is_dir():
            return StoredRun(path)
        if not path.is_file():
            raise StreamtrackError(f"{path} does not exist. Give a CSV or Parquet table, or a run.")
        if is_trackmate(path):
            return TrackMateSpots(path)
        return DetectionTable(path, self.settings)


def _is_acquisition(source: object) -> TypeGuard[Acquisition]:
    """Whether the user has given an object of their own that follows the protocol of sources."""
    return inspect.isroutine(getattr(type(source), "positions", None))


def _is_in_memory(place: object) -> bool:
    return isinstance(place, Given) or _is_acquisition(place)


def _names(names: Any) -> tuple[str, ...]:
    return (str(names),) if isinstance(names, str | Integral) else tuple(map(str, names))
