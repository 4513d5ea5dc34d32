"""How a network is to be opened on a GPU."""

from dataclasses import dataclass

from streamtrack.detection.backend import Backend

GPU_TILE_PX = 4096
"""The side of the largest tile that a GPU is given at first. It is halved if the memory runs out."""


@dataclass(frozen=True)
class Configuration:
    """The settings of an engine on a GPU."""

    backend: Backend
    number: int | None
    """Which GPU, counting from 0. None leaves the choice to the backend."""
    threads: int | None
    is_plain: bool = False
    """Whether only the network runs on the GPU, in the precision that it is stored in."""
    tile_px: int = GPU_TILE_PX

    @property
    def name(self) -> str:
        """For display, such as "CUDA" or "CUDA (GPU 1)"."""
        return f"{self.backend} (GPU {self.number})" if self.number else str(self.backend)
