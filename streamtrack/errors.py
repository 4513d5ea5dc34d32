"""Errors that users are meant to read, and how a message names an option."""

import contextlib
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

KEYWORDS = {"-o": "run", "--idle-timeout": "idle_timeout_s", "--margin": "margin_px"}
"""The Python keywords that are not spelled like their flags."""
SETTINGS = {
    "--diameter": "diameter_px",
    "--interval": "interval_min",
    "--method": "method",
    "--pixel-size": "pixel_size_um",
    "--z-step": "z_step_um",
}
"""The flags that are fields of `Settings` in Python."""

_names_flags = False


class StreamtrackError(ValueError):
    """Input or surroundings that streamtrack cannot work with. The message gives cause and remedy."""


def option(flag: str, value: object = None, *, keyword: str | None = None) -> str:
    """Name an option in a message: as a flag on the command line, and as a keyword to a Python caller.

    | Call                                        | Command line | Python                       |
    |---------------------------------------------|--------------|------------------------------|
    | `option("--channel")`                       | `--channel`  | `channel=`                   |
    | `option("--axes", "tyx")`                   | `--axes tyx` | `axes="tyx"`                 |
    | `option("--follow", True)`                  | `--follow`   | `follow=True`                |
    | `option("--interval")`                      | `--interval` | `Settings(interval_min=...)` |
    | `option("--position", keyword="positions")` | `--position` | `positions=`                 |

    Call it when the message is made. A module's constants are made before it is known who will read them.
    """
    if _names_flags:
        return flag if value is None or value is True else f"{flag} {value}"
    literal = ""
    if value is not None:
        literal = f'"{value}"' if isinstance(value, str | Path) else repr(value)
    if flag in SETTINGS:
        return f"Settings({SETTINGS[flag]}={literal or '...'})"
    name = keyword or KEYWORDS.get(flag) or flag.removeprefix("--").replace("-", "_")
    return f"{name}={literal}"


def names_flags() -> bool:
    """Whether messages are meant for the command line, as against a Python caller."""
    return _names_flags


@contextlib.contextmanager
def naming_flags(flags: bool = True) -> Iterator[None]:
    """Word the messages of all threads for the command line, or for Python if `flags` is false."""
    global _names_flags
    before = _names_flags
    _names_flags = flags
    try:
        yield
    finally:
        _names_flags = before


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
