"""Reads a run, finished or not: all its positions as one."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import fields
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from natsort import natsorted

from streamtrack.errors import StreamtrackError, option
from streamtrack.events import Event
from streamtrack.runs.corrections.corrected import CorrectedPosition
from streamtrack.runs.format import position_files, read_run_file
from streamtrack.runs.metadata import RunMetadata
from streamtrack.runs.network_share import on_network
from streamtrack.runs.position import Position
from streamtrack.runs.quality import quality_of
from streamtrack.units import Calibration

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

    from streamtrack.runs.corrections.editor import Corrections
    from streamtrack.runs.corrections.outline_cutter import ReadImage

EVENT_KINDS = ("division", "track_start", "track_end", "warning", "quality")
EVENT_COLUMN_TYPES: dict[object, str] = {int | None: "Int64", float | None: "float64"}
"""By the type of an event's field, that of its column, where pandas would not find it from the values."""
MOST_NAMED = 12


def open_run(path: Path | str, position: str | None = None, original: bool = False) -> "Run":
    """Open what a run has stored, without its source. Users get `streamtrack.opening.open_run`, which adds that."""
    return Run(Path(path), position, original)


class Run:
    """The results of tracking, as `open_run` returns them. Every table covers all its positions."""

    def __init__(
        self,
        path: Path,
        only: str | None = None,
        original: bool = False,
        given: Calibration | None = None,
        images_of: "Callable[[Run, str], ReadImage] | None" = None,
    ) -> None:
        """Use `streamtrack.open_run` to get a run.

        Args:
            path: The run's folder.
            only: The name of the one position to read. By default all are read.
            original: Whether to leave out the corrections.
            given: Units that replace the stored ones.
            images_of: Gives a reader of a position's images, on which corrections measure new outlines.
        """
        self.path = path
        """The run's folder."""
        self._given = given
        self._images_of = images_of
        self._is_remote = on_network(path)
        self._position_class = Position if original else CorrectedPosition
        self._opened: dict[Path, Position] = {}
        self._began_s: float | None = None
        self._only = None if only is None else str(only)
        names = self.position_names()
        if self._only is not None and self._only not in names:
            raise StreamtrackError(f"{path} has no position {only!r}. It has: {some_of(names)}.")

    def __repr__(self) -> str:
        if self._only is None:
            return f"<Run in {self.path}>"
        return f"<Run in {self.path}, position {self._only}>"

    def metadata(self) -> RunMetadata:
        """The run's format, the version that began it, and its origin: source, model and settings."""
        return RunMetadata.read(self.path)

    def facts(self) -> dict[str, Any]:
        """The run's metadata as a dictionary, just as its file `run.json` holds it."""
        return read_run_file(self.path)

    def position_names(self) -> list[str]:
        """The names of all the positions in the run's folder, even if it was opened for only one of them."""
        return list(self._all_positions())

    def positions(self) -> dict[str, Position]:
        """The run's positions by name, in natural order: A2 comes before A10."""
        return {name: position for name, position in self._all_positions().items() if self._only in (None, name)}

    def position(self) -> Position:
        """The run's only position. Raises StreamtrackError if there are several."""
        positions = self.positions()
        if len(positions) > 1:
            raise StreamtrackError(
                f"{self.path} has {len(positions)} positions. Choose with {option('--position')}: {some_of(positions)}."
            )
        return self._positions_or_empty()[0]

    def corrections(self) -> "Corrections":
        """An editor for the tracks of the run's only position. With several, choose one in `open_run`."""
        from streamtrack.runs.corrections.editor import Corrections

        position = self.position()
        if not isinstance(position, CorrectedPosition):
            raise StreamtrackError(
                f"{self.path} has no frames yet, or was opened as the original. Nothing can be corrected."
            )
        if self._images_of is None:
            return Corrections(position, read_image=lambda frame, channel: None)
        return Corrections(position, self._images_of(self, position.name))

    def finished(self) -> bool:
        """Whether tracking has ended at every position, so that no row is provisional."""
        return all(position.metadata().finished for position in self._positions_or_empty())

    def table(
        self, margin_px: int = 0, frames: range | None = None, lineages: Collection[int] | None = None
    ) -> "pd.DataFrame":
        """One row per cell per frame, committed and provisional.

        Cells that lie wholly within `margin_px` of the edge are left out. `lineages` are track ids, whose whole
        families are wanted. Only the frames that a selection needs are read.
        """
        from streamtrack.runs.tables import stacked

        return stacked(self.table_parts(margin_px, frames, lineages))

    def table_parts(
        self, margin_px: int = 0, frames: range | None = None, lineages: Collection[int] | None = None
    ) -> Iterator["pd.DataFrame"]:
        """Yield the rows of `table` in parts of whole frames: at least one, though it may be empty."""
        if frames is not None and (not isinstance(frames, range) or frames.step < 0 or frames.start < 0):
            raise StreamtrackError(f"frames cannot be {frames!r}. Give a range that counts up, such as range(10, 20).")
        if lineages is not None:
            lineages = [int(lineages)] if isinstance(lineages, Integral) else list(lineages)
        for position in self._positions_or_empty():
            yield from position.table_parts(margin_px, frames, lineages)

    def graph(self) -> "nx.DiGraph[tuple[str, int]]":
        """A node (position, track_id) for each row of `tracks`, with its columns, and an edge to each daughter."""
        import networkx as nx

        graph: nx.DiGraph[tuple[str, int]] = nx.DiGraph()
        for track in self.tracks().to_dict("records"):
            node = track["position"], track["track_id"]
            graph.add_node(node)
            graph.nodes[node].update({str(name): value for name, value in track.items()})
            if track["parent_id"]:
                graph.add_edge((track["position"], track["parent_id"]), node)
        return graph

    def tracks(self) -> "pd.DataFrame":
        """One row per track whose start is committed. The end is empty until that is committed too."""
        from streamtrack.runs.tables import stacked

        return stacked(position.tracks() for position in self._positions_or_empty())

    def frames(self) -> "pd.DataFrame":
        """One row per frame. A `missing` one had no image, which differs from having no cells."""
        from streamtrack.runs.tables import stacked

        return stacked(position.frames() for position in self._positions_or_empty())

    def events(self, kind: str | None = "division") -> "pd.DataFrame":
        """The log of one kind of event, or with None of all. Within a position the oldest come first."""
        import pandas as pd

        if kind is not None and kind not in EVENT_KINDS:
            raise StreamtrackError(f"There are no events of the kind {kind!r}. Choose from: {', '.join(EVENT_KINDS)}.")
        events = [vars(event) for position in self.positions().values() for event in position.log(kind).values()]
        table = pd.DataFrame(events, columns=[field.name for field in fields(Event)])
        numeric_fields = [field for field in fields(Event) if field.type in EVENT_COLUMN_TYPES]
        return table.astype({field.name: EVENT_COLUMN_TYPES[field.type] for field in numeric_fields})

    def quality(self) -> "pd.DataFrame":
        """One row per position: its grade (good, doubtful or poor), and the reason with what to do about it."""
        import pandas as pd

        grades = {name: quality_of(position) for name, position in self.positions().items()}
        rows = [(name, quality.grade, quality.reason) for name, quality in grades.items()]
        return pd.DataFrame(rows, columns=["position", "grade", "reason"], dtype="str")

    def warnings(self) -> list[str]:
        """The messages of all warnings. With several positions, each begins with its position's name."""
        positions = self.positions()
        messages = []
        for name, position in positions.items():
            prefix = f"{name}: " if len(positions) > 1 else ""
            messages += [f"{prefix}{event.message}" for event in position.log("warning").values()]
        return messages

    def _all_positions(self) -> dict[str, Position]:
        began_s = self.metadata().began_s
        if began_s != self._began_s:  # the folder may hold another run by now
            self._began_s = began_s
            self._opened = {}
        for file in position_files(self.path).values():
            if file not in self._opened:
                position = self._position_class(file, self._is_remote, self._given)
                if position.name:  # else the tracker is only just creating its file
                    self._opened[file] = position
        in_order = natsorted(self._opened.values(), key=lambda position: position.name)
        return {position.name: position for position in in_order}

    def _positions_or_empty(self) -> list[Position]:
        """The run's positions or, if it has none yet, an empty one that gives each table its columns."""
        return list(self.positions().values()) or [Position(None, remote=False)]


def some_of(names: Iterable[str]) -> str:
    """The first few of these names, as a list for a message."""
    all_names = list(names)
    shown = ", ".join(all_names[:MOST_NAMED])
    return f"{shown}, ..." if len(all_names) > MOST_NAMED else shown
