"""The run's tables as CSV."""

from collections.abc import Collection
from pathlib import Path

import pyarrow as pa

from streamtrack.exporting import CARRIED_PREFIX, Run, to_arrow, write_csv_parts

from .arrow_tables import arrow_parts


def write(run: Run, path: Path, margin_px: int) -> None:
    """Write the table of cells. The columns of a user's own table keep all their digits."""
    carried = set()
    for position in run.positions().values():
        sample = position.carried_sample()
        if sample is not None:
            carried.update(sample.column_names)
    exact = carried | {CARRIED_PREFIX + name for name in carried}
    write_csv_parts((_to_seven_digits(part, exact) for part in arrow_parts(run, margin_px)), path)


def write_tracks(run: Run, path: Path, margin_px: int) -> None:
    """Write the table of tracks."""
    write_csv_parts([_to_seven_digits(to_arrow(run.tracks()))], path)


def _to_seven_digits(table: pa.Table, exact: Collection[str] = ()) -> pa.Table:
    """The table with shorter numbers, but for the columns `exact`. Sums and times can need more digits too."""
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        is_shortened = column.type == pa.float64() and name not in exact and not name.startswith(("sum_", "time_"))
        columns.append(column.cast(pa.float32()) if is_shortened else column)
    return pa.table(columns, names=table.column_names)
