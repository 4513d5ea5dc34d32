"""The detections of a run as an acquisition, to be linked again without the images."""

from dataclasses import dataclass
from pathlib import Path

from streamtrack.frames import Frame
from streamtrack.runs.position import Position
from streamtrack.runs.reader import open_run
from streamtrack.sources.axes import Layout
from streamtrack.sources.protocol import Description, FoundPosition, Past, ReadFrame, Reading, Search


@dataclass(frozen=True)
class StoredRun:
    """A run's folder as an acquisition, whose frames hold its stored detections."""

    path: Path

    def positions(self) -> Search:
        """Yield each of the run's positions."""
        for name, position in open_run(self.path).positions().items():
            yield FoundPosition(name, _StoredPosition(position))


@dataclass(frozen=True)
class _StoredPosition:
    position: Position

    def read(self, start: int, past: Past) -> Reading:
        stored = self.position.metadata()
        layout = Layout(
            shape=stored.shape or (),
            dtype="",
            axes="t" + stored.axes,
            calibration=self.position.calibration(),
            channels=dict(enumerate(stored.channels)),
            tracked=stored.tracked_channel,
            cells=", ".join(filter(None, ("stored detections", stored.layout.description))),
            bare_points=stored.layout.bare_points,
        )
        yield Description(layout, available=stored.frame_count, planned=stored.frame_count)
        stages_um = self.position.stages_um()
        for piece in self.position.slices(masks=True, start=start):
            if not piece.missing:
                t = piece.frame
                frame = Frame(t, time_s=piece.time_s, stage_um=stages_um.get(t), detections=piece.detections)
                yield ReadFrame(frame, preview=self.position.preview_jpeg(t))
