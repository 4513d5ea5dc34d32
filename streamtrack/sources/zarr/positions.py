"""Finds the images in a zarr store: one, a plate's, a series', or those of a plain group."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import zarr

from streamtrack.errors import StreamtrackError
from streamtrack.sources.axes import Choice, choose_axes
from streamtrack.sources.folder.names import alike
from streamtrack.sources.locations import Place, folders_in
from streamtrack.sources.protocol import Following, Source
from streamtrack.sources.zarr.completeness import store_key
from streamtrack.sources.zarr.ome import NotYet, Undescribed, find_image, ome_attributes, open_node, within
from streamtrack.sources.zarr.source import ZarrSource

NOT_POSITIONS = ("OME", "labels", "tables")
MAX_DEPTH = 4


class ZarrPositions:
    """A position is named by its path within the store, which does not depend on when metadata is written."""

    def __init__(self, root: Place, choice: Choice, following: Following | None) -> None:
        self._root, self._choice, self._following = root, choice, following
        self._found: set[str] = set()
        self._undescribed: set[str] = set()
        """The folders that had no metadata when their parent was judged, in this look."""
        self.settled = self.complete = False
        self.obstacle = ""

    def look(self) -> Iterator[tuple[str, Source]]:
        """The positions that are new since the last look."""
        self.settled, self.obstacle = True, ""
        self._undescribed.clear()
        yield from self._walk(self._root, "", listed=False)

    def _walk(self, place: Place, name: str, listed: bool) -> Iterator[tuple[str, Source]]:
        """`listed` says that metadata promises this place."""
        if name in self._found:
            return
        try:
            node = None
            with contextlib.suppress(Undescribed):
                node = open_node(place)
            if isinstance(node, zarr.Array) and name in self._undescribed:
                raise NotYet("it has only just been described")  # it may be a level of its parent, and no position
            if isinstance(node, zarr.Array) or (node is not None and "multiscales" in ome_attributes(node)):
                yield from self._image(place, name, listed)
                self.complete = not name
                return
            promised = _promised(place, node) if node is not None else None
            inside = promised if promised is not None else self._unlisted(place, name, node)
            if inside is None:
                yield from self._image(place, name, listed)
                return
            self.settled &= bool(inside) and (promised is not None or listed)
            for child in inside if name.count("/") < MAX_DEPTH else ():
                yield from self._walk(within(place, child), f"{name}/{child}".lstrip("/"), promised is not None)
        except (NotYet, OSError, LookupError, TypeError) as problem:
            # If the writer has signed off, it was cancelled before this position began.
            self.settled &= self._following is not None and store_key(self._root) in self._following.signed_off
            absent = isinstance(problem, FileNotFoundError)
            self.obstacle = f"{name or place.name}: {'it does not exist' if absent else problem}"

    def _unlisted(self, place: Place, name: str, node: zarr.Group | None) -> list[str] | None:
        """The children that may hold positions. None if they are the levels of one image that lacks its metadata."""
        inside = [child for child in folders_in(place) if child not in NOT_POSITIONS]
        nodes = {}
        for child in inside or ([] if isinstance(place, Path) else ["0"]):
            with contextlib.suppress(Undescribed):
                nodes[child] = open_node(place / child)
        self._undescribed |= {f"{name}/{child}".lstrip("/") for child in inside if child not in nodes}
        arrays = {child: own for child, own in nodes.items() if isinstance(own, zarr.Array)}
        if "0" in arrays and all(own.shape[-2:] != arrays["0"].shape[-2:] for k, own in arrays.items() if k != "0"):
            return None
        if len(alike(arrays)) < len(arrays):
            raise StreamtrackError(
                f"{place} is a group that holds {', '.join(sorted(arrays)[:8])}. Give the path of one, "
                f"such as {place / min(arrays)}."
            )
        if not (inside or nodes):
            raise NotYet("it is an empty group" if node is not None else "it has no zarr metadata")
        # A writer can begin an array's chunks before its metadata, and those folders are not worth walking.
        return [child for child in inside or nodes if child != "c" or child in nodes]

    def _image(self, place: Place, name: str, listed: bool) -> Iterator[tuple[str, Source]]:
        count = 0
        with contextlib.suppress(StreamtrackError):  # the position's own source will say it
            stack = find_image(place).stack
            count = dict(zip(choose_axes(stack, self._choice), stack.shape, strict=True)).get("p", 0)
        self._found.add(name)
        for k in range(count or 1):
            own = f"{name}/{k}".lstrip("/") if count else name
            yield own, ZarrSource(place, self._choice, self._following, k, self._root if listed else None)


def _promised(place: Place, group: zarr.Group) -> list[str] | None:
    """The children that a group's metadata lists."""
    attributes = ome_attributes(group)
    if "plate" in attributes:
        return [well["path"] for well in attributes["plate"]["wells"]]
    if "well" in attributes:
        return [image["path"] for image in attributes["well"]["images"]]
    if "bioformats2raw.layout" not in attributes:
        return None
    with contextlib.suppress(Undescribed):
        if isinstance(index := open_node(place / "OME"), zarr.Group) and "series" in ome_attributes(index):
            return list(ome_attributes(index)["series"])
    numbered: list[str] = []
    with contextlib.suppress(Undescribed):
        while True:
            open_node(place / str(len(numbered)))
            numbered.append(str(len(numbered)))
    return numbered
