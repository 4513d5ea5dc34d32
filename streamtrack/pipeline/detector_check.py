"""Tells whether a user's detector is still the one that a run was made with.

Other code is refused at once. Other values, such as a captured threshold or only a count of calls, may or may not
matter. So then every stored frame is detected again, and must give the cells that the run holds.
"""

import dis
import functools
import hashlib
import logging
import os
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator, Mapping
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType

import numpy as np

from streamtrack.columns import State
from streamtrack.detection.outside.function import FunctionDetector
from streamtrack.detection.protocol import CellDetector, DetectorError
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame

VALUES_KEY = "detector_values"
"""The name under which a position's state holds the fingerprint of the detector's values."""
PLAIN_TYPES = (bool, int, float, str, bytes, type(None))
MOST_VALUES = 200_000
"""A detector that reaches more counts as changed every time."""
LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
CENTRE_TOLERANCE_PX = 0.1
AREA_TOLERANCE = 0.002
"""A network on a GPU may decide a few pixels differently each time."""


def describe_code(detector: CellDetector) -> dict[str, str] | None:
    """A checksum of a function's code and fixed arguments. It holds for one version of Python, which it names.

    Any other detector is known by its identity.
    """
    if not isinstance(detector, FunctionDetector):
        return None
    parts = []
    function: object = detector.function
    while isinstance(function, functools.partial):
        parts.append(_plain((function.args, tuple(sorted(function.keywords.items())))))
        function = function.func
    if not hasattr(function, "__code__"):
        function = type(function).__call__
    keyword_defaults = getattr(function, "__kwdefaults__", None) or {}
    parts.append(_plain(getattr(function, "__code__", None)))
    parts.append(_plain((getattr(function, "__defaults__", None), tuple(keyword_defaults.values()))))
    return {"python": str(sys.implementation.cache_tag), "code": hashlib.sha256(repr(parts).encode()).hexdigest()}


def values_fingerprint(detector: CellDetector | None) -> bytes | None:
    """A checksum of all that a user's detector can reach: attributes, captured variables, globals and their code.

    It is None for no detector, and for Cellpose and StarDist, whose identity says it all.
    """
    if detector is None or (_is_ours(type(detector)) and not isinstance(detector, FunctionDetector)):
        return None
    digest = hashlib.sha256()
    waiting: deque[object] = deque([detector])
    seen: dict[int, object] = {}
    for _ in range(MOST_VALUES):
        if not waiting:
            return digest.digest()
        value = waiting.popleft()
        digest.update(f"<{type(value).__qualname__}>".encode())
        if isinstance(value, (*PLAIN_TYPES, Number, np.generic, PurePath, range, slice)):
            digest.update(repr(value).encode())
        elif id(value) in seen:
            continue
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            digest.update(repr((value.shape, value.dtype)).encode())
            digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        else:
            seen[id(value)] = value
            try:
                waiting.extend(_parts_of(value))
            except Exception:  # another thread has changed it, or it resists being looked at
                break
    return os.urandom(digest.digest_size)


def frames_to_check(detector: CellDetector | None, values: bytes | None, state: State, last_frame: int) -> range:
    """The stored frames that a detector with these values has to detect again, before it may go on."""
    if values is None:
        return range(0)
    if VALUES_KEY not in state or state[VALUES_KEY].tobytes() != values:
        return range(last_frame + 1)
    # A function may depend on what no fingerprint shows, such as a file. Other detectors may need the earlier frames.
    return range(last_frame, last_frame + 1) if isinstance(detector, FunctionDetector) else range(0)


def require_same_cells(detector: CellDetector, frame: Frame, stored: Detections | None, run: Path) -> None:
    """Raise unless the detector finds in a frame what the run holds. With None, it has to fail again."""
    try:
        detections = detector.begin(frame)().detections
    except DetectorError as error:
        if stored is None:
            return
        raise StreamtrackError(f"Frame {frame.index}, which {run} holds already: {error}") from error.__cause__
    if stored is None or not _are_same_cells(detections, stored):
        raise StreamtrackError(
            f"{run} was made differently: the detector now finds other cells in frame {frame.index}. "
            "Use the first detector to resume it, or choose a new folder."
        )


def _are_same_cells(detections: Detections, stored: Detections) -> bool:
    """Whether two frames have the same cells, in any order."""
    if len(detections) != len(stored):
        return False
    shifts_px = np.sort(detections.centre_px, axis=0) - np.sort(stored.centre_px, axis=0)
    area_changes_px = np.sort(detections.area_px) - np.sort(stored.area_px)
    is_in_place = np.abs(shifts_px).sum() <= CENTRE_TOLERANCE_PX * len(stored)
    return bool(is_in_place and np.abs(area_changes_px).sum() <= AREA_TOLERANCE * stored.area_px.sum())


def _parts_of(value: object) -> list[object]:
    """The values that one holds or refers to. Installed libraries count by their names only."""
    if isinstance(value, Mapping):
        return [len(value), *value.keys(), *value.values()] if isinstance(value, dict) else _attributes(value)
    if isinstance(value, list | tuple | deque):
        return [len(value), *value]
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, type):
        if _is_ours(value) or _is_library(value.__module__):
            return [value.__qualname__]
        members = {name: member for name, member in vars(value).items() if name not in ("__module__", "__doc__")}
        return [members, value.__bases__]
    if isinstance(value, ModuleType | logging.Logger):
        return []
    if hasattr(type(value), "detach") and hasattr(type(value), "cpu"):  # the weights of a PyTorch network
        return [value.detach().cpu().numpy()]  # type: ignore[attr-defined]
    return _attributes(value)


def _attributes(value: object) -> list[object]:
    slots = [name for base in type(value).__mro__ for name in vars(base).get("__slots__", ())]
    return [type(value), getattr(value, "__dict__", None), *(getattr(value, name, None) for name in slots)]


def _function_parts(function: FunctionType) -> list[object]:
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    if function.__code__.co_filename.startswith(LIBRARY_FOLDERS) or _is_ours(function):
        return [function.__qualname__, captured]
    code = function.__code__
    names = sorted(set(_names_in(code)))
    used = [function.__globals__.get(name) for name in names]
    # Of a module, such as one of the user's settings, what counts is what the function takes from it.
    imported = [sys.modules.get(name) for name in _imports_in(code)]
    modules = [value for value in (*used, *captured, *imported) if isinstance(value, ModuleType)]
    taken = [vars(module).get(name) for module in modules if not _is_library(module.__name__) for name in names]
    return [_plain(code), function.__defaults__, function.__kwdefaults__, vars(function), captured, used, taken]


def _names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that some code names, with those of the functions inside it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _imports_in(code: CodeType) -> list[str]:
    return [step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"]


def _is_library(module_name: str) -> bool:
    file = getattr(sys.modules.get(module_name), "__file__", None)
    return module_name.partition(".")[0] in sys.stdlib_module_names or str(file).startswith(LIBRARY_FOLDERS)


def _is_ours(value: type | FunctionType) -> bool:
    return str(value.__module__).startswith("streamtrack.")


def _plain(value: object) -> object:
    """A value in a form whose text is the same in every process. Of any other object, only the type's name counts."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _plain(value.co_consts)
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value if isinstance(value, PLAIN_TYPES) else type(value).__name__
