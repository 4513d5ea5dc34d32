"""The further columns of a user's table of detections, which a run carries through to its own table."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamtrack.runs.slices import FrameSlice, unshared

CARRIED_PREFIX = "input_"
"""Goes before the name of a column that the run's table has itself."""


def pack_columns(columns: pa.Table) -> bytes:
    """The columns as a stream in Arrow's IPC format, which is how a run stores them."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, columns.schema) as stream:
        stream.write_table(columns)
    return bytes(sink.getvalue())


def unpack_columns(blob: bytes) -> pa.Table:
    """The columns that `pack_columns` has packed."""
    return pa.ipc.open_stream(blob).read_all()


def carried_columns(slices: Sequence[FrameSlice], schema: pa.Schema, taken: Collection[str]) -> dict[str, Any]:
    """For each row of these frames, the values of its detection. They are empty unless it has exactly one to itself."""
    tables = []
    for frame_slice in slices:
        columns = frame_slice.detections.carried
        if columns is None or not columns.schema.equals(schema):
            columns = schema.empty_table()
        first, second = unshared(frame_slice.rows.detections, len(frame_slice.detections)).T
        has_none = (first < 0) | (second >= 0) | (first >= len(columns))
        tables.append(columns.take(pa.array(first.astype(np.int64), mask=has_none)))
    table = pa.concat_tables(tables).to_pandas(use_threads=False)
    named: dict[str, Any] = {}
    for name, values in table.items():
        while name in taken or name in named:
            name = CARRIED_PREFIX + name
        named[name] = values
    return named
