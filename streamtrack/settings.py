"""Every choice that changes a result, described once."""

import contextlib
import difflib
import json
import math
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from streamtrack.errors import StreamtrackError
from streamtrack.units import Calibration

PAPER_MIN_SCORE = 0.5
USUAL_GAP_FRAMES = 6
MAX_BYTES = 2**20
NEEDS = {
    "diameter_um": ("pixel_size_um",),
    "max_speed_um_per_min": ("pixel_size_um", "interval_min"),
    "max_gap_min": ("interval_min",),
    "delay_min": ("interval_min",),
}
"""The calibration that each setting in plain units rests on."""
STRICT = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class PaperSettings(BaseModel):
    """For the methods "paper" and "bise". The defaults are Kirsten and Jung's, for HeLa."""

    model_config = STRICT

    frames_per_hour: float = Field(default=2.0, gt=0, description="Δt")
    precision: float = Field(default=0.79, gt=0, le=1, description="α, the detector's precision.")
    link_decay: float = Field(default=25.0, gt=0, description="λ_link")
    mitosis_decay: float = Field(default=50.0, gt=0, description="λ_mit")
    false_below_score: float = Field(default=0.9, gt=0, le=1, description="τ_FP")
    overlap_distance: float = Field(default=0.5, gt=0, lt=1, description="τ_o")


