"""Tells whether a user's detector is still the one that a run was made with."""

import functools
import hashlib
import sys
from types import CodeType

import numpy as np

from streamtrack.detection.outside.function import FunctionDetector
from streamtrack.detection.protocol import CellDetector
from streamtrack.detections import Detections

PLAIN_TYPES = (bool, int, float, str, bytes, type(None))
CENTRE_TOLERANCE_PX = 0.1
AREA_TOLERANCE = 0.002
"""A network on a GPU may decide a few pixels differently each time."""


def describe_code(detector: CellDetector) -> dict[str, str] | None:
    """A checksum of a function's code and fixed arguments. It holds for one version of Python, which it names.

    Any other detector is known by its identity alone.
    """
    if not isinstance(detector, FunctionDetector):
        return None
    parts = []
    function: object = detector.function
    while isinstance(function, functools.partial):
        parts.append(_plain((function.args, tuple(sorted(function.keywords.items())))))
        function = function.func
    function = function if hasattr(function, "__code__") else type(function).__call__
    keyword_defaults = getattr(function, "__kwdefaults__", None) or {}
    parts.append(_plain(getattr(function, "__code__", None)))
    parts.append(_plain((getattr(function, "__defaults__", None), tuple(keyword_defaults.values()))))
    return {"python": str(sys.implementation.cache_tag), "code": hashlib.sha256(repr(parts).encode()).hexdigest()}


def are_same_cells(found: Detections, stored: Detections) -> bool:
    """Whether a detector has found again what the run holds of a frame, in any order.

    This notices what the code does not show, such as another threshold in a variable or other weights in a network.
    """
    if len(found) != len(stored):
        return False
    shifts_px = np.sort(found.centre_px, axis=0) - np.sort(stored.centre_px, axis=0)
    area_changes_px = np.sort(found.area_px) - np.sort(stored.area_px)
    is_in_place = np.abs(shifts_px).sum() <= CENTRE_TOLERANCE_PX * len(stored)
    return bool(is_in_place and np.abs(area_changes_px).sum() <= AREA_TOLERANCE * stored.area_px.sum())


def _plain(value: object) -> object:
    """A value in a form whose text is the same in every process. Of any other object, only the type's name counts."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _plain(value.co_consts)
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value if isinstance(value, PLAIN_TYPES) else type(value).__name__
