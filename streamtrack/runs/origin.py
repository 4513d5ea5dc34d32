"""What a run was made from. Only the same again may add to it."""

import contextlib
import os
from pathlib import Path
from typing import Any

from streamtrack.runs.metadata import RunMetadata
from streamtrack.settings import Settings

Origin = dict[str, Any]
DETECTOR_CODE = "detector code"
FIRST_BUNDLED = (
    "5c787dc6d4eb2deb338565be4950261167561c6615951af2fa680e597ca95b9c",
    "f1c849e63581dc47d303745106afa5951e5eb13b10ac9c6b243e07888dd1a938",
)
"""The checksums of the model and link weights of 0.1.0 and 0.2.0, whose runs do not say whether they were bundled."""
FIRST_DEFAULTS = {
    "method": "learned",
    "masks": "model",
    "max_step_diameters": 3.0,
    "max_gap_frames": 4,
    "delay_frames": 6,
    "division_bias": 2.0,
    "drop_odds": 15.0,
    "solver_work": 0.5,
}
"""The defaults of those two versions, which their runs do not list. Those of None are left out."""


def describe_path(path: object, run: Path) -> dict[str, str] | None:
    """An input's entry in an origin. A path is also given relative to the run, so that both can be moved together."""
    if not isinstance(path, Path):
        return None if path is None else {"path": str(path)}
    ways = {"path": str(path.resolve())}
    with contextlib.suppress(ValueError):  # on another drive
        ways["from_run"] = Path(os.path.relpath(path.resolve(), run.resolve())).as_posix()
    return ways


def differences(run: RunMetadata, now: Origin) -> list[str]:
    """Say how a command differs from the one that began a run. What both leave to a default does not differ."""
    stored = run.origin
    defaults_then = run.defaults or FIRST_DEFAULTS
    defaults_now = Settings().model_dump()
    changes = []
    for name, value in now.items():
        if name == DETECTOR_CODE:
            if _is_other_code(stored.get(name), value):
                changes.append("the detector's code or arguments have changed")
            continue
        was_default = name not in stored or stored[name] == defaults_then.get(name)
        is_default = name in defaults_now and value == defaults_now[name]
        if not (was_default and is_default) and not is_same(stored.get(name), value):
            changes.append(f"{name} was {_words(stored.get(name))} and is now {_words(value)}")
    return changes


def is_same(stored: Any, now: Any) -> bool:
    """Whether a run whose origin has the entry `stored` may go on with the entry `now`."""
    if not (isinstance(stored, dict) and isinstance(now, dict)):
        return bool(stored == now)
    was_bundled = stored.get("bundled") or stored.get("sha256") in FIRST_BUNDLED
    if was_bundled and now.get("bundled"):
        return True
    if "in_place_of" in now and stored.get("sha256") == now["in_place_of"]:
        return True
    shared_keys = stored.keys() & now.keys() & {"path", "from_run", "sha256"}
    return stored == now or any(stored[key] == now[key] for key in shared_keys)


def _is_other_code(stored: dict[str, str] | None, now: dict[str, str] | None) -> bool:
    """Whether a detector's code has changed. That can be told only within one version of Python."""
    return bool(stored and now and stored["python"] == now["python"] and stored["code"] != now["code"])


def _words(value: Any) -> str:
    if isinstance(value, dict) and value.keys() & {"path", "sha256"}:
        return str(value.get("path") or f"{value['name']} ({value['sha256'][:8]})")
    return "not given" if value is None else str(value)
