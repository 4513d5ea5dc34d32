"""Finds an exporter by name, and makes any output appear whole or not at all."""

import contextlib
import re
import tempfile
from collections.abc import Iterable, Iterator
from importlib.metadata import entry_points
from pathlib import Path

from streamtrack.errors import StreamtrackError
from streamtrack.runs.position import Position
from streamtrack.runs.reader import Run

GROUP = "streamtrack.exporters"
"""Entry points in this group are functions `write(run, path, margin_px)` that create a file or folder."""


def export(run: Run, format_name: str, path: Path | str, margin_px: int = 0) -> None:
    exporters = entry_points(group=GROUP)
    if format_name.lower() not in exporters.names:
        raise StreamtrackError(
            f"There is no format {format_name!r}. Choose from: {', '.join(sorted(exporters.names))}."
        )
    with drafted(Path(path)) as draft:
        exporters[format_name.lower()].load()(run, draft, margin_px)


@contextlib.contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Where to write what is to become `path`. It overwrites nothing."""

    def require_free() -> None:
        if path.is_file() or any(path.glob("*")):
            raise StreamtrackError(f"{path} already exists. Remove it, or choose another name with -o.")

    require_free()
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=target.parent) as scratch:
        yield (draft := Path(scratch, target.name))
        require_free()
        if target.is_dir():
            target.rmdir()
        draft.rename(target)


def each_position(run: Run, path: Path, suffix: str = "") -> Iterator[tuple[Position, Path]]:
    """For formats that hold one position. A sole one goes to `path`, and several into a folder of that name."""
    positions = run.positions()
    if len(positions) < 2:
        yield run.position(), path
        return
    path.mkdir()
    for position, name in zip(positions.values(), file_names(positions), strict=True):
        yield position, path / f"{name}{suffix}"


def file_names(names: Iterable[str], reserved_ending: str = "\0") -> Iterator[str]:
    """One for each, which is harmless and distinct on any system."""
    taken = set[str]()
    for name in names:
        safe = re.sub(r"[^\w-]+", "_", name)[:60]
        while (
            (own := safe.casefold()) in taken
            or own.endswith(reserved_ending)
            or re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", own)
        ):
            safe += "_"
        taken.add(own)
        yield safe
