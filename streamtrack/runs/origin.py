"""What a run was made from. Only the same again may add to it."""

import contextlib
import os
from pathlib import Path
from typing import Any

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
    """Also relative to the run, so that the two can be moved together. A URL is known by its text."""
    if not isinstance(path, Path):
        return None if path is None else {"path": str(path)}
    ways = {"path": str(path.resolve())}
    with contextlib.suppress(ValueError):  # on another drive
        ways["from_run"] = Path(os.path.relpath(path.resolve(), run.resolve())).as_posix()
    return ways


def differences(run_facts: dict[str, Any], now: Origin) -> list[str]:
    """In words, how a command differs from the one that began a run. What both leave to a default does not differ."""
    stored = run_facts["origin"]
    defaults_then = run_facts.get("defaults", FIRST_DEFAULTS)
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


def is_same(a: Any, b: Any) -> bool:
    """Whether a run whose origin has the entry `a` may go on with `b`."""
    if isinstance(a, dict) and isinstance(b, dict):
        if b.get("bundled") and (a.get("bundled") or a.get("sha256") in FIRST_BUNDLED):
            return True
        if "in_place_of" in b and a.get("sha256") == b["in_place_of"]:
            return True
        return a == b or any(key in a and a[key] == b.get(key) for key in ("path", "from_run", "sha256"))
    return bool(a == b)


def _is_other_code(stored: dict[str, str] | None, now: dict[str, str] | None) -> bool:
    """Code can be compared only within one version of Python."""
    return bool(stored and now and stored["python"] == now["python"] and stored["code"] != now["code"])


def _words(value: Any) -> str:
    if isinstance(value, dict) and value.keys() & {"path", "sha256"}:
        return str(value.get("path") or f"{value['name']} ({value['sha256'][:8]})")
    return "not given" if value is None else str(value)
