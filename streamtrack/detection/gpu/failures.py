"""Puts the errors of a GPU's libraries into words for the user."""

import re

from streamtrack.detection.sessions import UnusableDeviceError

OUT_OF_MEMORY = re.compile(
    r"Failed to allocate memory|is smaller than requested bytes|out.?of.?(device.)?memory|_ALLOC(ATION)?_FAILED"
    r"|exceeds the max buffer size|larger than the maximum .{0,20}binding size",
    re.IGNORECASE,
)
"""The words with which onnxruntime, CUDA, cuBLAS, cuDNN and WebGPU report that memory has run out."""
NVIDIA_FAILURE = re.compile(r"\b(CU[A-Z_]+|NCCL) (failure|error) .*?(?= ; GPU=|$)")
LONGEST_CAUSE = 300
REMEDIES = {
    "driver version is insufficient": "CUDA 13 needs NVIDIA's driver 580 or later",
    "no kernel image": "the card must be of the Turing generation or later",
    "Failed to get a WebGPU adapter": "update the graphics driver, and on Linux install libvulkan1",
}


def is_out_of_memory(error: Exception) -> bool:
    """Whether smaller tiles might avoid the error."""
    return OUT_OF_MEMORY.search(str(error)) is not None


def describe(error: Exception) -> str:
    """What went wrong, as a clause, with the remedy if one is known."""
    if isinstance(error, UnusableDeviceError):
        return str(error)
    if is_out_of_memory(error):
        return "the GPU ran out of memory"
    description = f"the GPU failed: {_cause(str(error))}"
    for symptom, remedy in REMEDIES.items():
        if symptom in str(error):
            return f"{description} ({remedy})"
    return description


def _cause(message: str) -> str:
    """The part of onnxruntime's message that says what went wrong. C++ paths come before it, and details after."""
    line = " ".join(message.split())
    if failure := NVIDIA_FAILURE.search(line):
        return failure[0][:LONGEST_CAUSE]
    return line if len(line) <= LONGEST_CAUSE else f"...{line[-LONGEST_CAUSE:]}"
