"""Reads tables of clicks and boxes."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from streamtrack.columns import Floats
from streamtrack.sources.tables.spreadsheet import Sheet


def read_table(file: Path, columns: Sequence[str], images: set[str]) -> dict[str, Floats]:
    """The numbers in these columns, by the picture named in the column `image`.

    A row with a picture and no numbers says that the picture holds no cell.
    """
    wanted = ("image", *columns)
    sheet = Sheet(file, lambda names: set(wanted) <= set(names), f"the columns {', '.join(wanted)}")
    values = np.column_stack([sheet.numbers(column) for column in columns])
    rows: dict[str, list[int]] = {}
    for row, (image, empty) in enumerate(zip(sheet.text("image"), np.isnan(values), strict=True)):
        path = PureWindowsPath(image.casefold())
        name = path.name if path.name in images else path.stem
        if name not in images:
            sheet.refuse(row, f"names {image!r}, which is not in images/. Correct or remove it.")
        if empty.any() and not empty.all():
            sheet.refuse(row, f"has no {columns[empty.argmax()]}. Fill it in, or remove the line.")
        rows.setdefault(name, [])
        if not empty.all():
            rows[name].append(row)
    return {name: values[indices] for name, indices in rows.items()}
