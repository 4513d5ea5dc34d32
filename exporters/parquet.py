"""The run's table as Parquet."""

import itertools
from pathlib import Path

import pyarrow.parquet

from streamtrack.runs.reader import Run

from .arrow_tables import batches


def write(run: Run, path: Path, margin_px: int) -> None:
    tables = batches(run, margin_px)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(path, first.schema, use_dictionary=["position"]) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)
