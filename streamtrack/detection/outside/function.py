"""A user's function as a detector, given in Python or named in a file."""

import functools
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from streamtrack.columns import Array
from streamtrack.detection.protocol import CellDetector
from streamtrack.errors import StreamtrackError, option
from streamtrack.frames import Frame

DetectorFunction = Callable[[Array], Any]
"""Takes an image, and returns a label image, a tuple that begins with one, or Detections."""


class FunctionDetector(CellDetector):
    """Calls a function on each frame's image."""

    def __init__(self, function: DetectorFunction, name: str | None = None) -> None:
        self.function = function
        self._name = name or name_of(function)

    @property
    def identity(self) -> str:
        return self._name

    def detect(self, frame: Frame) -> Any:
        assert frame.image is not None
        return self.function(frame.image)


def detector_in_file(file: Path, name: str) -> CellDetector:
    """Run a Python file, and take from it a function, a CellDetector, or a CellDetector's class."""
    if not file.is_file():
        raise StreamtrackError(f"There is no file {file}. Check the path in {option('--detector')}.")
    file = file.resolve()
    try:
        names = _names_in(file, file.read_bytes())
    except (Exception, SystemExit) as error:
        raise StreamtrackError(f"{file.name} cannot be loaded: it raised {error!r}.") from error
    named = names.get(name)
    if isinstance(named, type) and issubclass(named, CellDetector):
        try:
            return named()
        except Exception as error:
            raise StreamtrackError(f"{name}() in {file.name} raised {error!r}.") from error
    if isinstance(named, CellDetector):
        return named
    if not callable(named):
        defined = [key for key, value in names.items() if getattr(value, "__module__", None) == names["__name__"]]
        raise StreamtrackError(
            f"{file.name} has no function {name!r}. It defines: {', '.join(defined) or 'nothing'}. "
            "Name one that takes an image and returns a label image."
        )
    return FunctionDetector(named, f"{file.name}:{name}")


@functools.lru_cache(maxsize=1)
def _names_in(file: Path, content: bytes) -> dict[str, Any]:
    """The file may load a network, so it is run again only if its content has changed."""
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # it may import the files beside it, as a script can
    return runpy.run_path(str(file))


def name_of(function: object) -> str:
    """A name for a callable that is the same in every process."""
    if isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__qualname__", type(function).__qualname__))
