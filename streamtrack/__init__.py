"""Cell lineages while the microscope is still acquiring.

    import streamtrack

    run = streamtrack.track("movie.ome.zarr", "run")
    cells = run.table()  # a pandas DataFrame with a row for each cell in each frame

`track` tracks a movie that is finished or still growing, and stores the result as a run. `Live` does so for frames
that your camera code pushes, and `attach` for a pymmcore-plus acquisition. `open_run` reads a run, `Analysis` and
`streamtrack.plots` sum it up, and `export` writes it in other formats. `Tracker` and `Linker` take one frame at a
time, and write no files.
"""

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
    from streamtrack.opening import open_run as open_run
    from streamtrack.pipeline.frame_update import FrameUpdate as FrameUpdate
    from streamtrack.pipeline.live import Live as Live
    from streamtrack.settings import Settings as Settings
    from streamtrack.tracker import Tracker as Tracker
    from streamtrack.updates import Update as Update

# The module of each public name. It is imported on first use, so `--help` is quick and a Linker loads no onnxruntime.
_MODULES = {
    "Analysis": "analysis.experiment",
    "CellDetector": "detection.protocol",
    "Detections": "detections",
    "Event": "events",
    "Frame": "frames",
    "FrameUpdate": "pipeline.frame_update",
    "Linker": "linking.linker",
    "Live": "pipeline.live",
    "Settings": "settings",
    "StreamtrackError": "errors",
    "Tracker": "tracker",
    "Update": "updates",
    "attach": "microscope.attachment",
    "export": "analysis.export",
    "open_run": "opening",
    "track": "api",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"streamtrack.{_MODULES[name]}"), name)
    if name == "plots":
        return import_module("streamtrack.plots")
    if name == "__version__":
        from importlib.metadata import version

        return version("streamtrack")
    raise AttributeError(f"module 'streamtrack' has no attribute {name!r}")


def __dir__() -> list[str]:
    """List the public names for `dir`, `help` and tab completion, though none is imported yet."""
    special_names = [name for name in globals() if name.startswith("__")]
    return [*__all__, "plots", "__version__", *special_names]
