"""Opens the nodes of a zarr store, and reads what OME metadata says about an image."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import zarr

from streamtrack.errors import StreamtrackError
from streamtrack.sources.axes import Stack, axes_from_names, default_axes
from streamtrack.sources.limits import require_decodable
from streamtrack.sources.locations import ZARR_METADATA, Place, leads_inside, stamp
from streamtrack.sources.zarr.store import SharedStore
from streamtrack.units import MICROMETRES, SECONDS, Calibration, convert


class NotYet(Exception):
    """The store cannot be read now, which is what a half-written one looks like. The text says why."""


class Undescribed(NotYet):
    """There is no metadata file at all."""


@dataclass(frozen=True)
class Image:
    """An image of a store, as its metadata stands."""

    array_place: Place
    """That of its pixels at full resolution."""
    stack: Stack
    described: bool = True
    """False while the array lies in a group that does not say what it is, as with writers that do so on closing."""
    closed: bool = False
    """The writer has signed off."""


def explained(place: Place) -> contextlib.AbstractContextManager[None]:
    """Return a context in which a server's errors become short ones that hold no secret."""
    return contextlib.nullcontext() if isinstance(place, Path) else place.explained()


def open_node(place: Place) -> "zarr.Array[Any] | zarr.Group":
    """Read the metadata afresh: an open array keeps its old shape, and consolidated metadata goes stale."""
    try:
        file = next((name for name in ZARR_METADATA if stamp(place / name)), None)
        if file:
            store = SharedStore(place, read_only=True) if isinstance(place, Path) else place.zarr_store()
            with explained(place):
                if file == ".zgroup":
                    return zarr.open_group(store, mode="r", zarr_format=2, use_consolidated=False)
                return zarr.open(store, mode="r", zarr_format=3 if file == "zarr.json" else 2, use_consolidated=False)
    except Exception as error:  # a torn JSON file can surface as nearly anything
        raise NotYet(f"its metadata cannot be read: {error}") from None
    raise Undescribed("it has no zarr metadata")


def node_at(place: Place) -> "zarr.Array[Any] | zarr.Group | None":
    """Open a node as `open_node` does, but return None if it has no metadata."""
    try:
        return open_node(place)
    except Undescribed:
        return None


def open_array(place: Place) -> "zarr.Array[Any]":
    """Open an array, and refuse it unless it holds pixels in chunks that can be read."""
    node = open_node(place)
    if not isinstance(node, zarr.Array):
        raise NotYet("its metadata names a group where the pixels should be")
    # Only an array of objects can have the codec `pickle`, which runs what a chunk says. Metadata can change.
    if node.dtype.kind not in "buif":
        raise StreamtrackError(f"{place} holds {node.dtype}, not pixels. Give an image.")
    try:
        if not all(node.chunks):
            raise ValueError("its chunks have no size")
        require_decodable(node.chunks)
    except ValueError as error:
        raise StreamtrackError(f"Cannot read {place}: {error}. Save it with one frame to a chunk.") from None
    return node


def ome_attributes(group: zarr.Group) -> Any:
    """Return a group's OME metadata, which from version 0.5 on lies under the key "ome"."""
    return group.attrs.get("ome", group.attrs.asdict())


def within(place: Place, path: str) -> Place:
    """Follow a path out of the metadata."""
    if not leads_inside(path):
        raise StreamtrackError(f"The metadata of {place} points outside the store. Give the array's own path.")
    return place / path


def find_image(place: Place) -> Image:
    """Open an array, an OME image, or a group that is not described yet and holds the array `0`."""
    node = node_at(place)
    if isinstance(node, zarr.Array):
        return Image(place, _bare_stack(place, node))
    if node is None or "multiscales" not in ome_attributes(node):
        return Image(place / "0", _bare_stack(place, open_array(place / "0")), described=False)
    try:
        return _from_multiscales(place, ome_attributes(node), node.attrs.get("ome_writers", {}))
    except (LookupError, TypeError, AttributeError) as error:
        raise NotYet(f"its OME metadata is incomplete ({error!r})") from error


