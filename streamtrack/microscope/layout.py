"""What a useq sequence and its events say about channels, planes and positions."""

from collections.abc import Hashable
from typing import Any

from streamtrack.errors import StreamtrackError
from streamtrack.sources.axes import MEASURING, Choice, choose_channel, choose_channels


def tracked_channel(sequence: Any, choice: Choice) -> str | None:
    """The name of the channel to track, or None for any. Raises if the sequence leaves a choice open."""
    plans = [sequence, *(position.sequence for position in sequence.stage_positions if position.sequence)]
    names = list(dict.fromkeys(channel.config for plan in plans for channel in plan.channels))
    name = names[choose_channel("The acquisition", len(names), choice.channel, names)] if names else None
    if choice.merge:
        choose_channels("The acquisition", len(names) or 1, choice, names)
    for measured in choice.measure:
        choose_channel("The acquisition", len(names) or 1, measured, names, MEASURING)

    depth = max(plan.sizes.get("z", 0) for plan in plans)
    stacked = not names or any(c.do_stack for plan in plans for c in plan.channels if c.config == name)
    no_such_plane = choice.z is None or (choice.z.isdecimal() and int(choice.z) >= depth)
    if depth > 1 and stacked and no_such_plane:
        raise StreamtrackError(
            f"The acquisition has {depth} z planes. Choose with --z: max, mean, 3d, or 0 to {depth - 1}."
        )
    return name


def is_named(wanted: str, channel: str, number: int) -> bool:
    """Whether the user's word for a channel is its name, in any case, or its number."""
    return wanted.casefold() in (channel.casefold(), str(number))


def planned_images(event: Any, tracked: str, measure: tuple[str, ...]) -> dict[str, int]:
    """How many planes of each wanted channel the frame of an event has, according to its sequence."""
    sequence = event.sequence
    local = sequence.stage_positions[event.index["p"]].sequence if "p" in event.index else None
    z_plan = (local and local.z_plan) or sequence.z_plan
    channels = (local and local.channels) or sequence.channels
    depth = int(z_plan.num_positions()) if z_plan else 1
    if not channels:
        return {tracked: depth}
    planned = {}
    for number, channel in enumerate(channels):
        name = channel.config
        if measure and name != tracked and not any(is_named(wanted, name, number) for wanted in measure):
            continue
        if event.index.get("t", 0) % channel.acquire_every:
            planned[name] = 0
        else:
            planned[name] = depth if channel.do_stack else 1
    return planned


def site_of(event: Any) -> Hashable:
    """A key that is the same for all events at one place of the stage."""
    index = event.index
    place = (event.x_pos, event.y_pos) if _is_unnamed(event) else None
    return index.get("p"), event.pos_name, index.get("g"), place


def _is_unnamed(event: Any) -> bool:
    has_place = event.x_pos is not None and event.y_pos is not None
    return has_place and not event.pos_name and "p" not in event.index and "g" not in event.index


class PositionNames:
    """Gives each position a name of its own. Grid tiles and the cameras of a pair are positions too.

    So is the view through another objective, since it has its own pixel size and stage directions.
    """

    def __init__(self) -> None:
        self._names: dict[Hashable, str] = {}
        self._first_pixel_um: dict[Hashable, float] = {}
        self._zoom: dict[Hashable, float] = {}

    def of(self, event: Any, meta: dict[str, Any]) -> str:
        """The name of the position that an image belongs to."""
        key = site_of(event), event.index.get("cam")
        if key not in self._names:
            self._names[key] = self._new_name(event, meta.get("camera_device"))
        # Channels may differ in their pixel size from the start, so each is compared with its own first image.
        view = key, event.channel.config if event.channel else None
        if pixel_um := meta.get("pixel_size_um"):
            self._zoom[view] = round(self._first_pixel_um.setdefault(view, pixel_um) / pixel_um, 2)
        zoom = self._zoom.get(view, 1)
        return self._names[key] if zoom == 1 else f"{self._names[key]}/zoom {zoom:g}"

    def _new_name(self, event: Any, camera: str | None) -> str:
        index = event.index
        name = event.pos_name or str(index.get("p", 0))
        if _is_unnamed(event):
            name = f"x{event.x_pos:g} y{event.y_pos:g}"
        if "g" in index:
            name += f"/tile {index['g']}"
        if "cam" in index:
            name += f"/{camera or index['cam']}"
        return f"{name} ({index.get('p')})" if name in self._names.values() else name
