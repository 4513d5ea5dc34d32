"""The edits that the review page may send. Each names a method of `Corrections` under "do", with its arguments."""

from typing import Annotated, Literal

import pydantic

from streamtrack.review.backend import PageRequest, Whole


class Detach(PageRequest):
    """The arguments of `delete` and `remove_parent`."""

    do: Literal["delete", "remove_parent"]
    track: Whole
    undo_division: bool = False


class AtFrame(PageRequest):
    """The arguments of `cut`, `accept` and `move_division`."""

    do: Literal["cut", "accept", "move_division"]
    track: Whole
    frame: Whole


class Join(PageRequest):
    """The arguments of `join`."""

    do: Literal["join"]
    track: Whole
    later: Whole
    frame: Whole | None = None


class SetParent(PageRequest):
    """The arguments of `set_parent`."""

    do: Literal["set_parent"]
    track: Whole
    parent: Whole


class Add(PageRequest):
    """The arguments of `add`."""

    do: Literal["add"]
    frame: Whole
    y_px: float
    x_px: float
    track: Whole | None = None
    """The new cell joins this track only if that is near it."""
    z_px: float | None = None


class Swap(PageRequest):
    """The arguments of `swap`."""

    do: Literal["swap"]
    track: Whole
    other: Whole
    frame: Whole


class Divide(PageRequest):
    """The arguments of `divide`."""

    do: Literal["divide"]
    mother: Whole
    daughter: Whole
    frame: Whole
    sister: Whole | None = None


class Trace(PageRequest):
    """The arguments of `trace`."""

    do: Literal["trace"]
    places: list[list[float]]


class Split(PageRequest):
    """The arguments of `split`."""

    do: Literal["split"]
    track: Whole
    frame: Whole
    until: Whole | None = None
    y_px: float | None = None
    x_px: float | None = None


class Merge(PageRequest):
    """The arguments of `merge`."""

    do: Literal["merge"]
    track: Whole
    other: Whole
    frame: Whole
    until: Whole


class SetEnd(PageRequest):
    """The arguments of `set_end`."""

    do: Literal["set_end"]
    track: Whole
    reason: str
    frame: Whole | None = None


Correction = Detach | AtFrame | Join | SetParent | Add | Swap | Divide | Trace | Split | Merge | SetEnd
_ADAPTER = pydantic.TypeAdapter[Correction](Annotated[Correction, pydantic.Field(discriminator="do")])


def read_correction(request: bytes) -> Correction:
    """Read the JSON of an edit. It raises pydantic's ValidationError if that is malformed."""
    return _ADAPTER.validate_json(request, strict=True)