def _bare_stack(place: Place, array: "zarr.Array[Any]") -> Stack:
    stated: Any = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return Stack(str(place), array.shape, str(array.dtype), axes_from_names(stated) or default_axes(array.shape))


def _from_multiscales(place: Place, attributes: Any, writer_attributes: Any) -> Image:
    multiscale = attributes["multiscales"][0]
    dataset = multiscale["datasets"][0]
    array_place = within(place, dataset["path"])
    stack = _bare_stack(place, open_array(array_place))
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in multiscale.get("axes", ())]
    names = [axis["type"] if axis.get("type") in ("time", "channel") else axis["name"] for axis in axes]
    letters = axes_from_names(names)
    if letters:
        transforms = [*dataset.get("coordinateTransformations", ()), *multiscale.get("coordinateTransformations", ())]
        stack = _with_units(replace(stack, axes=letters), axes, transforms)
    elif not axes and len(stack.shape) == 5:
        letters = "tczyx"  # these were fixed before version 0.3
        stack = replace(stack, axes=letters)
    channels = attributes.get("omero", {}).get("channels", ())
    stack = replace(stack, channel_names=tuple(str(channel.get("label", "")) for channel in channels))
    records = writer_attributes.get("frame_metadata") or ()  # ome-writers adds these as it closes
    if letters and "t" in letters:
        stack = _with_records(stack, records, letters.index("t"))
    return Image(array_place, stack, closed=bool(records))


def _with_units(stack: Stack, axes: list[Any], transforms: list[Any]) -> Stack:
    """Add the calibration, and the stage position if the image has been translated."""
    steps: dict[str, float | None] = {}
    middles: dict[str, float | None] = {}
    for number, letter in enumerate(stack.axes or ""):
        if letter not in "tzyx":
            continue
        scale, shift = _combined(transforms, number)
        unit = axes[number].get("unit")
        units = SECONDS if letter == "t" else MICROMETRES
        step = convert(scale, unit, units)
        steps[letter] = None if _is_placeholder(letter, scale, step) else step
        middles[letter] = convert(shift + scale * (stack.shape[number] - 1) / 2, unit, units)
    pixel_size_um = steps.get("x")
    calibration = Calibration(pixel_size_um, steps.get("z") if pixel_size_um else None, steps.get("t"))
    is_translated = any(any(transform.get("translation", ())) for transform in transforms)
    x = middles.get("x")
    y = middles.get("y")
    stage_um = (x, y) if pixel_size_um and is_translated and x is not None and y is not None else None
    return replace(stack, calibration=calibration, stage_um=stage_um)


def _combined(transforms: list[Any], axis: int) -> tuple[float, float]:
    """Return the scale and the shift along an axis that these transforms give, one after another."""
    scale = 1.0
    shift = 0.0
    for transform in transforms:
        if "scale" in transform:
            scale *= transform["scale"][axis]
            shift *= transform["scale"][axis]
        if "translation" in transform:
            shift += transform["translation"][axis]
    return scale, shift


def _is_placeholder(axis: str, scale: float, step: float | None) -> bool:
    """Writers that were told nothing put a scale of 1, some even with a unit: µm, and seconds or less.

    Nobody gets 1 minute or 1 hour by default. A z step of 1 is common, and counts only beside a real pixel size.
    """
    if scale != 1 or step is None or axis == "z":
        return False
    return axis != "t" or step <= 1


def _with_records(stack: Stack, records: Any, time_axis: int) -> Stack:
    """Add the timestamps and the stage position from ome-writers' record of each plane."""
    times_s: dict[int, float] = {}
    stage_um = stack.stage_um
    for record in records:
        if "delta_t" in record:
            times_s.setdefault(record["storage_index"][time_axis], float(record["delta_t"]))
        if not stage_um and "position_x" in record and "position_y" in record:
            stage_um = float(record["position_x"]), float(record["position_y"])
    return replace(stack, times_s=times_s, stage_um=stage_um)
