"""What `stats` prints."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path

from streamtrack.cli.wording import printable
from streamtrack.errors import StreamtrackError
from streamtrack.truth import statistics
from streamtrack.truth.finding import as_sequence, find
from streamtrack.truth.sequence import by_cell_line


def run_stats(paths: list[Path], as_json: bool) -> None:
    sequences: dict[str, statistics.Counts] = {}
    for path in paths:
        for name, read in find(path).items():
            if name in sequences:
                raise StreamtrackError(f"There are two sequences called {name}. Give each once, or rename one.")
            sequences[name] = statistics.count(sequence := as_sequence(name, read()))
            note(sequence.coverage())
            if sequences[name]["boxes"] is None:
                note(f"{name} has no gt/gt.txt, so it is left out of the boxes and the density.")
    lines = {line: statistics.together(own) for line, own in by_cell_line(sequences).items()}
    overall = statistics.together(lines.values())
    if as_json:
        print(json.dumps({"overall": overall, "cell_lines": lines, "sequences": sequences}))
        return
    rows = (
        [line, *("-" if v is None else f"{v:,.{2 if name == 'density' else 0}f}" for name, v in _shown(own))]
        for line, own in [*lines.items(), ("Overall", overall)]
    )
    print_columns(["Cell line", "Sequences", "Tracks", "Frames", "Video (s)", "Divisions", "Boxes", "Density"], rows)


def _shown(counts: statistics.Counts) -> list[tuple[str, float | None]]:
    return [(name, value) for name, value in counts.items() if name != "unfinished_frames"]


def print_columns(header: list[str], rows: Iterable[list[str]], words: int = 1) -> None:
    """The first `words` columns are set to the left."""
    every = [list(map(printable, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*every, strict=True)]
    for row in every:
        cells = (f"{cell:{'<' if k < words else '>'}{widths[k]}}" for k, cell in enumerate(row))
        print("  ".join(cells).rstrip())


def note(text: str) -> None:
    if text:
        print(printable(text), file=sys.stderr)
