"""Finds an exporter by name, and names the files of each position."""

import re
from collections.abc import Iterable, Iterator
from importlib.metadata import entry_points
from pathlib import Path

from streamtrack.atomic import new_output
from streamtrack.errors import StreamtrackError
from streamtrack.runs.position import Position
from streamtrack.runs.reader import Run

GROUP = "streamtrack.exporters"
"""Entry points in this group are functions `write(run, path, margin_px)` that create a file or folder."""
WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)[\d¹²³]")
LONGEST_NAME = 60


def export(run: Run, format_name: str, path: Path | str, margin_px: int = 0) -> None:
    """Write a run in another format. The output appears whole or not at all, and overwrites nothing."""
    exporters = entry_points(group=GROUP)
    if format_name.lower() not in exporters.names:
        raise StreamtrackError(
            f"There is no format {format_name!r}. Choose from: {', '.join(sorted(exporters.names))}."
        )
    write = exporters[format_name.lower()].load()
    with new_output(Path(path)) as draft:
        write(run, draft, margin_px)


def each_position(run: Run, path: Path, suffix: str = "") -> Iterator[tuple[Position, Path]]:
    """Yield each position with where to write it: a sole one at `path`, and several in a folder of that name."""
    positions = run.positions()
    if len(positions) < 2:
        yield run.position(), path
        return
    path.mkdir()
    for position, name in zip(positions.values(), file_names(positions), strict=True):
        yield position, path / f"{name}{suffix}"


def file_names(names: Iterable[str], reserved_ending: str | None = None) -> Iterator[str]:
    """Yield a file name for each name. They are allowed and distinct on Linux, macOS and Windows.

    None has the `reserved_ending`, so that the caller can make a second name of each by adding that.
    """
    taken: set[str] = set()

    def is_free(file_name: str) -> bool:
        folded = file_name.casefold()
        is_reserved = reserved_ending is not None and folded.endswith(reserved_ending)
        return not (folded in taken or is_reserved or WINDOWS_DEVICES.fullmatch(folded))

    for name in names:
        file_name = re.sub(r"[^\w-]+", "_", name)[:LONGEST_NAME] or "_"
        while not is_free(file_name):
            file_name += "_"
        taken.add(file_name.casefold())
        yield file_name
