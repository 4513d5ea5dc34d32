"""The tables of a whole run, with each position's well and conditions."""

import math
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from streamtrack.analysis import comparison
from streamtrack.analysis.conditions import conditions_of
from streamtrack.analysis.dark import given_dark_levels
from streamtrack.analysis.filters import Filters
from streamtrack.analysis.position import PositionAnalysis
from streamtrack.analysis.summary import COUNTS, numbers_of
from streamtrack.errors import StreamtrackError, option
from streamtrack.runs.reader import Run, some_of
from streamtrack.runs.tables import stacked

NOT_A_CONDITION = re.compile(
    r"(?i)((bio|tech)\w*\W?)?(rep(licate|eat)?|note|comment|remark|barcode|site|field|fov)s?(\W|_|$).*"
)
UNLISTED = "not listed"
NOTHING_GIVEN = "none"
"""The label of the wells that are listed with empty cells, as untreated ones often are."""


class Analysis:
    """Growth, cycles, fates, motion and reporters of a run's committed frames. Each method returns a table.

    `run` is what `open_run` returns. `conditions` is a CSV file or a DataFrame that says what was done to each well.
    Wells that agree in the columns `group_by` are replicates. By default those are all columns but notes and
    replicate numbers. `control` names the condition that the others are compared with. Tracks are left out if they
    have fewer frames than `min_frames`, or a median area outside `min_area_px` to `max_area_px`. `dark` is what a
    pixel reads where there is no cell, as one number or by channel. Ratios need it in a confluent field.
    """

    def __init__(
        self,
        run: Run,
        conditions: Path | str | pd.DataFrame | None = None,
        *,
        group_by: Sequence[str] | str | None = None,
        control: str | None = None,
        min_frames: int = 0,
        min_area_px: float = 0,
        max_area_px: float = math.inf,
        dark: float | Mapping[str, float] | None = None,
    ) -> None:
        self.run = run
        self.filters = Filters(min_frames, min_area_px, max_area_px)
        positions = run.positions()
        self.layout, self.unlisted = _layout(list(positions), conditions)
        """Each position's well and conditions, and the positions that the conditions do not list."""
        self.group_by = _grouping(list(self.layout.columns[2:]), group_by)
        self.labels = self._labels()
        """Each position's condition in words."""
        self.control = comparison.choose_control(list(dict.fromkeys(self.labels.values())), control)
        channels = [channel for position in positions.values() for channel in position.metadata().channels]
        dark_levels = given_dark_levels(dark, list(dict.fromkeys(channels)))
        self.fields = [
            PositionAnalysis(position, self.filters, dark_levels) for position in positions.values() or [run.position()]
        ]
        """The analysis of each field of view. A run without a position has an empty one."""

    def summary(self) -> pd.DataFrame:
        """One row per position, with its headline numbers."""
        return self._with_conditions([self.position_numbers])

    def wells(self) -> pd.DataFrame:
        """One row per well, with the numbers of `summary` for all its positions together."""
        return self._with_conditions([self.well_numbers]).drop(columns="position")

    def conditions(self) -> pd.DataFrame:
        """One row per condition and measure: the mean of the wells, its uncertainty, and the control's difference."""
        table = self._with_conditions([self.condition_numbers], self.group_by)
        return table.drop(columns="position")

    def growth(self) -> pd.DataFrame:
        """One row per frame: the cells, their divisions and deaths, and the growth that those alone give."""
        return self._with_conditions(field.growth for field in self.fields)

    def cycles(self) -> pd.DataFrame:
        """One row per cell whose birth was seen, with its age when it divided or was last seen."""
        return self._with_conditions(field.cycles for field in self.fields)

    def survival(self) -> pd.DataFrame:
        """Each position's Kaplan-Meier curve: the share of cells that have not divided, by age."""
        return self._with_conditions(field.survival for field in self.fields)

    def relatives(self) -> pd.DataFrame:
        """The cycle times of each pair of sisters, and of each mother and daughter."""
        return self._with_conditions(field.relatives for field in self.fields)

    def fates(self) -> pd.DataFrame:
        """How many tracks of each position ended in each way."""
        return self._with_conditions(field.fates for field in self.fields)

    def motion(self) -> pd.DataFrame:
        """One row per track, with its size, speed, persistence, directionality and reporter levels."""
        return self._with_conditions(field.measured_tracks for field in self.fields)

    def msd(self) -> pd.DataFrame:
        """The mean squared displacement of each track at each lag."""
        return self._with_conditions(field.msd for field in self.fields)

    def traces(self) -> pd.DataFrame:
        """Each position's mean reporter levels, aligned to birth and to division."""
        return self._with_conditions(field.traces for field in self.fields)

    def cells(self) -> pd.DataFrame:
        """One row per cell per frame, with its reporter levels and its time since birth and division."""
        return stacked(self.cell_parts())

    def cell_parts(self, frame_count: int | None = None) -> Iterator[pd.DataFrame]:
        """Yield the rows of `cells` in parts, for a run that is too large for memory.

        With `frame_count`, only the frames before that one are read. Every position gives at least one part, which
        has its columns even if it has no rows.
        """
        for field in self.fields:
            for part in field.cell_parts(frame_count):
                yield self._with_conditions([part])

    @cached_property
    def position_numbers(self) -> pd.DataFrame:
        """`summary` without the wells and conditions."""
        table = pd.DataFrame([{"position": field.position.name} | numbers_of([field]) for field in self.fields])
        return table[table["position"] != ""]

    @cached_property
    def well_numbers(self) -> pd.DataFrame:
        """`wells` without the conditions. Each well stands under the name of its first position."""
        fields_of: dict[tuple[str, str], list[PositionAnalysis]] = {}
        for field, well in zip(self.fields, self.layout["well"], strict=False):
            fields_of.setdefault((well, self.labels[field.position.name]), []).append(field)
        if len(fields_of) in (0, len(self.fields)):
            table = self.position_numbers.copy()
        else:
            rows = [{"position": fields[0].position.name} | numbers_of(fields) for fields in fields_of.values()]
            table = pd.DataFrame(rows)
        table.insert(1, "positions", [len(fields) for fields in fields_of.values()])
        return table

    @cached_property
    def condition_numbers(self) -> pd.DataFrame:
        """`conditions` without their columns. Each condition stands under the name of its first position."""
        wells = self.well_numbers
        labels = wells["position"].map(self.labels)
        measures = wells.select_dtypes("number").drop(columns=["positions", *COUNTS]).dropna(axis=1, how="all")
        rows = []
        for label in labels.unique():
            first_position = wells["position"][labels == label].iloc[0]
            for measure, values in measures.items():
                known = values[labels == label].dropna().to_numpy(float)
                row = {"position": first_position, "measure": measure} | comparison.describe(known)
                if self.control not in (None, label):
                    row |= comparison.difference(known, values[labels == self.control].dropna().to_numpy(float))
                rows.append(row)
        return pd.DataFrame(rows, columns=["position", "measure", *comparison.STATISTICS, *comparison.DIFFERENCES])

    def _labels(self) -> dict[str, str]:
        labels = {}
        for row in self.layout.to_dict("records"):
            words = [_in_words(name, row[name]) for name in self.group_by if not pd.isna(row[name])]
            if words:
                labels[row["position"]] = ", ".join(words)
            elif not self.group_by:
                labels[row["position"]] = "all wells"
            else:
                labels[row["position"]] = UNLISTED if row["position"] in self.unlisted else NOTHING_GIVEN
        return labels

    def _with_conditions(self, tables: Iterable[pd.DataFrame], names: Sequence[str] | None = None) -> pd.DataFrame:
        """Put the well and the conditions, or only the columns `names`, after each row's position."""
        table = stacked(tables)
        layout = self.layout.set_index("position")
        for place, name in enumerate(layout.columns if names is None else names, 1):
            heading = f"condition_{name}" if name in table else name
            table.insert(place, heading, table["position"].map(layout[name]))
        return table


