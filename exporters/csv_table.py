"""The run's table as CSV."""

from pathlib import Path

from streamtrack.runs.reader import Run


def write(run: Run, path: Path, margin_px: int) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, part in enumerate(run.table_parts(margin_px)):
            part.round(4).to_csv(file, header=number == 0, index=False, lineterminator="\n")
