"""Turns what a user gives as `--detector` or `detector=` into a CellDetector."""

import os
from pathlib import Path

from streamtrack.detection.outside.cellpose import CellposeDetector
from streamtrack.detection.outside.function import DetectorFunction, FunctionDetector, detector_in_file
from streamtrack.detection.outside.stardist import StarDistDetector
from streamtrack.detection.protocol import CellDetector
from streamtrack.errors import StreamtrackError, option

GivenDetector = CellDetector | DetectorFunction | str
FORMS = "cellpose, cellpose:MODEL, stardist, stardist:MODEL or FILE.py:FUNCTION"
THREAD_VARIABLES = ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS")
"""PyTorch and TensorFlow read these as they start."""


def open_detector(given: GivenDetector, device: str = "auto", threads: int | None = None) -> CellDetector:
    """Load the detector now, so that a mistake shows before any frame is taken.

    `device` applies to Cellpose. `threads` applies to a network library that this call is the first to start.
    """
    if isinstance(given, CellDetector):
        return given
    if isinstance(given, type) and issubclass(given, CellDetector):
        return given()
    if callable(given):
        return FunctionDetector(given)
    if threads:
        for variable in THREAD_VARIABLES:
            os.environ.setdefault(variable, str(threads))
    library, _, model = str(given).partition(":")
    if library.lower() == "cellpose":
        return CellposeDetector(model, wants_gpu=device != "cpu")
    if library.lower() == "stardist":
        return StarDistDetector(model)
    file, _, function = str(given).rpartition(":")  # a path on Windows has a colon too
    if not file.lower().endswith(".py"):
        raise StreamtrackError(
            f"{option('--detector')} cannot be {given!r}. Give {FORMS}. An ONNX model goes in {option('--model')}."
        )
    return detector_in_file(Path(file).expanduser(), function)
