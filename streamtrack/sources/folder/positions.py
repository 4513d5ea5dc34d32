"""Finds the positions in a file, in a folder of files, or in a folder of folders."""

from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from natsort import natsorted

from streamtrack.errors import StreamtrackError, option
from streamtrack.sources.axes import Choice
from streamtrack.sources.folder import listing
from streamtrack.sources.folder.listing import Listing, files_in, frames_in
from streamtrack.sources.folder.names import MASK_WORDS, alike, likeness, names_a_position, names_a_time
from streamtrack.sources.folder.seqinfo import is_sequence
from streamtrack.sources.folder.sequence_listing import SequenceListing
from streamtrack.sources.folder.source import FolderSource
from streamtrack.sources.formats import Finder, Obstacle
from streamtrack.sources.locations import folders_in, is_zarr_store
from streamtrack.sources.movies import npy, tiff, vendor, video
from streamtrack.sources.movies.positions import STACK_SUFFIXES, holds_a_movie, positions_in_files
from streamtrack.sources.polling import Following
from streamtrack.sources.protocol import FoundPosition, Notice

MOVIE_SUFFIXES = (*vendor.SUFFIXES, *video.SUFFIXES)
MAX_DEPTH = 3
Finds = Iterator[FoundPosition | Notice]


class PathPositions:
    """The `Finder` for a path. A position is named by its subfolder, its file, or a part of its files' names."""

    def __init__(
        self,
        path: Path,
        pattern: str,
        choice: Choice,
        following: Following | None,
        parent: "PathPositions | None" = None,
    ) -> None:
        """`pattern` picks files or folders in the path, unless it is empty. `parent` looks at the folder above."""
        self.settled = False
        self.complete = False
        self.obstacle: Obstacle | None = None
        self._path = path
        self._pattern = pattern
        self._choice = choice
        self._following = following
        self._depth: int = parent._depth + 1 if parent else 0
        self._sibling_listings: list[Listing] = parent._child_listings if parent else []
        self._child_listings: list[Listing] = []
        self._children: dict[str, PathPositions] = {}
        """The subfolders in which a position has been found."""
        self._store: Finder | None = None
        self._listing: Listing | None = None
        self._found: set[str] = set()

    def look(self) -> Finds:
        """Yield the positions that are new since the last look."""
        path = self._path
        self.obstacle = Obstacle(path.name, "it holds no images" if path.exists() else "it does not exist")
        if self.complete or not path.exists():
            return
        if path.is_file():
            yield from self._look_in_movies([path])
            return
        if not self._pattern and is_zarr_store(path):
            yield from self._look_in_zarr()
            return
        if not self._listing and not self._pattern:
            self._listing = SequenceListing.at(path, self._following)
        if not self._listing:
            yield from self._look_in_folder()
        if self._listing:
            yield from self._look_in_listing(self._listing)

    def _look_in_zarr(self) -> Finds:
        from streamtrack.sources.zarr.positions import ZarrPositions  # zarr takes a fifth of a second to import

        self._store = self._store or ZarrPositions(self._path, self._choice, self._following)
        yield from self._store.look()
        self.settled = self._store.settled
        self.complete = self._store.complete
        self.obstacle = self._store.obstacle

    def _look_in_folder(self) -> Finds:
        """Decide what a folder holds: subfolders, movie files, or frames. For frames it only begins the listing."""
        path = self._path
        pattern = self._pattern or "*"
        subfolders = self._subfolders()
        if self._choice.kind == "labels" and not self._pattern and _has_npy_masks_beside_images(path):
            pattern = f"*{npy.SUFFIX}"
        pictures = sorted(frames_in(path, pattern))
        movies = natsorted(files_in(path, pattern, MOVIE_SUFFIXES))
        stacks = [name for name in pictures if name.lower().endswith(STACK_SUFFIXES)]
        frame_count = len(alike(pictures))
        can_grow = self._following is not None and not self._following.idle

        if self._children or self._has_frames_in(subfolders, frame_count):
            if pictures or movies:
                yield Notice(f"Ignored, as it lies beside the folders of frames: {(pictures or movies)[0]}.")
            if not self._children and self._are_time_points(subfolders):
                self._listing = Listing(path, pattern, self._following, [], nested=True)
            else:
                yield from self._look_in_children(subfolders)
        elif self._are_movies(stacks, frame_count):
            yield from self._look_in_movies([path / name for name in natsorted(stacks)])
        elif frame_count > 1 or (pictures and not (movies or subfolders or can_grow)):
            self._listing = Listing(path, pattern, self._following, self._sibling_listings)
        elif movies and not self._following:
            originals = [name for name in movies if name.lower().endswith(vendor.SUFFIXES)]
            yield from self._look_in_movies([path / name for name in originals or movies])
        elif subfolders:
            yield from self._look_in_children(subfolders)

    def _subfolders(self) -> list[str]:
        names = folders_in(self._path) if self._depth < MAX_DEPTH else []
        return natsorted(name for name in names if fnmatch(name, self._pattern or "*"))

    def _has_frames_in(self, subfolders: list[str], pictures_beside: int) -> bool:
        """Whether the subfolders hold the frames. Beside such folders, a few pictures are snapshots."""
        candidates = [name for name in subfolders if names_a_position(name)]
        if not candidates:
            similar = alike(subfolders)
            if len(similar) > 1 or (similar and self._is_time_point(similar[0])):
                candidates = similar
        if not candidates:
            return False
        return pictures_beside < max(3, len(frames_in(self._path / candidates[0])))

    def _is_time_point(self, subfolder: str) -> bool:
        return names_a_time(subfolder) and not is_zarr_store(self._path / subfolder)

    def _are_time_points(self, subfolders: list[str]) -> bool:
        similar = alike(subfolders)
        return bool(similar) and self._is_time_point(similar[0]) and not any(map(names_a_position, similar))

    def _are_movies(self, stacks: list[str], frame_count: int) -> bool:
        """Whether each of these files holds a movie, and they are not outnumbered by other pictures."""
        similar = alike(stacks)
        if not similar or frame_count > 2 * len(similar):
            return False
        return holds_a_movie(self._path / min(similar, key=len), self._choice)

    def _look_in_children(self, subfolders: list[str]) -> Finds:
        """Unless a pattern picks them, only folders that are named alike are positions: images and masks are not."""
        if not subfolders:
            return
        named_as_positions = list(filter(names_a_position, subfolders))
        usual = likeness(alike(named_as_positions or subfolders)[0])
        kept = subfolders
        if not self._pattern:
            kept = [name for name in subfolders if likeness(name) == usual or is_sequence(self._path / name)]
        if strays := [name for name in subfolders if name not in kept]:
            if len(kept) == 1 and not names_a_position(kept[0]) and not self._following:
                raise StreamtrackError(
                    f"{self._path} holds the folders {', '.join(subfolders[:8])}. Give one of them or, if each is a "
                    f'position, "{self._path / "*"}" with the quotes.'
                )
            yield Notice(f"Ignored, as not named like the positions: {', '.join(strays[:5])}.")
        for name in kept:
            yield from self._look_in_child(name)

    def _look_in_child(self, name: str) -> Finds:
        child = self._children.get(name) or PathPositions(self._path / name, "", self._choice, self._following, self)
        stem = name.removesuffix(".zarr").removesuffix(".ome")
        for item in child.look():
            if isinstance(item, FoundPosition):
                self._children[name] = child
                item = FoundPosition(f"{stem}/{item.name}".rstrip("/"), item.source)
            yield item

    def _look_in_listing(self, frames: Listing) -> Finds:
        frames.refresh()
        late = [name for name in self._subfolders() if names_a_position(name) and not names_a_time(name)]
        if late:
            yield Notice(f"Ignored, as {self._path.name} holds frames of its own: the folder {late[0]}.")
        yield from map(Notice, frames.warnings)
        is_finished = frames.finished
        series = frames.series
        for position in natsorted(series.keys() - self._found):
            if is_finished or len(series[position].files) > 1:  # a single file may be a stray
                self._found.add(position)
                yield FoundPosition(position, FolderSource(frames, position, self._choice, self._following))

    def _look_in_movies(self, files: list[Path]) -> Finds:
        if self._following:
            raise StreamtrackError(
                f"{files[0]} holds a whole movie, and only zarr stores and folders of frames can be followed. "
                f"Leave out {option('--follow', True)}."
            )
        if files[0].suffix.lower() in listing.SUFFIXES and files[0].suffix.lower() not in tiff.SUFFIXES:
            raise StreamtrackError(f"{files[0]} is a single picture. Give the folder that holds the frames.")
        yield from positions_in_files(files, self._choice)
        self.complete = True


def _has_npy_masks_beside_images(folder: Path) -> bool:
    """Whether a folder's NumPy files are named as masks, and its pictures are not."""
    arrays = files_in(folder, "*", (npy.SUFFIX,))
    if not any(MASK_WORDS.search(name.casefold()) for name in arrays):
        return False
    return not any(MASK_WORDS.search(name.casefold()) for name in files_in(folder, "*", listing.SUFFIXES))
