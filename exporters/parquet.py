"""The run's table as Parquet."""

from pathlib import Path

import pyarrow.parquet

from streamtrack.exporting import Run

from .arrow_tables import arrow_parts


def write(run: Run, path: Path, margin_px: int) -> None:
    """Write the table of cells, with every value exactly as it is."""
    parts = arrow_parts(run, margin_px)
    first_part = next(parts)
    with pyarrow.parquet.ParquetWriter(path, first_part.schema, use_dictionary=["position"]) as writer:
        writer.write_table(first_part)
        for part in parts:
            writer.write_table(part)
