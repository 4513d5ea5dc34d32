"""`streamtrack stats`: prints what an annotated set holds, by cell line and overall."""

import json
from pathlib import Path

from streamtrack.cli.terminal import print_note, print_table
from streamtrack.errors import StreamtrackError
from streamtrack.truth import statistics
from streamtrack.truth.finding import find

HEADINGS = {
    "sequences": "Sequences",
    "tracks": "Tracks",
    "frames": "Frames",
    "video_s": "Video (s)",
    "divisions": "Divisions",
    "boxes": "Boxes",
    "density": "Density",
}
"""The counts that the table shows, with the heading of each."""


def run_stats(paths: list[Path], as_json: bool) -> None:
    """Count the sequences at these paths, and print a table or JSON."""
    sequences = _count_sequences(paths)
    cell_lines = {line: statistics.together(counts) for line, counts in statistics.by_cell_line(sequences).items()}
    overall = statistics.together(cell_lines.values())
    if as_json:
        print(json.dumps({"overall": overall, "cell_lines": cell_lines, "sequences": sequences}))
        return
    rows = [_row(line, counts) for line, counts in cell_lines.items()]
    rows.append(_row("Overall", overall))
    print_table(["Cell line", *HEADINGS.values()], rows)


def _count_sequences(paths: list[Path]) -> dict[str, statistics.Counts]:
    counts: dict[str, statistics.Counts] = {}
    for path in paths:
        for name, read in find(path).items():
            if name in counts:
                raise StreamtrackError(f"There are two sequences called {name}. Give each once, or rename one.")
            sequence = read()
            counts[name] = statistics.count(sequence)
            print_note(sequence.coverage())
            if counts[name]["boxes"] is None:
                print_note(f"{name} has no gt/gt.txt, so it is left out of the boxes and the density.")
    return counts


def _row(title: str, counts: statistics.Counts) -> list[str]:
    row = [title]
    for name in HEADINGS:
        decimals = 2 if name == "density" else 0
        row.append("-" if counts[name] is None else f"{counts[name]:,.{decimals}f}")
    return row
