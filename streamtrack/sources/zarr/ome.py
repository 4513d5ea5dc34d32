"""Opens the nodes of a zarr store, and reads what OME metadata says about an image."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import zarr

from streamtrack.errors import StreamtrackError
from streamtrack.sources.axes import Stack, axes_from_names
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
    array_place: Place
    stack: Stack
    described: bool = True
    """False while the array lies in a group that does not say what it is, as with writers that do so on closing."""
    closed: bool = False
    """The writer has signed off."""


def explained(place: Place) -> contextlib.AbstractContextManager[None]:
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


def open_array(place: Place) -> "zarr.Array[Any]":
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
    return group.attrs.get("ome", group.attrs.asdict())


def within(place: Place, path: str) -> Place:
    """Follow a path out of the metadata."""
    if not leads_inside(path):
        raise StreamtrackError(f"The metadata of {place} points outside the store. Give the array's own path.")
    return place / path


def find_image(place: Place) -> Image:
    """An array, an OME image, or a group that is not described yet and holds the array `0`."""
    node = None
    with contextlib.suppress(Undescribed):
        node = open_node(place)
    if isinstance(node, zarr.Array):
        return Image(place, _bare_stack(place, node))
    if node is None or "multiscales" not in ome_attributes(node):
        return Image(place / "0", _bare_stack(place, open_array(place / "0")), described=False)
    try:
        return _from_multiscales(place, ome_attributes(node), node.attrs.get("ome_writers", {}))
    except (LookupError, TypeError, AttributeError) as error:
        raise NotYet(f"its OME metadata is incomplete ({error!r})") from error


def _bare_stack(place: Place, array: "zarr.Array[Any]") -> Stack:
    """Unnamed axes are time, y and x if no other axis is longer than 1."""
    stated: Any = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    plain = "t" + "-" * (array.ndim - 3) + "yx" if set(array.shape[1:-2]) <= {1} else None
    return Stack(str(place), array.shape, str(array.dtype), axes_from_names(stated) or plain)


def _is_placeholder(axis: str, scale: float, step: float | None) -> bool:
    """Writers that were told nothing put a scale of 1, some even with a unit: µm, and seconds or less.

    Nobody gets 1 minute or 1 hour by default. A z step of 1 is common, and counts only beside a real pixel size.
    """
    if scale != 1 or step is None or axis == "z":
        return False
    return axis != "t" or step <= 1


def _from_multiscales(place: Place, attributes: Any, writer: Any) -> Image:
    multiscale = attributes["multiscales"][0]
    dataset = multiscale["datasets"][0]
    array_place = within(place, dataset["path"])
    stack = _bare_stack(place, open_array(array_place))
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in multiscale.get("axes", ())]
    letters = axes_from_names([a["type"] if a.get("type") in ("time", "channel") else a["name"] for a in axes])
    if not axes and len(stack.shape) == 5:
        letters = "tczyx"  # fixed, before version 0.3
    transforms = [*dataset.get("coordinateTransformations", ()), *multiscale.get("coordinateTransformations", ())]

    def placed(letter: str, units: dict[str, float]) -> tuple[float | None, float | None]:
        """The step along an axis, and where its middle lies."""
        if not axes or not letters or letter not in letters:
            return None, None
        k, scale, shift = letters.index(letter), 1.0, 0.0
        for transform in transforms:
            factor = transform["scale"][k] if "scale" in transform else 1
            scale, shift = (
                scale * factor,
                shift * factor + (transform["translation"][k] if "translation" in transform else 0),
            )
        unit, middle = axes[k].get("unit"), shift + scale * (stack.shape[k] - 1) / 2
        step = convert(scale, unit, units)
        return None if _is_placeholder(letter, scale, step) else step, convert(middle, unit, units)

    (pixel, x), (_, y) = placed("x", MICROMETRES), placed("y", MICROMETRES)
    calibration = Calibration(pixel, pixel and placed("z", MICROMETRES)[0], placed("t", SECONDS)[0])
    moved = any(any(transform.get("translation", ())) for transform in transforms)
    stage = (x, y) if pixel and moved and x is not None and y is not None else None

    times: dict[int, float] = {}
    records = writer.get("frame_metadata") or ()  # ome-writers adds these as it closes
    for record in records if letters and "t" in letters else ():
        if "delta_t" in record:
            times.setdefault(record["storage_index"][str(letters).index("t")], float(record["delta_t"]))
        if not stage and "position_x" in record and "position_y" in record:
            stage = float(record["position_x"]), float(record["position_y"])
    names = tuple(str(channel.get("label", "")) for channel in attributes.get("omero", {}).get("channels", ()))
    stack = replace(stack, axes=letters or stack.axes, channel_names=names, calibration=calibration)
    return Image(array_place, replace(stack, times_s=times, stage_um=stage), closed=bool(records))
