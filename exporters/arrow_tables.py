"""The run's tables in Arrow's types, in which what was not measured is null."""

from collections.abc import Iterator

import pyarrow as pa

from streamtrack.exporting import Run, to_arrow


def arrow_parts(run: Run, margin_px: int) -> Iterator[pa.Table]:
    """Yield the table of cells in parts. All have one schema, even if the positions differ in their channels."""
    positions = list(run.positions().values()) or [run.position()]
    empty_tables = [next(position.table_parts(frames=range(0))) for position in positions]
    schema = pa.unify_schemas([to_arrow(table).schema for table in empty_tables])
    for part in run.table_parts(margin_px):
        table = to_arrow(part)
        for field in schema:
            if field.name not in table.column_names:
                table = table.append_column(field, pa.nulls(len(table), field.type))
        yield pa.table([table[name] for name in schema.names], schema=schema)
