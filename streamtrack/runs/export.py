"""Finds an exporter by name, and makes its output appear whole or not at all."""

import re
import tempfile
from collections.abc import Iterator
from importlib.metadata import entry_points
from pathlib import Path

from streamtrack.errors import StreamtrackError
from streamtrack.runs.position import Position
from streamtrack.runs.reader import Run

GROUP = "streamtrack.exporters"
"""Entry points in this group are functions `write(run, path, margin_px)` that create a file or folder."""


def export(run: Run, format_name: str, path: Path, margin_px: int = 0) -> None:
    exporters = entry_points(group=GROUP)
    if format_name.lower() not in exporters.names:
        raise StreamtrackError(
            f"There is no format {format_name!r}. Choose from: {', '.join(sorted(exporters.names))}."
        )
    if path.is_file() or any(path.glob("*")):
        raise StreamtrackError(f"{path} already exists. Remove it, or choose another name with -o.")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        exporters[format_name.lower()].load()(run, draft, margin_px)
        if path.is_dir():
            path.rmdir()
        draft.rename(path)


def each_position(run: Run, path: Path, suffix: str = "") -> Iterator[tuple[Position, Path]]:
    """For formats that hold one position. A sole one goes to `path`, and several into a folder of that name."""
    positions, taken = run.positions(), set[str]()
    if len(positions) < 2:
        yield run.position(), path
        return
    path.mkdir()
    for name, position in positions.items():
        safe = re.sub(r"[^\w-]+", "_", name)[:100]
        while safe.casefold() in taken or re.fullmatch(r"(?i)con|prn|aux|nul|(com|lpt)\d", safe):
            safe += "_"
        taken.add(safe.casefold())
        yield position, path / f"{safe}{suffix}"
