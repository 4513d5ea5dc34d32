"""A zarr store on a disk, which is read without getting in its writer's way."""

import asyncio
import io
from pathlib import Path

from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest
from zarr.core.buffer import Buffer, BufferPrototype, default_buffer_prototype
from zarr.storage import LocalStore

from streamtrack.sources.locations import ZARR_METADATA
from streamtrack.sources.sharing import open_shared, read_metadata


class SharedStore(LocalStore):
    """Like zarr's own local store, but it opens files by the rules in `sharing`."""

    async def get(
        self, key: str, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        """Return a file or a part of it, or None if it is absent."""
        return await asyncio.to_thread(self.get_sync, key, prototype=prototype, byte_range=byte_range)

    def get_sync(
        self, key: str, *, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        """Return a file or a part of it, or None if it is absent, without leaving the caller's thread."""
        file = self.root / key
        try:
            content = read_metadata(file) if file.name in (*ZARR_METADATA, ".zattrs") else _read(file, byte_range)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return None
        return (prototype or default_buffer_prototype()).buffer.from_bytes(content)


def _read(file: Path, part: ByteRequest | None) -> bytes:
    with open_shared(file) as opened:
        if isinstance(part, RangeByteRequest):
            opened.seek(part.start)
            return opened.read(part.end - part.start)
        if isinstance(part, OffsetByteRequest):
            opened.seek(part.offset)
        elif part is not None:
            size = opened.seek(0, io.SEEK_END)
            opened.seek(max(0, size - part.suffix))
        return opened.read()
