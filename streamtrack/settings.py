"""Every choice that changes a result, described once."""

import difflib
import json
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from streamtrack.errors import StreamtrackError

PAPER_MIN_SCORE = 0.5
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
    """Unknown names and impossible values raise StreamtrackError."""

    model_config = STRICT

    method: Literal["learned", "paper", "bise"] = Field(default="learned", description="How hypotheses are weighed.")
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
        default=4, ge=0, le=50, description="For how many frames in a row a cell may go unseen."
    )
    delay_frames: int = Field(default=6, ge=1, le=1000, description="How many of the newest frames stay provisional.")
    division_bias: float = Field(
        default=2.0, ge=1e-9, le=1e9, description="How much worse a missed division is than a false one."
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

    @model_validator(mode="after")
    def _window_spans_a_gap(self) -> Self:
        if self.delay_frames < self.max_gap_frames:
            raise ValueError(
                f"delay_frames ({self.delay_frames}) is less than max_gap_frames ({self.max_gap_frames}), so a "
                "gap would be committed before it can close. Raise the first or lower the second."
            )
        return self

    @classmethod
    def from_toml(cls, path: Path | str, **overrides: Any) -> Self:
        try:
            values = tomllib.loads(Path(path).read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise StreamtrackError(
                f"Cannot read the settings in {path}: {error}. Give a UTF-8 file of lines like max_gap_frames = 2."
            ) from error
        return cls(**values | overrides)

    def changed(self, changes: dict[str, Any]) -> Self:
        """A checked copy. Names are as in a settings file, such as "paper.precision"."""
        values = self.model_dump()
        for name, value in changes.items():
            group, _, field = name.rpartition(".")
            (values[group] if group else values)[field] = value
        return type(self)(**values)

    def to_toml(self) -> str:
        """Only what differs from the defaults."""
        values = self.model_dump(exclude_defaults=True)
        values |= {f"paper.{name}": value for name, value in values.pop("paper", {}).items()}
        return "\n".join(f"{name} = {json.dumps(value)}" for name, value in values.items())


def _explain(problem: Any) -> str:
    if not problem["loc"]:
        return str(problem["ctx"]["error"])
    name = ".".join(map(str, problem["loc"]))
    known = [*Settings.model_fields, *(f"paper.{field}" for field in PaperSettings.model_fields)]
    if problem["type"] == "extra_forbidden":
        near = difflib.get_close_matches(name.lower(), known, 1)
        hint = f"Did you mean {near[0]}?" if near else f"The settings are {', '.join(known)}."
        return f"There is no setting {name!r}. {hint}"
    return f"{name} cannot be {problem['input']!r}. {problem['msg']}."
