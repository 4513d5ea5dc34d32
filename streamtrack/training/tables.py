"""Reads tables of clicks and boxes, as spreadsheets save them."""

import csv
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from streamtrack.columns import Floats
from streamtrack.errors import StreamtrackError


def read_table(file: Path, columns: Sequence[str], images: set[str]) -> dict[str, Floats]:
    """The numbers in these columns, by the picture named in the column `image`.

    A row with a picture and no numbers says that the picture holds no cell.
    """
    wanted = ("image", *columns)
    lines = file.read_text("utf-8-sig", "replace").splitlines()
    headers = (
        (number, delimiter, [name.strip().casefold() for name in next(csv.reader([line], delimiter=delimiter), [])])
        for number, line in enumerate(lines[:50], 1)
        for delimiter in ",;\t|"
    )
    header_line, delimiter, names = next((h for h in headers if set(wanted) <= set(h[2])), (0, "", []))
    if not header_line or any(names.count(name) > 1 for name in wanted):
        raise StreamtrackError(f"{file} needs a header with the columns {', '.join(wanted)}, once each, in UTF-8.")

    found: dict[str, list[list[float]]] = defaultdict(list)
    reader = csv.reader(lines[header_line:], delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        where, cells = f"Line {header_line + reader.line_num} of {file}", [cell.strip() for cell in row]
        if not any(cells) or [cell.casefold() for cell in cells] == names:
            continue
        if any(cells[len(names) :]):
            raise StreamtrackError(f"{where} has more values than the header. Use decimal points, or semicolons.")
        image, *values = (dict(zip(names, cells, strict=False)).get(name, "") for name in wanted)
        path = PureWindowsPath(image.casefold())
        if (name := path.name if path.name in images else path.stem) not in images:
            raise StreamtrackError(f"{where} names {image!r}, which is not in images/. Correct or remove it.")
        found[name] += [[_number(value, where) for value in values]] if any(values) else []
    return {name: np.array(rows, float).reshape(-1, len(columns)) for name, rows in found.items()}


def _number(text: str, where: str) -> float:
    if re.fullmatch(r"[1-9],\d{3}", text):
        raise StreamtrackError(f"{where} holds {text}, which may be a thousand or a fraction. Use a decimal point.")
    if not re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d\d?)?", text):
        raise StreamtrackError(f"{where} holds {text!r} where a number should be. Correct it.")
    return float(text.replace(",", "."))
