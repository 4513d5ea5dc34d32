"""The run's tables in Arrow's types, in which what was not measured is null."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa

from streamtrack.exporting import Run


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


def to_arrow(table: pd.DataFrame) -> pa.Table:
    """A table in Arrow's types. Under pandas 2, a text column without values would otherwise have no type."""
    converted = pa.Table.from_pandas(table, preserve_index=False, nthreads=1)
    fields = [field.with_type(pa.string()) if pa.types.is_null(field.type) else field for field in converted.schema]
    return converted.cast(pa.schema(fields))
