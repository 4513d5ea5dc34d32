"""The run's tables in Arrow's types, in which what was not measured is null."""

from collections.abc import Iterator

import pyarrow as pa

from streamtrack.exporting import Run, with_one_schema


def arrow_parts(run: Run, margin_px: int) -> Iterator[pa.Table]:
    """The table of cells in parts. All have one schema, even if the positions differ in their channels."""
    positions = list(run.positions().values()) or [run.position()]
    empty_tables = [next(position.table_parts(frames=range(0))) for position in positions]
    return with_one_schema(run.table_parts(margin_px), empty_tables)
