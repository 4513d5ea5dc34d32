"""What a run and each of its positions say about themselves, as frozen values.

On disk this is JSON: `run.json` for the run, and the table `facts` for a position. This module is the only one that
needs to know the names used there, and what earlier versions left out.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

from streamtrack.runs.format import read_run_file
from streamtrack.runs.grading.grader import Quality
from streamtrack.units import Calibration

POINTS_IN_FIRST_VERSIONS = "a table of points"
"""Versions 0.1 and 0.2 had no entry `bare_points`. They stored these fixed words in the layout instead."""


@dataclass(frozen=True)
class Software:
    """What tracked a position, apart from its settings: a version of streamtrack, and its models' checksums."""

    version: str
    model_sha256: str | None = None
    link_weights_sha256: str | None = None

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Read the JSON object that `to_stored` gave."""
        return cls(stored["version"], stored.get("model"), stored.get("link weights"))

    def to_stored(self) -> dict[str, Any]:
        """The JSON object that a run holds."""
        return {"version": self.version, "model": self.model_sha256, "link weights": self.link_weights_sha256}


@dataclass(frozen=True)
class SourceLayout:
    """What a position's frames were taken from."""

    shape: tuple[int, ...] = ()
    dtype: str = ""
    """The type of the pixels, such as "uint16". It is empty if there were none."""
    axes: str = ""
    """The axes of the stored data, such as "tcyx"."""
    description: str = ""
    """The channel, the planes and the kind of table, in words. It is only for showing."""
    bare_points: bool = False
    """The cells came as centres without a size. Their ellipses only serve the linking."""

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Read the JSON object that `to_stored`, or an earlier version, gave."""
        description = stored.get("picked", "")
        return cls(
            shape=tuple(stored.get("shape", ())),
            dtype=stored.get("dtype", ""),
            axes=stored.get("axes", ""),
            description=description,
            bare_points=stored.get("bare_points", POINTS_IN_FIRST_VERSIONS in description),
        )

    def to_stored(self) -> dict[str, Any]:
        """The JSON object that a run holds."""
        return {
            "shape": self.shape,
            "dtype": self.dtype,
            "axes": self.axes,
            "picked": self.description,
            "bare_points": self.bare_points,
        }


@dataclass(frozen=True)
class PositionDescription:
    """The part of a position's metadata that the pipeline states. The writer derives the rest from the frames."""

    calibration: Calibration = field(default_factory=Calibration)
    settings: Mapping[str, Any] = field(default_factory=dict)
    """In pixels and frames. They are kept by name, because another version may have had other settings."""
    software: Software | None = None
    """That last tracked it. Versions 0.1 and 0.2 stored none: see `RunMetadata.first_software`."""
    layout: SourceLayout = SourceLayout()
    channels: tuple[str, ...] = ()
    """The names of the measured channels, in the order of their measurements."""
    tracked_channel: int = 0
    """The index in `channels` of the one in which the cells were found."""

    def to_stored(self) -> dict[str, Any]:
        """The rows of the table `facts` that hold this description. What is not known yet is left out."""
        stored: dict[str, Any] = {"calibration": asdict(self.calibration), "settings": dict(self.settings)}
        if self.software:
            stored["software"] = self.software.to_stored()
        if self.layout != SourceLayout():
            stored["layout"] = self.layout.to_stored()
            stored["channels"] = self.channels
            stored["tracked"] = self.tracked_channel
        return stored


@dataclass(frozen=True)
class PositionMetadata(PositionDescription):
    """A position's description, and how far it has been tracked. The defaults are those of one without a frame."""

    name: str = ""
    shape: tuple[int, ...] | None = None
    """The shape of a frame: (y, x) or (z, y, x). A table of detections may not give one."""
    ndim: int = 2
    newest_frame: int = -1
    frontier: int = -1
    """The last committed frame. The rows of later frames are provisional."""
    highest_id: int = 0
    """The tracker has given no higher track id. Only a track that a correction made has one."""
    finished: bool = False
    model_name: str | None = None
    """The name of the model or detector that found the newest frame's cells."""
    quality: Quality | None = None
    """The grade as of the newest frame. The first frames have none, nor has a run of version 0.1 or 0.2."""

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Read the rows of a position's table `facts`, each already parsed as JSON."""
        return cls(
            calibration=Calibration(**stored.get("calibration", {})),
            settings=MappingProxyType(stored.get("settings", {})),
            software=Software.from_stored(stored["software"]) if "software" in stored else None,
            layout=SourceLayout.from_stored(stored.get("layout", {})),
            channels=tuple(stored.get("channels", ())),
            tracked_channel=stored.get("tracked", 0),
            name=stored.get("position", ""),
            shape=tuple(stored["shape"]) if stored.get("shape") else None,
            ndim=stored.get("ndim", 2),
            newest_frame=stored.get("newest", -1),
            frontier=stored.get("frontier", -1),
            highest_id=stored.get("highest_id", 0),
            finished=stored.get("finished", False),
            model_name=stored.get("model"),
            quality=Quality(**stored["quality"]) if "quality" in stored else None,
        )

    @property
    def frame_count(self) -> int:
        """How many frames there are from frame 0 to the newest, missing ones included."""
        return self.newest_frame + 1

    @property
    def axes(self) -> str:
        """The axes of a frame: "yx" or "zyx"."""
        return "zyx"[-self.ndim :]

    @property
    def tracked_channel_name(self) -> str | None:
        """The name of the channel in which the cells were found, or None if there were no images."""
        return self.channels[self.tracked_channel] if self.channels else None

    @property
    def delay_frames(self) -> int:
        """For how many frames a row stays provisional."""
        return int(self.settings.get("delay_frames", 0))

    @property
    def is_budding(self) -> bool:
        """Whether it was tracked with the setting `division = "budding"`."""
        return self.settings.get("division") == "budding"


