"""The run's tables as Arrow batches, in which what was not measured is null."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa

from streamtrack.runs.reader import Run


def batches(run: Run, margin_px: int) -> Iterator[pa.Table]:
    """All have one schema, even if the positions differ in their channels."""
    heads = (next(own.table_parts(frames=range(0))) for own in run.positions().values() or [run.position()])
    schema = pa.unify_schemas([arrow(head).schema for head in heads])
    for part in run.table_parts(margin_px):
        table = arrow(part)
        absent = {f.name: pa.nulls(len(table), f.type) for f in schema if f.name not in table.column_names}
        yield pa.table([absent[name] if name in absent else table[name] for name in schema.names], schema=schema)


def arrow(table: pd.DataFrame) -> pa.Table:
    """A table in Arrow's types. Under pandas 2, a text column without values would otherwise have no type."""
    converted = pa.Table.from_pandas(table, preserve_index=False, nthreads=1)
    fields = [field.with_type(pa.string()) if pa.types.is_null(field.type) else field for field in converted.schema]
    return converted.cast(pa.schema(fields))
