"""A worker in a further process on this computer, which gets its tasks through its standard input.

ProcessPoolExecutor would run the user's script again in each child, and leave the children behind after a kill.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import IO, Any

from streamtrack.pipeline.cores import ZARR_THREADS
from streamtrack.pipeline.results import Result
from streamtrack.pipeline.tasks import Task, advance_elsewhere
from streamtrack.pipeline.threads import DaemonThreadPool
from streamtrack.pipeline.worker import Worker, WorkerSetup, open_worker

BROKEN_PIPE = (EOFError, OSError, ValueError, pickle.UnpicklingError)


class ProcessExecutor:
    """Runs tasks in a process of its own, one at a time. The process ends with this one, however that ends."""

    capacity = 1
    is_remote = True

    def __init__(self, setup: WorkerSetup) -> None:
        self.setup = setup
        self.loss: str | None = None
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(path or os.curdir for path in sys.path),
            "OPENBLAS_NUM_THREADS": "1",
            ZARR_THREADS: str(setup.threads),
        }
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            # Ctrl-C is for the session alone.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.name = f"process {self._process.pid}"
        self._thread = DaemonThreadPool(1, self.name)
        self._thread.submit(self._send, setup.for_another_process())

    def submit(self, task: Task, on_result: Callable[[Result], None]) -> Future[list[Result]]:
        """Start a task, whose results come together at its end."""
        return self._thread.submit(self._run, task)

    def close(self) -> None:
        """Kill the process. It holds nothing that this could damage."""
        self._process.kill()
        self._process.wait()
        self._thread.shutdown()
        for pipe in (self._process.stdin, self._process.stdout):
            with contextlib.suppress(OSError):
                pipe.close()

    def _send(self, message: WorkerSetup | Task) -> None:
        pickle.dump(message, self._process.stdin, pickle.HIGHEST_PROTOCOL)
        self._process.stdin.flush()

    def _run(self, task: Task) -> list[Result]:
        try:
            self._send(task)
            answer: list[Result] | Exception = pickle.load(self._process.stdout)
        except BROKEN_PIPE:
            self._process.kill()
            self.loss = f"it ended with code {self._process.wait()}"
            return []
        if isinstance(answer, Exception):
            raise answer
        return answer


def serve() -> None:
    """Run the tasks that come on the standard input, and answer on the standard output."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints is no answer
    messages = queue.SimpleQueue[Any]()
    # A library that is being loaded on Windows can hang while a thread reads the standard input itself.
    requests = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    threading.Thread(target=_receive, args=[requests, messages], daemon=True).start()
    setup = messages.get()
    worker: Worker | None = None
    while True:
        task = messages.get()
        answer: list[Result] | Exception
        try:
            worker = worker or open_worker(setup, f"process {os.getpid()}")
            answer = advance_elsewhere(task, worker)
        except Exception as error:
            answer = error
        with contextlib.suppress(OSError):  # the session has gone, which the other thread is about to see
            pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()


def _receive(requests: IO[bytes], messages: queue.SimpleQueue[Any]) -> None:
    """The input closes when the session ends or is killed. The process then ends too, even within a frame."""
    try:
        while True:
            messages.put(pickle.load(requests))
    finally:
        os._exit(0)


if __name__ == "__main__":
    serve()
