"""Tells when an acquisition has been started again over the files of the one that is being tracked."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError, option

ROW_STEP = 8


@dataclass(frozen=True, eq=False)
class PixelSample:
    """Every eighth row of a tracked picture, which is enough to know the picture again."""

    rows: Array
    blank: float
    """The value of a pixel that has not been written."""

    @classmethod
    def of(cls, pixels: Array, blank: float = 0) -> Self:
        """Sample a picture with any number of axes."""
        return cls(_some_rows(pixels).copy(), blank)

    def differs_from(self, pixels: Array) -> bool:
        """Whether this is another picture. One whose blank parts have been filled in is still the same."""
        rows = _some_rows(pixels)
        if rows.shape != self.rows.shape:
            return True
        was_written = (self.rows != self.blank) & ~np.isnan(self.rows)
        return bool((rows != self.rows)[was_written].any())


def restarted(where: object, frame: int) -> StreamtrackError:
    """Return the error for a tracked frame that now holds another picture."""
    return StreamtrackError(
        f"The source has changed: frame {frame} of {where} was replaced after it was tracked, as when an acquisition "
        "is started again. The run keeps what it had. To track the new frames, choose a new folder with "
        f"{option('-o')}."
    )


def _some_rows(pixels: Array) -> Array:
    is_colour = pixels.shape[-1] <= 4
    return pixels[..., ::ROW_STEP, :, :] if is_colour and pixels.ndim > 2 else pixels[..., ::ROW_STEP, :]
