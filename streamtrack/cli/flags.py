"""Settings from a file and from flags. Flags win."""

import re
from pathlib import Path
from typing import Any

from streamtrack.errors import StreamtrackError
from streamtrack.settings import Settings
from streamtrack.units import MICROMETRES, convert


def settings_from(file: Path | None, assignments: list[str] | None, diameter: str | None, **flags: Any) -> Settings:
    values = {name: value for name, value in flags.items() if value is not None}
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not equals:
            raise StreamtrackError(f"--set {assignment} gives no value. Write it like --set max_gap_min=20.")
        values[name.strip()] = value.strip()
    if diameter is not None:
        parts = re.fullmatch(r"\s*(-?[\d.]+)\s*(\D*)", diameter)
        in_um = parts and convert(parts[1], parts[2], MICROMETRES)
        if not parts or (in_um is None and parts[2].strip() not in ("", "px")):
            raise StreamtrackError(f"--diameter cannot be {diameter!r}. Give pixels, as 22, or micrometres, as 14um.")
        values |= {"diameter_px": parts[1] if in_um is None else None, "diameter_um": in_um}
    return Settings.from_toml(file, **values) if file else Settings().changed(values)
