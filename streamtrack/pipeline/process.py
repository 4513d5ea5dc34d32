"""A worker on this computer: this module run as a program, and called through its standard input and output.

multiprocessing would import the user's script again in each child, and leave the children behind after a kill.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")
ZARR_THREADS = "ZARR_THREADING__MAX_WORKERS"
"""zarr reads it as it is imported, and keeps its pool for good. So it is set only in processes of our own."""


class Process:
    def __init__(self, threads: int) -> None:
        paths = os.pathsep.join(path or os.curdir for path in sys.path)
        environment = os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1", ZARR_THREADS: str(threads)}
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            # Ctrl-C is for the session alone.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.name, self.threads = f"process {self._process.pid}", threads

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        request = pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL)
        try:
            self._process.stdin.write(request)
            self._process.stdin.flush()
            error, result = pickle.load(self._process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self.release()
            raise ConnectionError(f"it ended with code {self._process.returncode}") from None
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    def release(self) -> None:
        """It holds nothing that a kill could damage."""
        self._process.kill()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            with contextlib.suppress(OSError):
                pipe.close()


def serve() -> None:
    """Until the input closes, as it does however the session ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints is no answer
    with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                answer = None, function(*arguments)
            except Exception as error:
                answer = error, None  # type: ignore[assignment]
            pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
    os._exit(0)  # a crew may be in the middle of a frame


if __name__ == "__main__":
    serve()
