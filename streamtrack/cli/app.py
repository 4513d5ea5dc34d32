"""The `streamtrack` program: its list of commands, and how it starts and ends."""

import io
import os
import re
import signal
import sys
from typing import Annotated

import typer

import streamtrack
from streamtrack.cli.commands.acquire import acquire
from streamtrack.cli.commands.annotate import annotate
from streamtrack.cli.commands.benchmark import benchmark
from streamtrack.cli.commands.demo import demo
from streamtrack.cli.commands.evaluate import evaluate
from streamtrack.cli.commands.export import export
from streamtrack.cli.commands.inspect import inspect
from streamtrack.cli.commands.preview import preview
from streamtrack.cli.commands.report import report
from streamtrack.cli.commands.review import review
from streamtrack.cli.commands.stats import stats
from streamtrack.cli.commands.status import status
from streamtrack.cli.commands.track import track
from streamtrack.cli.commands.train import train
from streamtrack.cli.commands.tune import tune
from streamtrack.cli.terminal import printable
from streamtrack.errors import StreamtrackError, naming_flags

COMMANDS = (
    demo,
    inspect,
    preview,
    track,
    acquire,
    status,
    review,
    export,
    report,
    annotate,
    train,
    evaluate,
    tune,
    stats,
    benchmark,
)
"""The commands, in the order in which `--help` lists them."""
URL_PARTS = re.compile(r"(?P<scheme>(?:https?|s3):[/\\]+)(?:\S*@)?(?P<path>[^\s?]*)\S*")

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in COMMANDS:
    app.command()(command)


def _print_version(is_asked_for: bool) -> None:
    if is_asked_for:
        print(f"streamtrack {streamtrack.__version__}")
        raise typer.Exit


@app.callback()
def program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Build cell lineages while the microscope is still acquiring.

    To try it, run: streamtrack demo. To see the options of a command, run: streamtrack COMMAND --help
    """


def main() -> None:
    """Run the command that the arguments name. An error that the user can put right ends it with one line."""
    _configure_libraries()
    _escape_unencodable_output()
    _exit_by_exception_on_signals()
    try:
        with naming_flags():
            app(prog_name="streamtrack")
    except StreamtrackError as error:
        sys.exit(_error_line(error))
    except OSError as error:
        sys.exit(f"{_error_line(error)}. Check the path, its permissions and the disk.")


def _configure_libraries() -> None:
    """Set the variables that numpy and OpenCV read when they are imported."""
    # The matrices are tiny, and idle BLAS threads would spin on cores that the camera's software needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A frame that OpenCV fails to decode is reported as missing, so its own messages add nothing.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")


def _escape_unencodable_output() -> None:
    """Keep a log in a legacy code page from raising on a character that it lacks."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _exit_by_exception_on_signals() -> None:
    """Make a request to end raise SystemExit, so that a command can remove its unfinished output."""
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)  # Windows has no SIGHUP
        if number and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))


def _error_line(error: Exception) -> str:
    # A URL that was given in place of a path still has its password and its query.
    message = URL_PARTS.sub(r"\g<scheme>\g<path>", str(error))
    return f"Error: {printable(message)}"
