"""Reads a run, finished or not: all its positions as one."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import fields
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from natsort import natsorted

from streamtrack.errors import StreamtrackError
from streamtrack.events import Event
from streamtrack.runs.corrections.corrected import CorrectedPosition
from streamtrack.runs.format import position_files, read_run_file
from streamtrack.runs.metadata import RunMetadata
from streamtrack.runs.network import on_network
from streamtrack.runs.position import Position
from streamtrack.runs.quality import quality_of
from streamtrack.units import Calibration

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

    from streamtrack.runs.corrections.editor import Corrections

KINDS = ("division", "track_start", "track_end", "warning", "quality")
NUMBERS: dict[object, str] = {int | None: "Int64", float | None: "float64"}


def open_run(
    path: Path | str,
    position: str | None = None,
    original: bool = False,
    interval_min: float | None = None,
    pixel_size_um: float | None = None,
) -> "Run":
    """Each call on the result shows the run as it stands at that moment. `position` narrows it to one.

    Rows and tracks are read with their corrections, unless the `original` is asked for. An interval or a pixel size
    that is given here replaces the stored one in all tables. The run itself is not changed.
    """
    for name, value in (("interval", interval_min), ("pixel size", pixel_size_um)):
        if value is not None and not 0 < value < math.inf:
            raise StreamtrackError(f"The {name} cannot be {value}. Give a number above 0.")
    given = Calibration(pixel_size_um=pixel_size_um, interval_s=interval_min and 60 * interval_min)
    return Run(Path(path), position, original, given)


class Run:
    """The results of tracking, as `open_run` returns them."""

    def __init__(
        self, path: Path, only: str | None = None, original: bool = False, given: Calibration | None = None
    ) -> None:
        self._given = given
        self.path, self._only, self._remote = path, None, on_network(path)
        self._kind = Position if original else CorrectedPosition
        self._known: dict[Path, Position] = {}
        self._began_s: float | None = None
        names = self.positions()
        if only is not None and str(only) not in names:
            raise StreamtrackError(f"{path} has no position {only!r}. It has: {some_of(names)}.")
        self._only = None if only is None else str(only)

    def metadata(self) -> RunMetadata:
        """Its format, the version that began it, and its origin: source, model and settings."""
        return RunMetadata.read(self.path)

    def facts(self) -> dict[str, Any]:
        """The same metadata as a dictionary, just as the run's file `run.json` holds it."""
        return read_run_file(self.path)

    def positions(self) -> dict[str, Position]:
        """In the order of their names."""
        if (began_s := self.metadata().began_s) != self._began_s:  # the folder may hold another run by now
            self._began_s, self._known = began_s, {}
        for file in position_files(self.path).values():
            if file not in self._known and (position := self._kind(file, self._remote, self._given)).name:
                self._known[file] = position
        every = natsorted(self._known.values(), key=lambda position: position.name)
        return {position.name: position for position in every if self._only in (None, position.name)}

    def position(self) -> Position:
        """The only one."""
        every = self.positions()
        if len(every) > 1:
            raise StreamtrackError(
                f"{self.path} has {len(every)} positions. "
                f"Choose with --position, or position= in Python: {some_of(every)}."
            )
        return self._each()[0]

    def corrections(self) -> "Corrections":
        """To review and correct the only position."""
        from streamtrack.runs.corrections.editor import Corrections

        position = self.position()
        if not isinstance(position, CorrectedPosition):
            raise StreamtrackError(
                f"{self.path} has no frames yet, or was opened as the original. Nothing can be corrected."
            )
        return Corrections(position)

    def finished(self) -> bool:
        return all(position.metadata().finished for position in self._each())

    def table(
        self, margin_px: int = 0, frames: range | None = None, lineages: Collection[int] | None = None
    ) -> "pd.DataFrame":
        """One row per cell per frame, committed and provisional. Only the frames that a selection needs are read."""
        return stacked(self.table_parts(margin_px, frames, lineages))

    def table_parts(
        self, margin_px: int = 0, frames: range | None = None, lineages: Collection[int] | None = None
    ) -> Iterator["pd.DataFrame"]:
        """The table in pieces of whole frames: at least one, though it may be empty."""
        if frames is not None and (not isinstance(frames, range) or frames.step < 0 or frames.start < 0):
            raise StreamtrackError(f"frames cannot be {frames!r}. Give a range that counts up, such as range(10, 20).")
        lineages = None if lineages is None else [lineages] if isinstance(lineages, Integral) else list(lineages)  # type: ignore[list-item]
        for position in self._each():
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
        return stacked(position.tracks() for position in self._each())

    def frames(self) -> "pd.DataFrame":
        """One row per frame. A `missing` one had no image, which differs from having no cells."""
        return stacked(position.frames() for position in self._each())

    def events(self, kind: str | None = "division") -> "pd.DataFrame":
        """The log of one kind of event, or with None of all. Within a position the oldest come first."""
        import pandas as pd

        if kind is not None and kind not in KINDS:
            raise StreamtrackError(f"There are no events of the kind {kind!r}. Choose from: {', '.join(KINDS)}.")
        events = [vars(event) for position in self._each() for event in position.log(kind).values()]
        kinds = {f.name: NUMBERS.get(f.type) for f in fields(Event)}
        return pd.DataFrame(events, columns=list(kinds)).astype({name: own for name, own in kinds.items() if own})

    def quality(self) -> "pd.DataFrame":
        """One row per position: its grade (good, doubtful or poor), and the reason with what to do about it."""
        import pandas as pd

        grades = {name: quality_of(position) for name, position in self.positions().items()}
        rows = [(name, quality.grade, quality.reason) for name, quality in grades.items()]
        return pd.DataFrame(rows, columns=["position", "grade", "reason"], dtype="str")

    def warnings(self) -> list[str]:
        """With several positions, each begins with the name of its own."""
        every = self._each()
        return [
            f"{position.name}: " * (len(every) > 1) + str(event.message)
            for position in every
            for event in position.log("warning").values()
        ]

    def _each(self) -> list[Position]:
        return list(self.positions().values()) or [Position(None, False)]


def stacked(tables: Iterable["pd.DataFrame"]) -> "pd.DataFrame":
    """The rows of one or more tables, as one."""
    import pandas as pd

    every = list(tables)
    return pd.concat([table for table in every if len(table)] or every[:1], ignore_index=True)


def some_of(names: Iterable[str]) -> str:
    every = list(names)
    return ", ".join(every[:12]) + ", ..." * (len(every) > 12)
