"""Finds the images in a zarr store: one, a plate's, a series', or those of a plain group."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import zarr

from streamtrack.errors import StreamtrackError
from streamtrack.sources.axes import Choice, choose_axes
from streamtrack.sources.folder.names import alike
from streamtrack.sources.formats import Obstacle
from streamtrack.sources.locations import Place, folders_in
from streamtrack.sources.polling import Following
from streamtrack.sources.protocol import FoundPosition
from streamtrack.sources.zarr.completeness import store_key
from streamtrack.sources.zarr.ome import NotYet, find_image, node_at, ome_attributes, within
from streamtrack.sources.zarr.source import ZarrSource

NOT_POSITIONS = ("OME", "labels", "tables")
MAX_DEPTH = 4


class ZarrPositions:
    """The `Finder` for a zarr store.

    A position is named by its path within the store, which does not depend on when metadata is written.
    """

    def __init__(self, root: Place, choice: Choice, following: Following | None) -> None:
        self.settled = False
        self.complete = False
        self.obstacle: Obstacle | None = None
        self._root = root
        self._choice = choice
        self._following = following
        self._found: set[str] = set()
        self._undescribed: set[str] = set()
        """The folders that had no metadata when their parent was judged, in this look."""

    def look(self) -> Iterator[FoundPosition]:
        """Yield the positions that are new since the last look."""
        self.settled = True
        self.obstacle = None
        self._undescribed.clear()
        yield from self._walk(self._root, "", is_listed=False)

    def _walk(self, place: Place, name: str, is_listed: bool) -> Iterator[FoundPosition]:
        """Yield the positions at and below a place. `is_listed` says that its parent's metadata names it."""
        if name in self._found:
            return
        try:
            yield from self._look_at(place, name, is_listed)
        except (NotYet, OSError, LookupError, TypeError) as error:
            # If the writer has signed off, it was cancelled before this position began.
            if self._following is None or store_key(self._root) not in self._following.signed_off:
                self.settled = False
            problem = "it does not exist" if isinstance(error, FileNotFoundError) else str(error)
            self.obstacle = Obstacle(name or place.name, problem)

    def _look_at(self, place: Place, name: str, is_listed: bool) -> Iterator[FoundPosition]:
        node = node_at(place)
        if isinstance(node, zarr.Array) and name in self._undescribed:
            raise NotYet("it has only just been described")  # it may be a level of its parent, and no position
        if isinstance(node, zarr.Array) or (node is not None and "multiscales" in ome_attributes(node)):
            yield from self._positions_of_image(place, name, is_listed)
            self.complete = not name
            return
        children = None if node is None else _listed_children(place, node)
        lists_children = children is not None
        if children is None:
            children = self._unlisted_children(place, name, node)
        if children is None:
            yield from self._positions_of_image(place, name, is_listed)
            return
        if not children or not (lists_children or is_listed):
            self.settled = False
        if name.count("/") < MAX_DEPTH:
            for child in children:
                yield from self._walk(within(place, child), _joined(name, child), lists_children)

    def _unlisted_children(self, place: Place, name: str, node: zarr.Group | None) -> list[str] | None:
        """Return the children that may hold positions, or None if they are the levels of an image without metadata."""
        folders = [child for child in folders_in(place) if child not in NOT_POSITIONS]
        candidates = folders if folders or isinstance(place, Path) else ["0"]  # a web server lists nothing
        nodes = {child: node_at(place / child) for child in candidates}
        described = [child for child in candidates if nodes[child] is not None]
        self._undescribed |= {_joined(name, child) for child in folders if nodes[child] is None}
        shapes = {child: array.shape[-2:] for child, array in nodes.items() if isinstance(array, zarr.Array)}
        if "0" in shapes and list(shapes.values()).count(shapes["0"]) == 1:
            return None
        if len(alike(shapes)) < len(shapes):
            raise StreamtrackError(
                f"{place} is a group that holds {', '.join(sorted(shapes)[:8])}. Give the path of one, "
                f"such as {place / min(shapes)}."
            )
        if not (folders or described):
            raise NotYet("it is an empty group" if node is not None else "it has no zarr metadata")
        # A writer can begin an array's chunks before its metadata, and those folders are not worth walking.
        return [child for child in folders or described if child != "c" or nodes[child] is not None]

    def _positions_of_image(self, place: Place, name: str, is_listed: bool) -> Iterator[FoundPosition]:
        """An image with the axis p holds several."""
        count = 0
        with contextlib.suppress(StreamtrackError):  # the position's own source will say it
            stack = find_image(place).stack
            sizes = dict(zip(choose_axes(stack, self._choice), stack.shape, strict=True))
            count = sizes.get("p", 0)
        self._found.add(name)
        store = self._root if is_listed else None
        for number in range(count or 1):
            source = ZarrSource(place, self._choice, self._following, number, store)
            yield FoundPosition(_joined(name, str(number)) if count else name, source)


def _joined(name: str, child: str) -> str:
    return f"{name}/{child}".lstrip("/")


def _listed_children(place: Place, group: zarr.Group) -> list[str] | None:
    """Return the children that a group's metadata lists, or None if it is not of a kind that lists any."""
    attributes = ome_attributes(group)
    if "plate" in attributes:
        return [well["path"] for well in attributes["plate"]["wells"]]
    if "well" in attributes:
        return [image["path"] for image in attributes["well"]["images"]]
    if "bioformats2raw.layout" not in attributes:
        return None
    index = node_at(place / "OME")
    if isinstance(index, zarr.Group) and "series" in ome_attributes(index):
        return list(ome_attributes(index)["series"])
    numbered: list[str] = []
    while node_at(place / str(len(numbered))) is not None:
        numbered.append(str(len(numbered)))
    return numbered
