"""Looks at and opens files on Windows without standing in the way of the program that writes them.

Python's own `stat` opens the file, and its `open` forbids others to rename or delete it meanwhile.
"""

import _winapi
import ctypes
import msvcrt
import os
import stat
import sys
from ctypes import wintypes
from pathlib import Path

assert sys.platform == "win32"  # type checkers skip the rest on other systems

SHARE_READ_WRITE_AND_DELETE = 7
TICKS_FROM_1601_TO_1970 = 116_444_736_000_000_000
"""A tick is 100 ns."""


class _Attributes(ctypes.Structure):
    """WIN32_FILE_ATTRIBUTE_DATA"""

    _fields_ = (
        ("flags", wintypes.DWORD),
        ("created", wintypes.FILETIME),
        ("accessed", wintypes.FILETIME),
        ("written", wintypes.FILETIME),
        ("size_high", wintypes.DWORD),
        ("size_low", wintypes.DWORD),
    )


_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.GetFileAttributesExW.argtypes = wintypes.LPCWSTR, ctypes.c_int, ctypes.POINTER(_Attributes)
_kernel.CreateFileW.argtypes = (
    *(wintypes.LPCWSTR, wintypes.DWORD, wintypes.DWORD, wintypes.LPVOID),
    *(wintypes.DWORD, wintypes.DWORD, wintypes.HANDLE),
)
_kernel.CreateFileW.restype = wintypes.HANDLE


def identity_size_and_time(file: Path) -> tuple[int, int, int]:
    """Return when a file was created, its size, and when it was last written, without opening it. Times are in ns."""
    attributes = _Attributes()
    if not _kernel.GetFileAttributesExW(str(file), 0, attributes):
        raise ctypes.WinError(ctypes.get_last_error())
    if attributes.flags & stat.FILE_ATTRIBUTE_REPARSE_POINT:  # those were the attributes of a link
        target = file.stat()
        return target.st_ino, target.st_size, target.st_mtime_ns
    size = attributes.size_high << 32 | attributes.size_low
    return _since_1970_ns(attributes.created), size, _since_1970_ns(attributes.written)


def open_descriptor(file: Path) -> int:
    """Open a file for reading, and leave others free to write, rename or delete it."""
    handle = _kernel.CreateFileW(
        str(file), _winapi.GENERIC_READ, SHARE_READ_WRITE_AND_DELETE, None, _winapi.OPEN_EXISTING, 0, None
    )
    if handle == wintypes.HANDLE(-1).value:
        raise ctypes.WinError(ctypes.get_last_error())
    return msvcrt.open_osfhandle(handle, os.O_RDONLY)


def _since_1970_ns(moment: wintypes.FILETIME) -> int:
    ticks = moment.dwHighDateTime << 32 | moment.dwLowDateTime
    return 100 * (ticks - TICKS_FROM_1601_TO_1970)
