"""Tells from its event which position of the run an image belongs to."""

from collections.abc import Hashable
from typing import Any


def site_of(event: Any) -> Hashable:
    """A key that is the same for all events at one place of the stage."""
    place = (event.x_pos, event.y_pos) if _has_only_coordinates(event) else None
    return event.index.get("p"), event.pos_name, event.index.get("g"), place


class PositionNames:
    """Gives each position a name of its own. Grid tiles and the cameras of a pair are positions too.

    So is the view through another objective, since it has its own pixel size and stage directions.
    """

    def __init__(self) -> None:
        self._names: dict[Hashable, str] = {}
        self._first_pixel_sizes_um: dict[Hashable, float] = {}
        self._zooms: dict[Hashable, float] = {}

    def name_of(self, event: Any, meta: dict[str, Any]) -> str:
        """The name of the position that an image belongs to, given its event and its metadata."""
        site_and_camera = site_of(event), event.index.get("cam")
        if site_and_camera not in self._names:
            self._names[site_and_camera] = self._new_name(event, meta.get("camera_device"))
        name = self._names[site_and_camera]
        # Channels may differ in their pixel size from the start, so each is compared with its own first image.
        channel = event.channel.config if event.channel else None
        zoom = self._zoom((site_and_camera, channel), meta.get("pixel_size_um"))
        return name if zoom == 1 else f"{name}/zoom {zoom:g}"

    def _zoom(self, view: Hashable, pixel_size_um: float | None) -> float:
        """The magnification against the view's first image. An image with no pixel size keeps that of the last."""
        if pixel_size_um:
            first_pixel_size_um = self._first_pixel_sizes_um.setdefault(view, pixel_size_um)
            self._zooms[view] = round(first_pixel_size_um / pixel_size_um, 2)
        return self._zooms.get(view, 1)

    def _new_name(self, event: Any, camera: str | None) -> str:
        index = event.index
        if _has_only_coordinates(event):
            name = f"x{event.x_pos:g} y{event.y_pos:g}"
        else:
            name = event.pos_name or str(index.get("p", 0))
        if "g" in index:
            name += f"/tile {index['g']}"
        if "cam" in index:
            name += f"/{camera or index['cam']}"
        if name in self._names.values():
            name += f" ({index.get('p')})"
        return name


def _has_only_coordinates(event: Any) -> bool:
    """Whether an event gives a place for the stage, but no name or index that would identify its position."""
    has_place = event.x_pos is not None and event.y_pos is not None
    return has_place and not event.pos_name and "p" not in event.index and "g" not in event.index
