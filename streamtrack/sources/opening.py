"""Picks the reader for a path."""

from pathlib import Path

from streamtrack.errors import StreamtrackError
from streamtrack.sources.labelled import Labelled
from streamtrack.sources.source import Following, Source, is_zarr_store


def open_source(
    images: Path | None, labels: Path | None, axes: str | None, channel: str | None, following: Following | None
) -> Source:
    """`axes` and `channel` describe the images if there are any, else the labels."""
    if labels is None:
        if images is None:
            raise StreamtrackError("There is nothing to track. Give a SOURCE, --labels, or both.")
        return _open(images, axes, channel, following)
    if images is None:
        return Labelled(_open(labels, axes, channel, following), None, following is None)
    return Labelled(_open(labels, None, None, following), _open(images, axes, channel, following), following is None)


def _open(path: Path, axes: str | None, channel: str | None, following: Following | None) -> Source:
    # Each reader is imported only when needed: zarr alone takes a fifth of a second.
    pattern = not path.exists() and any(wildcard in path.name for wildcard in "*?")
    if not (path.exists() or pattern or following):
        raise StreamtrackError(f"{path} does not exist. Check the path, or add --follow to wait for a zarr store.")
    if path.is_file():
        raise StreamtrackError(f"{path} is a single file. Give a zarr store, or a folder with one TIFF per frame.")
    if following and (pattern or any(path.glob("*.[tT][iI][fF]*"))):
        raise StreamtrackError(f"Only zarr stores can be followed, and {path} holds TIFF files. Leave out --follow.")
    if following or is_zarr_store(path):
        from streamtrack.sources.zarr_source import ZarrSource

        return ZarrSource(path, axes, channel, following)
    from streamtrack.sources.tiff_folder import TiffFolder

    return TiffFolder(path.parent, path.name, axes, channel) if pattern else TiffFolder(path, "*", axes, channel)
