"""Errors that users are meant to read."""

from importlib.util import find_spec
from pathlib import Path


class StreamtrackError(ValueError):
    """Input or surroundings that streamtrack cannot work with. The message gives cause and remedy."""


def require_new(path: Path | None) -> None:
    """Raise if `path` is taken, and create its parent folders. Call it before the work, so that none is wasted."""
    if path is None:
        return
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise StreamtrackError(f"{path} already exists, and is a pipe or a device. Give the name of a new file.")
    if path.exists():
        raise StreamtrackError(f"{path} already exists. Remove it, or choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)


def require_extra(extra: str, *modules: str) -> None:
    """Raise unless the modules are installed, and name the optional extra that brings them."""
    if missing := [module for module in modules if not find_spec(module)]:
        raise StreamtrackError(
            f'This needs {", ".join(missing)}. In the streamtrack checkout, run: pip install ".[{extra}]"'
        )
