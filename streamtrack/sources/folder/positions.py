"""Finds the positions in a file, in a folder of files, or in a folder of folders."""

from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING

from natsort import natsorted

from streamtrack.errors import StreamtrackError
from streamtrack.sources.axes import Choice
from streamtrack.sources.folder import listing
from streamtrack.sources.folder.listing import Listing, files_in
from streamtrack.sources.folder.names import TIME, alike, likeness, names_a_position, plain
from streamtrack.sources.folder.seqinfo import is_sequence
from streamtrack.sources.folder.sequence_listing import SequenceListing
from streamtrack.sources.folder.source import FolderSource
from streamtrack.sources.locations import folders_in, is_zarr_store
from streamtrack.sources.movies import tiff, vendor, video
from streamtrack.sources.movies.source import stills_among
from streamtrack.sources.protocol import Following, Source

if TYPE_CHECKING:
    from streamtrack.sources.zarr.positions import ZarrPositions

MOVIE_SUFFIXES = (*vendor.SUFFIXES, *video.SUFFIXES)
MAX_DEPTH = 3
FORMATS = "a zarr store, a TIFF, ND2, LIF, CZI or video file, or a folder of TIFF, PNG or JPEG frames"


def movies_in(file: Path, choice: Choice, warnings: list[str]) -> tuple[dict[str, Source], set[str]]:
    """The positions of a file by name, and the other files that belong to it."""
    suffix = file.suffix.lower()
    if suffix in tiff.SUFFIXES:
        movies, parts = tiff.tiff_movies(file, choice, warnings)
        return dict(movies), parts
    if suffix in vendor.SUFFIXES:
        return dict(vendor.vendor_movies(file, choice)), set()
    if suffix in video.SUFFIXES:
        return {"": video.Video(file, choice)}, set()
    if suffix in listing.SUFFIXES:
        raise StreamtrackError(f"{file} is a single picture. Give the folder that holds the frames.")
    raise StreamtrackError(f"{file} is not of a kind that streamtrack reads. Give {FORMATS}.")