def _layout(positions: list[str], conditions: Path | str | pd.DataFrame | None) -> tuple[pd.DataFrame, list[str]]:
    """Each position's well and conditions, and the positions that are not listed. A DataFrame is read as a file is."""
    if not isinstance(conditions, pd.DataFrame):
        return conditions_of(positions, Path(conditions) if conditions else None)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "conditions")
        has_names_in_index = not pd.api.types.is_integer_dtype(conditions.index) or any(conditions.index.names)
        conditions.to_csv(file, index=has_names_in_index)
        try:
            return conditions_of(positions, file)
        except StreamtrackError as error:
            raise StreamtrackError(str(error).replace(str(file), "the table of conditions")) from None


def _grouping(columns: list[str], wanted: Sequence[str] | str | None) -> list[str]:
    """The columns in which the replicates of one condition agree."""
    if not wanted:
        return [name for name in columns if not NOT_A_CONDITION.fullmatch(name)]
    spelled = {name.casefold(): name for name in columns}
    names = [wanted] if isinstance(wanted, str) else wanted
    for name in names:
        if name.casefold() not in spelled:
            remedy = (
                f"Choose from: {some_of(columns)}."
                if columns
                else f"Give the conditions with {option('--conditions')}."
            )
            raise StreamtrackError(f"There is no column {name!r} to group by. {remedy}")
    return list(dict.fromkeys(spelled[name.casefold()] for name in names))


def _in_words(name: str, value: object) -> str:
    """A value as part of a condition's label. A 5 under "dose (µM)" becomes "dose 5 µM", so that it says what it is."""
    if not isinstance(value, int | float | np.number):
        return str(value)
    with_unit = re.fullmatch(r"(.+?)\s*[(\[](.+)[)\]]", name)
    if with_unit:
        return f"{with_unit[1]} {value:.12g} {with_unit[2]}"
    return f"{name} {value:.12g}"
