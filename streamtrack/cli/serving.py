"""Keeps a page's server up until the user stops it."""

import contextlib
import os
import signal
import sys
import threading
import time
import webbrowser
from pathlib import Path
from typing import Any

from streamtrack.cli.wording import printable
from streamtrack.errors import StreamtrackError
from streamtrack.footage import Footage
from streamtrack.review.backend import Subject
from streamtrack.review.server import serving
from streamtrack.runs.corrections.journal import Journal
from streamtrack.runs.export import file_names
from streamtrack.runs.format import is_run
from streamtrack.runs.origin import describe_path
from streamtrack.runs.reader import open_run
from streamtrack.sources.axes import Choice
from streamtrack.sources.locations import locate
from streamtrack.truth.keyframes import JOURNAL, Drawn


def serve(subject: Subject, port: int, browser: bool) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with serving(subject, port) as address, contextlib.suppress(KeyboardInterrupt):
        print(f"Open {address}\nEach edit is saved as it is made. Ctrl-C stops.", flush=True)
        # Without a screen, a text browser would take over the terminal.
        if browser and (sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}):
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        while True:
            time.sleep(1)


def run_annotate(
    source: str,
    output: Path | None,
    choice: Choice,
    position: str | None,
    frames: int | None,
    clicks: bool,
    port: int,
    browser: bool,
) -> None:
    from streamtrack.review.annotation_backend import annotating

    place, start = locate(source), None
    if isinstance(place, Path) and (place / JOURNAL).is_file():
        if not (was := Journal(place / JOURNAL, Drawn).read().facts.get("origin")) or output:
            raise StreamtrackError(f"{place} holds annotations. Go on with: streamtrack annotate MOVIE -o {place}")
        if choice not in (Choice(), Choice(*was["choice"])) or position not in (None, was["position"]):
            raise StreamtrackError(
                f"{place} keeps the position, channel and planes that it was begun with. Leave those options out."
            )
        output = place
        place = _source_of(output, was)
        choice = Choice(*was["choice"])
        position = was["position"]
    if isinstance(place, Path) and is_run(place):
        if choice != Choice():
            raise StreamtrackError(
                "A run is annotated on the pictures that it tracked. Leave out --axes, --channel and --z."
            )
        start = (run := open_run(place, position)).position()
        if not start.name or not (footage := Footage.of_run(run, start.name)).at_hand:
            raise StreamtrackError(
                f"The images of {place} are not at hand. Put them back, or annotate the movie itself."
            )
    elif frames:
        raise StreamtrackError(
            "--frames limits what is taken from a run. Of a movie, just annotate the frames you want."
        )
    else:
        footage = Footage.at(place, choice, position)
    name = (place.resolve() if isinstance(place, Path) else place).name.partition(".")[0]
    output = output or Path(next(file_names(["-".join(filter(None, (name, position)))])) + "-annotations")
    if isinstance(place, Path) and output.resolve().is_relative_to(place.resolve()):
        raise StreamtrackError(f"{output} lies inside {place}. Choose a folder outside it with -o.")
    ways = describe_path(place, output) or {}
    origin = {
        "source": ways.get("from_run", ways["path"]),
        "path": ways["path"],
        "choice": [choice.axes, choice.channel, choice.z],
        "position": position,
    }
    kept = origin if isinstance(place, Path) else None  # a URL may hold a password
    with annotating(footage, output, start, frames, clicks, kept) as subject:
        print(printable(f"Annotating into {output}."))
        serve(subject, port, browser)
        state = subject.desk("0").state()
    if unfinished := len(state["unfinished"]):
        print(f"{unfinished} of the {state['annotated']} annotated frames do not count: they lack some of their cells.")
    if state["annotated"]:
        print(printable(f"Saved. Train on it with: streamtrack train {output} -o MODEL.onnx"))


def _source_of(folder: Path, origin: dict[str, Any]) -> Path:
    """Where an annotation folder's movie is now. The folder may have been moved with it, or without it."""
    relative = Path(origin["source"])
    places = [folder / relative, Path(origin.get("path", relative))]
    places += [parent / relative.name for parent in folder.resolve().parents]
    for place in places:
        if place.exists():
            return place.resolve()
    raise StreamtrackError(
        f"The movie of {folder}, {relative.name}, is no longer where it was. "
        f"Say where it is: streamtrack annotate MOVIE -o {folder}"
    )
