"""The format of a model file: what the outputs of its network mean, and the card in its metadata."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

FORMAT_VERSION = 1
METADATA_KEY = "streamtrack"
"""The metadata key of the `ModelCard`."""
LINK_WEIGHTS_KEY = "streamtrack.link_weights"
"""The metadata key of a model's own link weights, if it has any. They are safetensors, in base64."""
STRIDE_PX = 2
"""The output maps have one value for each square of this many input pixels."""
OFFSET_UNIT_PX = 8.0
"""The network gives offsets and shapes in units of so many input pixels."""

# The channels of the network's output.
HEAT = 0
"""A heat map, in logits, that peaks at the centre of each cell."""
FOREGROUND = 1
"""The logit of the probability that a point lies in a cell."""
OFFSET = slice(2, 4)
"""The step (y, x) from a point to the centre of its cell."""
SHAPE = slice(4, 7)
"""The cell's ellipse: (log l11, l21, log l22) of its covariance's Cholesky factor."""
CHANNELS = 7

Light = Literal["fluorescence", "transmitted"]
"""How frames are normalised. Phase contrast, DIC and bright field are transmitted light."""


@dataclass(frozen=True)
class ModelFile:
    """The identity of a model file that has been opened."""

    name: str
    sha256: str
    device: str
    """What ran it at the start, for display."""
    link_weights: bytes | None


class ModelCard(BaseModel):
    """How a network is to be run. It is stored in the ONNX file as JSON, so that the file is all a user needs."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    name: str
    diameter_px: float = Field(ge=4, le=256)
    """Frames are rescaled so that a typical cell is this wide."""
    usual_diameter_px: float | None = Field(default=None, gt=0)
    """The width of the cells that it was trained for, which is assumed until a movie clearly shows otherwise."""
    light: Light = "fluorescence"
    min_score: float = Field(gt=0, lt=1)
    """A peak with a lower score is no cell."""
    suppression_distance: float = Field(default=0.65, gt=0, le=1)
    """Of two peaks that lie within this Hellinger distance, only the better is a cell."""
    min_area_share: float = Field(default=0, ge=0, lt=1)
    """What has less than this share of the area of a frame's median cell is debris, or a sliver at the frame's edge."""
    compares_objects: bool = False
    """Whether an object that is far smaller or smoother than the clear cells of its frame has its score lowered."""
    multiple_px: int = Field(ge=STRIDE_PX, le=256)
    """The input's sides must be multiples of this."""
    context_px: int = Field(ge=0, le=512)
    """No output depends on input further away than this."""
    training: dict[str, Any] = {}
    """Notes on how it was trained, such as the number of steps."""