class Settings(BaseModel):
    """Every choice that changes a result. The defaults suit most movies, and each field describes itself.

    Settings cannot be altered, but `changed` makes a copy. Unknown names and impossible values raise StreamtrackError.
    """

    model_config = STRICT

    method: Literal["learned", "paper", "bise"] = Field(default="learned", description="How hypotheses are weighed.")
    division: Literal["fission", "budding"] = Field(
        default="fission", description="With budding, a bud is a daughter of the cell that it grows on."
    )
    pixel_size_um: float | None = Field(default=None, gt=0, description="By default from the source's metadata.")
    z_step_um: float | None = Field(default=None, gt=0, description="Between planes. By default from the metadata.")
    interval_min: float | None = Field(default=None, gt=0, description="Between frames. By default from the metadata.")
    diameter_um: float | None = Field(default=None, gt=0, description="Takes the place of diameter_px.")
    max_speed_um_per_min: float | None = Field(default=None, gt=0, description="Takes the place of max_step_diameters.")
    max_gap_min: float | None = Field(default=None, ge=0, description="Takes the place of max_gap_frames.")
    delay_min: float | None = Field(default=None, gt=0, description="Takes the place of delay_frames.")
    diameter_px: float | None = Field(
        default=None, ge=4, le=2000, description="Width of a typical cell. Estimated if not given."
    )
    min_score: float | None = Field(
        default=None, gt=0, lt=1, description="Weaker detections are dropped. By default the model's own value."
    )
    suppression_distance: float | None = Field(
        default=None, gt=0, lt=1, description="Detections nearer than this Hellinger distance are one cell."
    )
    masks: Literal["model", "watershed", "ellipse"] = Field(
        default="model", description="Where outlines come from. A model that gives none uses the watershed."
    )
    max_step_diameters: float = Field(
        default=3.0, gt=0, le=1000, description="The furthest that a cell can move in one frame."
    )
    max_gap_frames: int = Field(
        default=USUAL_GAP_FRAMES,
        ge=0,
        le=50,
        description="For how many frames in a row a cell may go unseen. By default no more than delay_frames.",
    )
    delay_frames: int = Field(default=6, ge=1, le=1000, description="How many of the newest frames stay provisional.")
    division_bias: float = Field(
        default=1.0, ge=1e-9, le=1e9, description="How much worse a missed division is than a false one."
    )
    drop_odds: float = Field(
        default=15.0, ge=1, le=1e9, description="How sure the linker must be that a tracklet is false to drop it."
    )
    solver_work: float = Field(
        default=0.5, gt=0, description="Limit on each solve, in OR-Tools' deterministic seconds."
    )
    paper: PaperSettings = PaperSettings()

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise StreamtrackError(" ".join(map(_explain, error.errors()))) from None

    @model_validator(mode="before")
    @classmethod
    def _with_default_gap(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A short delay shortens the default gap, which has to close before it is committed."""
        if "max_gap_frames" in values:
            return values
        with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError):  # a bad delay is reported later
            values = values | {"max_gap_frames": _default_gap(int(values["delay_frames"]))}
        return values

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.diameter_um and self.diameter_px:
            raise ValueError("Both diameter_um and diameter_px are given. Keep one.")
        if self.delay_frames < self.max_gap_frames and self.max_gap_min is None and self.delay_min is None:
            raise ValueError(
                f"delay_frames ({self.delay_frames}) is less than max_gap_frames ({self.max_gap_frames}), so a "
                "gap would be committed before it can close. Raise the first or lower the second."
            )
        return self

    @property
    def calibration(self) -> Calibration:
        """The pixel size, z step and interval that are set."""
        return Calibration(self.pixel_size_um, self.z_step_um, self.interval_min and 60 * self.interval_min)

    def calibrated(self, source: Calibration) -> Self:
        """Return a copy with the source's calibration wherever none is set."""
        interval_min = self.interval_min or (source.interval_s and source.interval_s / 60)
        known = self.calibration.over(source)
        return self.changed(
            {"pixel_size_um": known.pixel_size_um, "z_step_um": known.z_step_um, "interval_min": interval_min}
        )

    def in_pixels(self) -> Self:
        """Return a copy with lengths in pixels and times in frames. The top speed stays, as timestamps can vary."""
        given = {name: getattr(self, name) for name in NEEDS if getattr(self, name) is not None}
        for name in given:
            unknown = [need for need in NEEDS[name] if getattr(self, need) is None]
            if unknown:
                raise StreamtrackError(f"{name} needs {' and '.join(unknown)}, which nothing gives. Set that too.")
        interval = self.interval_min or 1
        gap = self.max_gap_frames
        delay = self.delay_frames
        if self.delay_min is not None:
            delay = max(1, round(min(self.delay_min / interval, 1e9)))
            gap = min(gap, delay)
        if self.max_gap_min is not None:
            gap = math.floor(min(self.max_gap_min / interval + 0.05, 1e9))
            delay = delay if self.delay_min else max(delay, gap)
        diameter = self.diameter_um / (self.pixel_size_um or 1) if self.diameter_um else self.diameter_px
        changes = {"diameter_px": diameter, "max_gap_frames": gap, "delay_frames": delay}
        try:
            return self.changed(changes | dict.fromkeys(("diameter_um", "max_gap_min", "delay_min")))
        except StreamtrackError as error:
            raise StreamtrackError(f"From {' and '.join(given)} it follows that {error}") from None

    @classmethod
    def from_toml(cls, path: Path | str, **overrides: Any) -> Self:
        """Read a settings file with lines like `max_gap_frames = 2`. Keywords take the place of its values."""
        try:
            if Path(path).stat().st_size > MAX_BYTES:
                raise ValueError("it is over 1 MB")
            values = tomllib.loads(Path(path).read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise StreamtrackError(
                f"Cannot read the settings in {path}: {error}. Give a UTF-8 file of lines like max_gap_frames = 2."
            ) from error
        return cls(**_with_changes(values, overrides))

    def changed(self, changes: dict[str, Any]) -> Self:
        """Return a checked copy with some changes. Names are as in a file, such as "paper.precision"."""
        values = self.model_dump()
        if self.max_gap_frames == _default_gap(self.delay_frames):
            del values["max_gap_frames"]
        return type(self)(**_with_changes(values, changes))

    def to_toml(self) -> str:
        """Return the text of a settings file that holds what differs from the defaults."""
        values = self.model_dump(exclude_defaults=True)
        values |= {f"paper.{name}": value for name, value in values.pop("paper", {}).items()}
        return "\n".join(f"{name} = {json.dumps(value)}" for name, value in values.items())


def _default_gap(delay_frames: int) -> int:
    return min(USUAL_GAP_FRAMES, max(delay_frames, 0))


def _with_changes(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    for name, value in changes.items():
        if name.startswith("paper.") and isinstance(values.setdefault("paper", {}), dict):
            values["paper"][name.removeprefix("paper.")] = value
        else:
            values[name] = value
    return values


def _explain(problem: Any) -> str:
    if not problem["loc"]:
        return str(problem["ctx"]["error"])
    name = ".".join(map(str, problem["loc"]))
    known = [*Settings.model_fields, *(f"paper.{field}" for field in PaperSettings.model_fields)]
    if problem["type"] == "extra_forbidden":
        near = difflib.get_close_matches(name.lower(), known, 2)
        hint = f"Did you mean {' or '.join(near)}?" if near else f"The settings are {', '.join(known)}."
        return f"There is no setting {name!r}. {hint}"
    given = repr(problem["input"]) if problem["type"].endswith(("_parsing", "literal_error")) else problem["input"]
    return f"{name} cannot be {given}. {problem['msg']}."
