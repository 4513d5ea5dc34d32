"""The edits that the annotation page may send. Each names what it does under "do"."""

from typing import Annotated, Literal

import pydantic

from streamtrack.review.backend import PageRequest, Whole
from streamtrack.truth.keyframes import Kind


class Shape(PageRequest):
    """A box, an ellipse or a click in one frame, by its centre and its size."""

    frame: Whole
    y_px: float
    x_px: float
    width_px: Annotated[float, pydantic.Field(ge=1)]
    height_px: Annotated[float, pydantic.Field(ge=1)]
    angle_rad: Annotated[float, pydantic.Field(ge=-7, le=7)] = 0


class Draw(Shape):
    """Begins a new track with this shape."""

    do: Literal["draw"]
    kind: Kind


class Place(Shape):
    """Gives a track this shape as a key frame."""

    do: Literal["place"]
    track: Whole


class AtFrame(PageRequest):
    """Does something to one track in one frame."""

    do: Literal["key", "remove_key", "split", "move_division", "end"]
    track: Whole
    frame: Whole


class WholeFrame(PageRequest):
    """Places all of a frame's unplaced cells, or declares that the frame lacks none."""

    do: Literal["key_all", "complete"]
    frame: Whole


class Delete(PageRequest):
    """Deletes a track."""

    do: Literal["delete"]
    track: Whole


Annotation = Draw | Place | AtFrame | WholeFrame | Delete
_ADAPTER = pydantic.TypeAdapter[Annotation](Annotated[Annotation, pydantic.Field(discriminator="do")])


def read_annotation(request: bytes) -> Annotation:
    """Read the JSON of an edit. It raises pydantic's ValidationError if that is malformed."""
    return _ADAPTER.validate_json(request, strict=True)
