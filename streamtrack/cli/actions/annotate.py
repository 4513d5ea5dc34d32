"""`streamtrack annotate`: finds the images and the folder for the annotations, and serves the annotation page."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamtrack.cli import page_server
from streamtrack.cli.terminal import print_line
from streamtrack.errors import StreamtrackError
from streamtrack.footage import Footage
from streamtrack.review.annotation_backend import annotating
from streamtrack.runs.corrections.journal import Journal
from streamtrack.runs.export import file_names
from streamtrack.runs.format import is_run
from streamtrack.runs.origin import describe_path
from streamtrack.runs.position import Position
from streamtrack.runs.reader import open_run
from streamtrack.sources.axes import Choice
from streamtrack.sources.locations import Place, locate
from streamtrack.truth.keyframes import JOURNAL, Drawn


@dataclass(frozen=True)
class _Selection:
    """What is annotated: a movie or a run, and which of its channels, planes and positions."""

    place: Place
    choice: Choice
    position: str | None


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
    """Serve the annotation page until the user stops it. `source` is a movie, a run or a folder of annotations."""
    place = locate(source)
    selection = _Selection(place, choice, position)
    if isinstance(place, Path) and (place / JOURNAL).is_file():
        selection = _stored_selection(place, selection, output)
        output = place
    footage, tracked = _open_images(selection, frames)
    output = output or _default_output(selection)
    origin = _origin_to_store(selection, output)

    with annotating(footage, output, tracked, frames, clicks, origin) as subject:
        print_line(f"Annotating into {output}.")
        page_server.serve(subject, port, browser)
        state = subject.backend("0").state()
    if unfinished := len(state["unfinished"]):
        print(f"{unfinished} of the {state['annotated']} annotated frames do not count: they lack some of their cells.")
    if state["annotated"]:
        print_line(f"Saved. Train on it with: streamtrack train {output} -o MODEL.onnx")


def _stored_selection(folder: Path, asked: _Selection, output: Path | None) -> _Selection:
    """What a folder of annotations was begun with. Raises if the options ask for something else."""
    origin = Journal(folder / JOURNAL, Drawn).read().header.get("origin")
    if not origin or output:
        raise StreamtrackError(f"{folder} holds annotations. Go on with: streamtrack annotate MOVIE -o {folder}")
    choice = Choice(*origin["choice"])
    if asked.choice not in (Choice(), choice) or asked.position not in (None, origin["position"]):
        raise StreamtrackError(
            f"{folder} keeps the position, channel and planes that it was begun with. Leave those options out."
        )
    return _Selection(_find_movie(folder, origin), choice, origin["position"])


def _find_movie(folder: Path, origin: dict[str, Any]) -> Path:
    """Where the movie of a folder of annotations is now. The folder may have been moved with it, or without it."""
    relative = Path(origin["source"])
    candidates = [folder / relative, Path(origin.get("path", relative))]
    candidates += [parent / relative.name for parent in folder.resolve().parents]
    for candidate in candidates:
        if candidate.exists():
            return candidate.resolve()
    raise StreamtrackError(
        f"The movie of {folder}, {relative.name}, is no longer where it was. "
        f"Say where it is: streamtrack annotate MOVIE -o {folder}"
    )


def _open_images(selection: _Selection, frames: int | None) -> tuple[Footage, Position | None]:
    """The images to draw on and, if a run is annotated, the tracked position whose cells to begin with."""
    place = selection.place
    if not (isinstance(place, Path) and is_run(place)):
        if frames:
            raise StreamtrackError(
                "--frames limits what is taken from a run. Of a movie, just annotate the frames you want."
            )
        return Footage.at(place, selection.choice, selection.position), None

    if selection.choice != Choice():
        raise StreamtrackError(
            "A run is annotated on the pictures that it tracked. Leave out --axes, --channel and --z."
        )
    run = open_run(place, selection.position)
    tracked = run.position()
    footage = Footage.of_run(run, tracked.name) if tracked.name else None
    if footage is None or not footage.has_source:
        raise StreamtrackError(
            f"The images of {place} are not at hand. Put them back, or annotate the movie itself. "
            "If it was tracked from an array, save that as a TIFF or zarr first."
        )
    return footage, tracked


def _default_output(selection: _Selection) -> Path:
    """A folder that is named after the movie and the position, such as plate-A1-annotations."""
    place = selection.place
    if isinstance(place, Path):
        place = place.resolve()
    movie_name = place.name.partition(".")[0]
    name = "-".join(part for part in (movie_name, selection.position) if part)
    (safe_name,) = file_names([name])
    return Path(f"{safe_name}-annotations")


def _origin_to_store(selection: _Selection, output: Path) -> dict[str, Any] | None:
    """What the folder keeps in order to find its movie again. A URL is not kept, since it may hold a password."""
    place = selection.place
    if not isinstance(place, Path):
        return None
    if output.resolve().is_relative_to(place.resolve()):
        raise StreamtrackError(f"{output} lies inside {place}. Choose a folder outside it with -o.")
    paths = describe_path(place, output) or {}
    choice = selection.choice
    return {
        "source": paths.get("from_run", paths["path"]),
        "path": paths["path"],
        "choice": [choice.axes, choice.channel, choice.z],
        "position": selection.position,
    }
