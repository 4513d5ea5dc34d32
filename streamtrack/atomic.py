"""Atomic writes: a file or folder is written under another name and then renamed, so nobody sees half of it.

`new_output` is for what a user asked for, and overwrites nothing. `replace_file` is for streamtrack's own files.
"""

import contextlib
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

from streamtrack.errors import StreamtrackError, require_new

SCRATCH_SUFFIX = ".streamtrack-partial"
LOCK = "lock"
CONTENT = "content"
RENAME_PAUSES_S = (0.001, 0.005, 0.02, 0.05, 0.1, 0.3, 0.5, 1.0)


@contextlib.contextmanager
def new_output(path: Path) -> Iterator[Path]:
    """Yield where to write a file or folder, which becomes `path` if the block ends without an error.

    Missing parent folders are created. Only an empty folder may already be at `path`, and only a folder replaces it.
    """
    _require_free(path)
    target = path.resolve()
    with scratch_folder(target) as scratch:
        draft = scratch / target.name
        yield draft
        _require_free(path)
        if target.is_dir():
            if not draft.is_dir():
                raise StreamtrackError(f"{path} is a folder, and this writes one file. Give the file's name.")
            target.rmdir()
        _rename(draft, target)


def replace_file(file: Path, content: bytes, durable: bool = True) -> None:
    """Write a file so that readers see the old content or the new. It must have only one writer at a time.

    With `durable`, that also holds after a power cut. A draft left by a killed process is reused by the next call.
    """
    draft = file.with_name(f".{file.name}.draft")
    try:
        with draft.open("wb") as opened:
            opened.write(content)
            if durable:
                opened.flush()
                os.fsync(opened.fileno())
        _rename(draft, file)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


@contextlib.contextmanager
def scratch_folder(beside: Path) -> Iterator[Path]:
    """Yield an empty folder next to a path, and remove it afterwards.

    If the process is killed, the folder stays in plain sight, and the next call for the same parent removes it.
    """
    _remove_abandoned_scratch(beside.parent)
    scratch = beside.with_name(f"{beside.name[:40]}.{secrets.token_hex(4)}{SCRATCH_SUFFIX}")
    # Not tempfile: on Windows, what is written in its folders stays unreadable to other users after a rename.
    scratch.mkdir()
    try:
        with filelock.FileLock(scratch / LOCK):
            (scratch / CONTENT).mkdir()
            yield scratch / CONTENT
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _remove_abandoned_scratch(parent: Path) -> None:
    """Remove the scratch folders whose lock nobody holds. One without content may not have been locked yet."""
    for content in parent.glob(f"*{SCRATCH_SUFFIX}/{CONTENT}"):
        try:
            with filelock.FileLock(content.with_name(LOCK), timeout=0):
                pass
        except OSError:  # it is in use, or another user's
            continue
        shutil.rmtree(content.parent, ignore_errors=True)


def _require_free(path: Path) -> None:
    is_empty_folder = path.is_dir() and not any(path.iterdir())
    if not is_empty_folder:
        require_new(path)


def _rename(draft: Path, target: Path) -> None:
    """Rename, with a few tries, since Windows refuses while a reader or a virus scanner has either file open."""
    for pause_s in RENAME_PAUSES_S:
        try:
            draft.replace(target)
            return
        except PermissionError:
            time.sleep(pause_s)
    draft.replace(target)
