"""The detections of a run as an acquisition, to be linked again without the images."""

from dataclasses import dataclass
from pathlib import Path

from streamtrack.frames import Frame
from streamtrack.runs.position import Position
from streamtrack.runs.reader import open_run
from streamtrack.sources.axes import Layout
from streamtrack.sources.protocol import Found, Frames, Search, Watch


@dataclass(frozen=True)
class StoredRun:
    path: Path

    def positions(self, search: Search) -> Found:
        for name, position in open_run(self.path).positions().items():
            yield name, _StoredPosition(position)


@dataclass(frozen=True)
class _StoredPosition:
    position: Position

    def frames(self, start: int, watch: Watch) -> Frames:
        facts, stages = self.position.facts(), self.position.stages_um()
        axes = "t" + "zyx"[-facts["ndim"] :]
        shape, channels = tuple(facts["shape"] or ()), dict(enumerate(facts["channels"]))
        watch.layout = Layout(
            shape,
            "",
            axes,
            ", ".join(filter(None, ("stored detections", facts["layout"].get("picked")))),
            self.position.calibration(),
            channels,
            facts["tracked"],
        )
        watch.available = watch.planned = facts["newest"] + 1
        for piece in self.position.slices(masks=True, start=start):
            if not piece.missing:
                watch.preview = self.position.preview_jpeg(piece.frame)
                yield Frame(
                    piece.frame, time_s=piece.time_s, stage_um=stages.get(piece.frame), detections=piece.detections
                )