class PathPositions:
    """A position is named by its subfolder, its file, or the part of its files' names that tells it apart."""

    def __init__(
        self, path: Path, pattern: str, choice: Choice, following: Following | None, warnings: list[str], depth: int = 0
    ) -> None:
        self._path, self._pattern, self._choice, self._following = path, pattern, choice, following
        self._warnings, self._depth = warnings, depth
        self._store: ZarrPositions | None = None
        self._listing: Listing | None = None
        self._children: dict[str, PathPositions] = {}
        self._siblings, self._offspring = list[Listing](), list[Listing]()
        self._found: set[str] = set()
        self.settled = self.complete = False
        self.obstacle = ""

    def look(self) -> Iterator[tuple[str, Source]]:
        """The positions that are new since the last look."""
        path = self._path
        self.obstacle = f"{path.name}: {'it holds no images' if path.exists() else 'it does not exist'}"
        if self.complete or not path.exists():
            return
        if path.is_file():
            yield from self._movies([path.name], path.parent)
        elif not self._pattern and is_zarr_store(path):
            yield from self._look_in_zarr()
        elif self._listing:
            yield from self._look_in_listing(self._listing)
        elif not self._pattern and (sequence := SequenceListing.at(path, self._following)):
            self._listing = sequence
            yield from self._look_in_listing(sequence)
        else:
            yield from self._look_in_folder()

    def _look_in_zarr(self) -> Iterator[tuple[str, Source]]:
        from streamtrack.sources.zarr.positions import ZarrPositions  # zarr takes a fifth of a second to import

        self._store = store = self._store or ZarrPositions(self._path, self._choice, self._following)
        yield from store.look()
        self.settled, self.complete, self.obstacle = store.settled, store.complete, store.obstacle

    def _look_in_folder(self) -> Iterator[tuple[str, Source]]:
        path, pattern, inside = self._path, self._pattern or "*", self._inside()
        pictures, movies = (
            sorted(files_in(path, pattern, listing.SUFFIXES)),
            natsorted(files_in(path, pattern, MOVIE_SUFFIXES)),
        )
        tiffs = [name for name in pictures if name.lower().endswith(tiff.SUFFIXES)]
        series, folders = alike(tiffs), alike(inside)
        frames = len(series if tiffs == pictures else alike(pictures))
        moments = bool(folders) and bool(TIME.search(plain(folders[0]))) and not is_zarr_store(path / folders[0])
        # Beside the folders of positions or time points, a few pictures are snapshots.
        below = [name for name in inside if names_a_position(name)] or folders * (moments or len(folders) > 1)
        if self._children or (below and frames < max(3, len(files_in(path / below[0], "*", listing.SUFFIXES)))):
            if pictures or movies:
                self._warnings.append(f"Ignored, as it lies beside the folders of frames: {(pictures or movies)[0]}.")
            if moments and not self._children and not any(map(names_a_position, folders)):
                self._listing = Listing(path, pattern, self._following, [], nested=True)
            else:
                yield from self._look_in_children(inside)
        elif (
            series
            and frames <= max(2, 2 * len(series))
            and tiff.holds_a_movie(path / min(series, key=len), self._choice)
        ):
            yield from self._movies(natsorted(tiffs), path)
        elif frames > 1 or (pictures and not (movies or inside) and (not self._following or self._following.idle)):
            self._listing = Listing(path, pattern, self._following, self._siblings)
        elif movies and not self._following:
            originals = [name for name in movies if name.lower().endswith(vendor.SUFFIXES)]
            yield from self._movies(originals or movies, path)
        elif inside:
            yield from self._look_in_children(inside)
        if self._listing:
            yield from self._look_in_listing(self._listing)

    def _inside(self) -> list[str]:
        names = folders_in(self._path) if self._depth < MAX_DEPTH else []
        return natsorted(name for name in names if fnmatch(name, self._pattern or "*"))

    def _look_in_children(self, inside: list[str]) -> Iterator[tuple[str, Source]]:
        """Unless a pattern picks them, only folders that are named alike are positions: images and masks are not."""
        usual = likeness(alike(filter(names_a_position, inside) if any(map(names_a_position, inside)) else inside)[0])
        kept = [name for name in inside if self._pattern or likeness(name) == usual or is_sequence(self._path / name)]
        if strays := [name for name in inside if name not in kept]:
            if len(kept) == 1 and not names_a_position(kept[0]) and not self._following:
                raise StreamtrackError(
                    f"{self._path} holds the folders {', '.join(inside[:8])}. Give one of them or, if each is a "
                    f'position, "{self._path / "*"}" with the quotes.'
                )
            self._warnings.append(f"Ignored, as not named like the positions: {', '.join(strays[:5])}.")
        for name in kept:
            child = self._children.get(name) or PathPositions(
                self._path / name, "", self._choice, self._following, self._warnings, self._depth + 1
            )
            child._siblings = self._offspring
            for own, source in child.look():
                self._children[name] = child
                yield f"{name.removesuffix('.zarr').removesuffix('.ome')}/{own}".rstrip("/"), source

    def _look_in_listing(self, own: Listing) -> Iterator[tuple[str, Source]]:
        own.refresh()
        if late := [name for name in self._inside() if names_a_position(name) and not TIME.search(plain(name))]:
            self._warnings.append(f"Ignored, as {self._path.name} holds frames of its own: the folder {late[0]}.")
        self._warnings += own.warnings
        for position in natsorted(own.series.keys() - self._found):
            if own.finished or len(own.series[position].files) > 1:  # a single file may be a stray
                self._found.add(position)
                yield position, FolderSource(own, position, self._choice, self._following)

    def _movies(self, names: list[str], folder: Path) -> Iterator[tuple[str, Source]]:
        if self._following:
            raise StreamtrackError(
                f"{folder / names[0]} holds a whole movie, and only zarr stores and folders of frames can be "
                "followed. Leave out --follow."
            )
        sets, done = {}, set[str]()
        for name in names:
            if name in done:
                continue
            if (
                len(names) > 1
                and name.lower().endswith(tiff.SUFFIXES)
                and not tiff.holds_a_movie(folder / name, self._choice)
            ):
                self._warnings.append(f"Ignored, as it holds no movie that can be read: {name}.")
            else:
                sets[name], parts = movies_in(folder / name, self._choice, self._warnings)
                done |= parts
        self.complete = True
        positions: list[tuple[str, Source]] = []
        for name, movies in sets.items():
            stem = name.rpartition(".")[0].removesuffix(".ome") if len(sets) > 1 else ""
            positions += [(f"{stem}/{scene}".strip("/"), source) for scene, source in movies.items()]
        if stills := stills_among(dict(positions), self._choice.axes):
            self._warnings.append(f"Ignored, as single time points beside the movies: {', '.join(stills[:8])}.")
        yield from (position for position in positions if position[0] not in stills)
