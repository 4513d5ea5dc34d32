"""What a methods section needs to say of a run: its inputs, models, versions and settings."""

from importlib.metadata import version
from pathlib import PureWindowsPath
from typing import Any

from streamtrack.runs.origin import DETECTOR_CODE
from streamtrack.runs.reader import Run

LIBRARIES = ("numpy", "ortools", "scipy", "zarr")


def methods_of(run: Run) -> dict[str, Any]:
    """Each entry of the report's list of methods, by its name."""
    metadata = run.metadata()
    files = {}
    settings = {}
    for name, value in metadata.origin.items():
        if isinstance(value, dict) and "path" in value:
            files[name] = PureWindowsPath(value["path"]).name  # a user's own folder names are nobody else's business
        elif isinstance(value, dict) and "sha256" in value:
            files[name] = f"{value['name']} ({value['sha256'][:12]})"
        elif value is not None and name != DETECTOR_CODE:
            settings[name] = value
    if settings.get("method") == "learned":
        settings.pop("paper", None)
    model_names = {position.metadata().model_name for position in run.positions().values()}
    if any(model_names):
        files["cells found by"] = ", ".join(sorted(filter(None, model_names)))

    tracked_with = [metadata.version, *(upgrade.version for upgrade in metadata.upgrades)]
    versions = {
        "tracked with streamtrack": ", then ".join(tracked_with),
        "reported with streamtrack": version("streamtrack"),
    }
    return files | versions | {name: version(name) for name in LIBRARIES} | settings
