"""What a run was made from. Only the same again may add to it."""

import contextlib
import os
from pathlib import Path
from typing import Any

Origin = dict[str, Any]


def describe_path(path: object, run: Path) -> dict[str, str] | None:
    """Also relative to the run, so that the two can be moved together. A URL is known by its text."""
    if not isinstance(path, Path):
        return None if path is None else {"path": str(path)}
    ways = {"path": str(path.resolve())}
    with contextlib.suppress(ValueError):  # on another drive
        ways["from_run"] = Path(os.path.relpath(path.resolve(), run.resolve())).as_posix()
    return ways


def differences(stored: Origin, now: Origin) -> list[str]:
    return [
        f"{name} was {_words(stored.get(name))} and is now {_words(value)}"
        for name, value in now.items()
        if not _same(stored.get(name), value)
    ]


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return a == b or any(key in a and a[key] == b.get(key) for key in ("path", "from_run", "sha256"))
    return bool(a == b)


def _words(value: Any) -> str:
    if isinstance(value, dict) and value.keys() & {"path", "sha256"}:
        return str(value.get("path") or f"{value['name']} ({value['sha256'][:8]})")
    return "not given" if value is None else str(value)
