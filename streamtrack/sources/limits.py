"""The largest inputs. A damaged header or a typo is refused by these before it costs time or memory."""

import math
from collections.abc import Sequence

from streamtrack.errors import StreamtrackError

MAX_FRAME = 10**7
"""Frame numbers stay below it."""
MOST_STRAY_FRAMES = 3
"""Up to so many frames of another size, at the start or the end of a movie, are taken for snaps among its frames."""
MIN_SIDE_PX = 8
MAX_FRAME_PIXELS = 2**29
MAX_PIECE_PIXELS = 2**32
"""The most pixels in a chunk or a picture file, with all its channels and planes."""
MAX_FRAME_CHUNKS = 2**18
MAX_CHANNELS = 1000
MAX_MEASURED = 64
"""The most channels that are measured."""


def require_decodable(shape: Sequence[int]) -> None:
    """Raise ValueError, as for any file that cannot be read, if a chunk or picture is too large to decode."""
    if math.prod(shape) > MAX_PIECE_PIXELS:
        raise ValueError(
            f"it claims {' x '.join(map(str, shape))} pixels in one piece, and at most {MAX_PIECE_PIXELS:,} are read"
        )


def require_countable(frames: int, where: object) -> None:
    """Raise an error if a source claims more frames than a run can number."""
    if frames > MAX_FRAME:
        raise StreamtrackError(
            f"{where} reaches frame {frames - 1:,}, and frame numbers must be below {MAX_FRAME:,}. "
            "Check its axes, or the numbers in its files' names."
        )
