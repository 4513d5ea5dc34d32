"""What the detectors that run another library's network have in common."""

import hashlib
import importlib
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from streamtrack.errors import StreamtrackError


def import_library(module: str, packages: str) -> ModuleType:
    """Import a module of a library that streamtrack does not install. `packages` are what pip needs for it."""
    try:
        return importlib.import_module(module)
    except Exception as error:  # StarDist raises RuntimeError if TensorFlow is missing
        raise StreamtrackError(
            f"{module} cannot be imported ({error}). Where streamtrack is installed, run: pip install {packages}"
        ) from error


def name_with_checksum(path: Path, files: Iterable[Path]) -> str:
    """The name of a model's file or folder, with a checksum that changes if the model is trained again."""
    digest = hashlib.sha256()
    for file in sorted(files):
        with file.open("rb") as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())
    return f"{path.name} ({digest.hexdigest()[:8]})"
