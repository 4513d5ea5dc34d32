"""Finds the movie in a zarr store, and what its metadata says about it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import zarr
from zarr.storage import LocalStore

from streamtrack.errors import StreamtrackError
from streamtrack.sources.axes import axes_from_names
from streamtrack.sources.source import ZARR_METADATA

MICROMETRES = {"nanometer": 1e-3, "micrometer": 1.0, "millimeter": 1e3, "meter": 1e6}
SECONDS = {"millisecond": 1e-3, "second": 1.0, "minute": 60.0, "hour": 3600.0}


class NotYet(Exception):
    """The store cannot be read now, which is what a half-written one looks like. The text says why."""


@dataclass(frozen=True)
class Image:
    array_path: Path
    axes: str | None = None
    channel_names: tuple[str, ...] = ()
    pixel_size_um: float | None = None
    interval_s: float | None = None


def open_node(path: Path) -> "zarr.Array[Any] | zarr.Group":
    """Read the metadata afresh: an open array keeps its old shape, and consolidated metadata goes stale."""
    try:
        store = LocalStore(path, read_only=True)
        if (path / ".zgroup").exists():
            return zarr.open_group(store, mode="r", use_consolidated=False)
        return zarr.open(store, mode="r")
    except Exception as error:  # a torn JSON file can surface as nearly anything
        written = any((path / name).exists() for name in ZARR_METADATA)
        raise NotYet(f"its metadata cannot be read ({error})" if written else "it has no zarr metadata") from error


def find_image(path: Path) -> Image:
    try:
        node = open_node(path)
    except NotYet:
        if not (path / "0").is_dir():
            raise
        return find_image(path / "0")  # some writers describe the group only when they close it
    if isinstance(node, zarr.Array):
        stated: Any = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS")
        return Image(path, axes_from_names(stated))
    attributes: Any = node.attrs.get("ome", node.attrs.asdict())
    if "multiscales" in attributes:
        try:
            return _from_multiscales(path, attributes)
        except (LookupError, TypeError, AttributeError) as error:
            raise NotYet(f"its OME metadata is incomplete ({error!r})") from error
    inside = sorted(child.name for child in path.iterdir() if child.is_dir() and child.name != "OME")
    if inside == ["0"] and "plate" not in attributes:
        return find_image(path / "0")
    if not inside:
        raise NotYet("it is an empty group")
    raise StreamtrackError(
        f"{path} is a group that holds {', '.join(inside[:8])}. Give the path of one image, such as {path / inside[0]}."
    )


def _from_multiscales(path: Path, attributes: Any) -> Image:
    multiscale = attributes["multiscales"][0]
    dataset = multiscale["datasets"][0]
    if Path(dataset["path"]).anchor or ".." in Path(dataset["path"]).parts:
        raise StreamtrackError(f"The metadata of {path} points outside the store. Give the array's own path.")
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in multiscale.get("axes", ())]
    letters = axes_from_names([a["type"] if a.get("type") in ("time", "channel") else a["name"] for a in axes])
    transforms = [*dataset.get("coordinateTransformations", ()), *multiscale.get("coordinateTransformations", ())]

    def calibration(letter: str, units: dict[str, float]) -> float | None:
        if not letters or letter not in letters:
            return None
        k, scale = letters.index(letter), 1.0
        for transform in transforms:
            scale *= transform["scale"][k] if "scale" in transform else 1
        # Writers that were told nothing put 1.0, some even with a unit.
        return scale * units[axes[k]["unit"]] if scale != 1 and axes[k].get("unit") in units else None

    channels = attributes.get("omero", {}).get("channels", ())
    names = tuple(str(channel.get("label", "")) for channel in channels)
    return Image(path / dataset["path"], letters, names, calibration("x", MICROMETRES), calibration("t", SECONDS))
