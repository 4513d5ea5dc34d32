"""A place is a path or a URL. These are the few things that are asked of either."""

import os
import re
import sys
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any

from streamtrack.errors import StreamtrackError, require_extra

if sys.platform == "win32":
    from streamtrack.sources import windows

if TYPE_CHECKING:
    from streamtrack.sources.zarr.remote import Remote

    Place = Path | Remote
else:
    Place = Any

Stamp = tuple[object, int, int] | None
"""A file's inode, creation time or entity tag, its size, and its modification time in ns; None if it is absent."""
ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")


def locate(where: Path | str) -> Place:
    if isinstance(where, str) and "://" in where:
        require_extra("remote", "obstore")
        from streamtrack.sources.zarr.remote import Remote

        return Remote.at(where)
    if re.match(r"(https?|s3):[/\\]", str(where)):
        raise StreamtrackError("A URL needs its two slashes. In Python, give it as text and not as a Path.")
    return Path(where)


def leads_inside(path: str) -> bool:
    """Whether a path out of metadata names something below its folder, on any system. Windows takes ".. " for ".."."""
    parsed = PureWindowsPath(path)
    return bool(parsed.parts) and not parsed.anchor and "\0" not in path and all(p.strip(". ") for p in parsed.parts)


def stamp(place: Place) -> Stamp:
    """Raises OSError if it cannot tell."""
    if not isinstance(place, Path):
        return place.stamp()
    try:
        if sys.platform == "win32":
            return windows.identity_size_and_time(place)
        status = place.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def is_gone(file: Path) -> bool:
    """Whether a file is absent or out of reach."""
    try:
        return stamp(file) is None
    except OSError:
        return True


def folders_in(place: Place) -> list[str]:
    """Without hidden ones. A web server lists none."""
    if not isinstance(place, Path):
        return place.folders()
    with os.scandir(place) as entries:
        return [entry.name for entry in entries if entry.is_dir() and not entry.name.startswith(".")]


def is_zarr_store(place: Place) -> bool:
    """By its name or its metadata, which some writers put only in the array `0` until they close."""
    if not isinstance(place, Path):
        return True
    folders = (place, place / "0")
    return place.suffix.lower() == ".zarr" or any(not is_gone(f / name) for f in folders for name in ZARR_METADATA)
