"""A place is a path or a URL. These are the few things that are asked of either."""

import os
import re
import sys
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any, NamedTuple

from streamtrack.errors import StreamtrackError, require_extra

if sys.platform == "win32":
    from streamtrack.sources import windows

if TYPE_CHECKING:
    from streamtrack.sources.zarr.remote import Remote

    Place = Path | Remote
else:
    Place = Any

ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")


class FileStamp(NamedTuple):
    """What shows that a file has changed, without opening it."""

    identity: object
    """The file's inode, its creation time on Windows, or its entity tag on a server."""
    size: int
    modified_ns: int


Stamp = FileStamp | None
"""None stands for a file that is absent."""


def locate(where: Path | str) -> Place:
    """Turn a path or a URL, as a user gives it, into a place."""
    if isinstance(where, str) and "://" in where:
        require_extra("remote", "obstore")
        from streamtrack.sources.zarr.remote import Remote

        return Remote.at(where)
    if re.match(r"(https?|s3):[/\\]", str(where)):
        raise StreamtrackError("A URL needs its two slashes. In Python, give it as text and not as a Path.")
    return Path(where)


def leads_inside(path: str) -> bool:
    """Whether a path out of metadata names something below its folder, on any system."""
    parsed = PureWindowsPath(path)
    if not parsed.parts or parsed.anchor or "\0" in path:
        return False
    return all(part.strip(". ") for part in parsed.parts)  # Windows takes ".. " for ".."


def stamp(place: Place) -> Stamp:
    """Return a file's stamp, or None if it is absent. Raises OSError if it cannot tell."""
    if not isinstance(place, Path):
        return place.stamp()
    try:
        if sys.platform == "win32":
            return FileStamp(*windows.identity_size_and_time(place))
        status = place.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return FileStamp(status.st_ino, status.st_size, status.st_mtime_ns)


def is_gone(file: Path) -> bool:
    """Whether a file is absent or out of reach."""
    try:
        return stamp(file) is None
    except OSError:
        return True


def folders_in(place: Place) -> list[str]:
    """Return the names of the folders in a place, without hidden ones. A web server lists none."""
    if not isinstance(place, Path):
        return place.folders()
    with os.scandir(place) as entries:
        return [entry.name for entry in entries if entry.is_dir() and not entry.name.startswith(".")]


def is_zarr_store(place: Place) -> bool:
    """Whether a place is a zarr store, by its name or its metadata. Every URL is taken for one."""
    if not isinstance(place, Path) or place.suffix.lower() == ".zarr":
        return True
    folders = (place, place / "0")  # until they close, some writers put metadata only in the array 0
    return any(not is_gone(folder / name) for folder in folders for name in ZARR_METADATA)
