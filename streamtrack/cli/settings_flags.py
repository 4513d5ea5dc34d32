"""Builds the settings of a command from its settings file and its flags."""

import re
from pathlib import Path
from typing import Any

from streamtrack.errors import StreamtrackError
from streamtrack.settings import Settings
from streamtrack.units import MICROMETRES, convert

NUMBER_AND_UNIT = re.compile(r"\s*(?P<number>-?[\d.]+)\s*(?P<unit>\D*)")


def settings_from(file: Path | None, assignments: list[str] | None, diameter: str | None, **flags: Any) -> Settings:
    """Combine `--settings`, `--set`, `--diameter` and the flags that stand for one setting each.

    A value from the command line goes before the file's. A flag that is None was not given.
    """
    values = {name: value for name, value in flags.items() if value is not None}
    for assignment in assignments or ():
        name, equals_sign, value = assignment.partition("=")
        if not equals_sign:
            raise StreamtrackError(f"--set {assignment} gives no value. Write it like --set max_gap_min=20.")
        values[name.strip()] = value.strip()
    if diameter is not None:
        values |= _diameter_settings(diameter)
    if file:
        return Settings.from_toml(file, **values)
    return Settings().changed(values)


def _diameter_settings(diameter: str) -> dict[str, Any]:
    """Read a diameter such as 22 or 14um. The setting in the other unit is cleared, since the file may have it."""
    if match := NUMBER_AND_UNIT.fullmatch(diameter):
        diameter_um = convert(match["number"], match["unit"], MICROMETRES)
        if diameter_um is not None:
            return {"diameter_px": None, "diameter_um": diameter_um}
        if match["unit"].strip() in ("", "px"):
            return {"diameter_px": match["number"], "diameter_um": None}
    raise StreamtrackError(f"--diameter cannot be {diameter!r}. Give pixels, as 22, or micrometres, as 14um.")
