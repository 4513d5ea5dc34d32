"""Prints lines and tables safely, whatever text they hold and wherever the output goes."""

import os
import sys
from collections.abc import Iterable


def printable(text: str) -> str:
    """Replace control characters by spaces, so that a file name or a store's metadata cannot steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def print_line(line: str) -> None:
    """Print a line at once. If the pipe has been closed, the output ends there and the work goes on."""
    try:
        print(printable(line), flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_note(text: str) -> None:
    """Print a remark to stderr, where it stays out of JSON output. An empty one is not printed."""
    if text:
        print(printable(text), file=sys.stderr)


def print_table(header: list[str], rows: Iterable[list[str]], text_columns: int = 1) -> None:
    """Print aligned columns. The first `text_columns` are aligned to the left, and the others to the right."""
    lines = [list(map(printable, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = []
        for column, (text, width) in enumerate(zip(line, widths, strict=True)):
            padded.append(text.ljust(width) if column < text_columns else text.rjust(width))
        print("  ".join(padded).rstrip())
