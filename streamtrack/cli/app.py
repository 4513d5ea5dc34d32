"""The `streamtrack` program: its commands, and how it ends on an error."""

import io
import os
import re
import signal
import sys

import typer

from streamtrack.cli.commands import pages, results, speed, tracking, truth
from streamtrack.errors import StreamtrackError

app = typer.Typer(
    help="Cell lineages while the microscope is still acquiring.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (tracking, results, pages, truth, speed):
    app.add_typer(group.app)


def main() -> None:
    # Its matrices are tiny, and idle BLAS threads would spin on cores that the camera's software needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # what it fails to decode is reported as missing
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a log in a legacy code page
    # Ending by an exception lets a command remove its unfinished output.
    for name in ("SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="streamtrack")
    except (StreamtrackError, OSError) as error:
        from streamtrack.cli.wording import printable

        remedy = "" if isinstance(error, StreamtrackError) else ". Check the path, its permissions and the disk."
        # A URL that was given in place of a path has not had its password and query taken off.
        words = re.sub(r"((?:https?|s3):[/\\]+)(?:\S*@)?([^\s?]*)\S*", r"\1\2", str(error))
        sys.exit(f"Error: {printable(words)}{remedy}")
