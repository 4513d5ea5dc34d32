"""Every choice that changes a result, described once."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from streamtrack.errors import StreamtrackError


class Settings(BaseModel):
    """Unknown names and impossible values raise StreamtrackError."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    diameter_px: float | None = Field(
        default=None, ge=4, le=2000, description="Width of a typical cell. Estimated if not given."
    )
    min_score: float | None = Field(
        default=None, gt=0, lt=1, description="Weaker detections are dropped. By default the model's own value."
    )
    suppression_distance: float = Field(
        default=0.6, gt=0, lt=1, description="Detections nearer than this Hellinger distance are one cell."
    )
    max_step_diameters: float = Field(
        default=3.0, gt=0, le=1000, description="The furthest that a cell can move in one frame."
    )
    max_gap_frames: int = Field(
        default=3, ge=0, le=50, description="For how many frames in a row a cell may go unseen."
    )
    delay_frames: int = Field(default=6, ge=1, le=1000, description="How many of the newest frames stay provisional.")
    solver_work: float = Field(
        default=0.5, gt=0, description="Limit on each solve, in OR-Tools' deterministic seconds."
    )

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


def _explain(problem: Any) -> str:
    if not problem["loc"]:
        return str(problem["ctx"]["error"])
    name, known = str(problem["loc"][0]), list(Settings.model_fields)
    if problem["type"] == "extra_forbidden":
        near = difflib.get_close_matches(name.lower(), known, 1)
        hint = f"Did you mean {near[0]}?" if near else f"The settings are {', '.join(known)}."
        return f"There is no setting {name!r}. {hint}"
    return f"{name} cannot be {problem['input']!r}. {problem['msg']}."