@dataclass(frozen=True)
class StoredPath:
    """Where an input of a run was."""

    path: str
    """An absolute path, or a URL."""
    from_run: str | None = None
    """The same path relative to the run's folder. A URL has none, nor has a path on another drive."""

    def local_paths(self, run: Path) -> list[Path]:
        """Where to look for it now, the likelier place first. There is none without `from_run`, so none for a URL."""
        if self.from_run is None:
            return []
        return [run / self.from_run, Path(self.path)]


@dataclass(frozen=True)
class Inputs:
    """What a run was made from, and which part of it was chosen."""

    source: StoredPath | None
    labels: StoredPath | None
    detections: StoredPath | None
    axes: str | None
    channel: Any
    """The tracked channel as it was given: a name, a number or None."""
    z: Any
    """The planes as they were given, or None."""
    measure: tuple[Any, ...]
    """The channels to be measured. It is empty for all."""


@dataclass(frozen=True)
class RunMetadata:
    """What a run's own file says: what began the run, when, and from what."""

    format: int
    version: str
    """The version of streamtrack that began the run."""
    began_s: float
    """Since 1970. It also tells the run from another that is later tracked into the same folder."""
    origin: Mapping[str, Any]
    """By name, all that must be the same for the run to go on: its inputs, models and settings."""
    defaults: Mapping[str, Any] | None = None
    """The default settings of that version. Versions 0.1 and 0.2 stored none."""
    upgrades: tuple[Software, ...] = ()
    """The later software that has gone on with the run, the oldest first."""

    @classmethod
    def read(cls, run: Path) -> Self:
        """Read it from a run's folder."""
        stored = read_run_file(run)
        return cls(
            format=stored["format"],
            version=stored["version"],
            began_s=stored["began_s"],
            origin=MappingProxyType(stored["origin"]),
            defaults=MappingProxyType(stored["defaults"]) if "defaults" in stored else None,
            upgrades=tuple(Software.from_stored(upgrade) for upgrade in stored.get("upgrades", ())),
        )

    def to_stored(self) -> dict[str, Any]:
        """The content of `run.json`."""
        stored = {"format": self.format, "version": self.version, "began_s": self.began_s, "origin": dict(self.origin)}
        if self.defaults is not None:
            stored["defaults"] = dict(self.defaults)
        if self.upgrades:
            stored["upgrades"] = [upgrade.to_stored() for upgrade in self.upgrades]
        return stored

    @property
    def inputs(self) -> Inputs:
        """The source, labels and detections, and the choice of axes, channels and planes."""
        return Inputs(
            source=self._path("source"),
            labels=self._path("labels"),
            detections=self._path("detections"),
            axes=self.origin.get("axes"),
            channel=self.origin.get("channel"),
            z=self.origin.get("z"),
            measure=tuple(self.origin.get("measure") or ()),
        )

    @property
    def first_software(self) -> Software:
        """The software that began the run."""
        return Software(self.version, self._sha256("model"), self._sha256("link weights"))

    @property
    def has_own_cells(self) -> bool:
        """Whether the cells came from the user's labels, table or detector, and not from a streamtrack model."""
        return self.origin.get("model") is None

    def _path(self, name: str) -> StoredPath | None:
        stored = self.origin.get(name)
        if not isinstance(stored, Mapping) or "path" not in stored:
            return None
        return StoredPath(stored["path"], stored.get("from_run"))

    def _sha256(self, name: str) -> str | None:
        stored = self.origin.get(name)
        return stored["sha256"] if stored else None
