"""The flags with which `export` and `report` set up the analysis of a run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamtrack.analysis.conditions import conditions_of
from streamtrack.cli.terminal import print_line
from streamtrack.runs.reader import Run, some_of


@dataclass(frozen=True)
class AnalysisFlags:
    """The values of the flags, under the names of the arguments of `Analysis`. A flag that was not given is None."""

    conditions: Path | None
    group_by: list[str] | None
    control: str | None
    min_frames: int | None
    min_area_px: float | None
    max_area_px: float | None
    dark: float | None

    def keywords(self) -> dict[str, Any]:
        """The flags that were given, as keyword arguments."""
        return {name: value for name, value in vars(self).items() if value not in (None, [])}

    def print_unlisted_positions(self, run: Run) -> None:
        """Tell the user of any positions of the run that the table of conditions leaves out."""
        _, unlisted = conditions_of(list(run.positions()), self.conditions)
        if unlisted:
            print_line(f"{self.conditions} does not list {some_of(unlisted)}. Their conditions are left empty.")
