"""Cell lineages while the microscope is still acquiring."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamtrack.analysis.experiment import Analysis as Analysis
    from streamtrack.analysis.export import export as export
    from streamtrack.api import track as track
    from streamtrack.detection.protocol import CellDetector as CellDetector
    from streamtrack.detections import Detections as Detections
    from streamtrack.errors import StreamtrackError as StreamtrackError
    from streamtrack.events import Event as Event
    from streamtrack.frames import Frame as Frame
    from streamtrack.linking.linker import Linker as Linker
    from streamtrack.microscope.attachment import attach as attach
    from streamtrack.pipeline.live import Live as Live
    from streamtrack.runs.reader import open_run as open_run
    from streamtrack.settings import Settings as Settings
    from streamtrack.tracker import Tracker as Tracker
    from streamtrack.updates import Update as Update

# Imported on first use, so that `--help` is quick and a Linker loads no onnxruntime.
_HOMES = {
    "Analysis": "analysis.experiment",
    "CellDetector": "detection.protocol",
    "Detections": "detections",
    "Event": "events",
    "Frame": "frames",
    "Linker": "linking.linker",
    "Live": "pipeline.live",
    "Settings": "settings",
    "StreamtrackError": "errors",
    "Tracker": "tracker",
    "Update": "updates",
    "attach": "microscope.attachment",
    "export": "analysis.export",
    "open_run": "runs.reader",
    "track": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamtrack' has no attribute {name!r}")
    return getattr(import_module(f"streamtrack.{_HOMES[name]}"), name)
