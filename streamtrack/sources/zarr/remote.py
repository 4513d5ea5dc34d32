"""A zarr store behind an HTTP or S3 URL. Its text form never holds a password or a token."""

import asyncio
import base64
import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, Self
from urllib.parse import SplitResult, unquote, urlsplit

import obstore
import obstore.store
from obstore.exceptions import BaseError, PermissionDeniedError
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import ObjectStore, StorePath

from streamtrack.errors import StreamtrackError
from streamtrack.sources.locations import ZARR_METADATA, FileStamp, Stamp

S3_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_SKIP_SIGNATURE")
"""With none of these set a bucket is read as a public one, and no service is asked for credentials."""
RETRIES: Any = {"max_retries": 2, "retry_timeout": timedelta(seconds=10)}


class _Server:
    """Tells an absent file from a forbidden one. Many servers answer 403 to both, as S3 does if it may not list."""

    def __init__(self, store: Any, key: str) -> None:
        """`key` is that of the zarr store."""
        self.store = store
        self._proofs = [f"{key}/{folder}{name}".strip("/") for folder in ("", "0/") for name in ZARR_METADATA]
        """Files of which a store has at least one. The one that was last found comes first."""

    def grants_access(self) -> bool:
        """Whether the store's metadata is served right now. If so, a file that is refused is absent."""
        for key in self._proofs:
            with contextlib.suppress(FileNotFoundError, PermissionDeniedError):
                obstore.head(self.store, key)
                self._proofs = sorted(self._proofs, key=lambda proof: proof != key)
                return True
        return False


class _ZarrStore(ObjectStore):  # type: ignore[type-arg]
    """zarr's view of a server, in which a file is also absent if the server only says so with 403."""

    server: _Server

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer | None:
        """Return a file or a part of it, or None if it is absent."""
        try:
            return await super().get(key, prototype, byte_range)
        except PermissionDeniedError:
            if await asyncio.to_thread(self.server.grants_access):
                return None
            raise


@dataclass(frozen=True)
class Remote:
    """A file or folder on a server. It stands where a Path would."""

    root: str
    key: str
    _server: _Server = field(repr=False, compare=False)
    _has_secret: bool = field(repr=False, compare=False)

    @classmethod
    def at(cls, url: str) -> Self:
        """Make the place that a URL names. The server is not asked anything yet."""
        try:
            parts = urlsplit(url)
            if ":" in parts.netloc and "@" in parts.path + parts.query + parts.fragment:
                raise ValueError("a part of the password may have been taken for the host or the path")
            root = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
            store = _client(root, parts)
        except (ValueError, BaseError):
            raise StreamtrackError(
                "That URL cannot be used. Give one like https://host/movie.zarr or s3://bucket/movie.zarr. "
                "Write @ in a path as %40, and / ? # in a password as %2F %3F %23."
            ) from None
        key = unquote(parts.path).strip("/")
        return cls(root, key, _Server(store, key), bool(parts.query or parts.username))

    def __str__(self) -> str:
        return f"{self.root}/{self.key}"

    def __truediv__(self, name: str) -> Self:
        return replace(self, key=f"{self.key}/{name}".strip("/"))

    @property
    def name(self) -> str:
        """The last part of its path."""
        return str(self).rstrip("/").rpartition("/")[2]

    def zarr_store(self) -> StorePath:
        """Return it as zarr opens it, for reading only."""
        store = _ZarrStore(self._server.store, read_only=True)
        store.server = self._server
        return StorePath(store, self.key)

    def stamp(self) -> Stamp:
        """Return a file's stamp, or None if it is absent. Raises OSError if the server does not tell."""
        with self.explained(), self._unless_absent():
            head = obstore.head(self._server.store, self.key)
            return FileStamp(head["e_tag"], head["size"], round(1e9 * head["last_modified"].timestamp()))
        return None

    def folders(self) -> list[str]:
        """Return the names of the folders in it. Only S3 lists any."""
        if not self.root.startswith("s3"):
            return []
        prefixes: Sequence[str] = []
        with self.explained(), self._unless_absent():
            prefixes = obstore.list_with_delimiter(self._server.store, self.key or None)["common_prefixes"]
        return [prefix.rstrip("/").rpartition("/")[2] for prefix in prefixes]

    @contextlib.contextmanager
    def _unless_absent(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            pass
        except PermissionDeniedError:
            if not self._server.grants_access():
                raise

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the client's errors into short OSErrors. Its own quote the URL and the reply, and so any secret."""
        try:
            yield
        except (BaseError, OSError) as error:
            words = str(error).partition("\n")[0]
            if self._has_secret:
                status = re.search(r"status code: (\d{3})\b", words)
                words = f"status {status[1]}" if status else "no usable answer"
            raise OSError(f"the server did not give it ({words.rpartition(' - ')[2][:200]})") from None


def _client(root: str, url: SplitResult) -> Any:
    """Return obstore's client for a server, with the login and the query of the URL."""
    options: Any = {"allow_http": True, "connect_timeout": timedelta(seconds=5)}
    if url.scheme == "s3":
        public: Any = {} if any(map(os.environ.get, S3_CREDENTIALS)) else {"skip_signature": True}
        return obstore.store.S3Store.from_url(root, client_options=options, retry_config=RETRIES, **public)
    if url.scheme not in ("http", "https"):
        raise ValueError(url.scheme)
    if url.username:
        login = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
        options["default_headers"] = {"Authorization": f"Basic {login}"}
    address = f"{root}/?{url.query}" if url.query else root
    return obstore.store.HTTPStore.from_url(address, client_options=options, retry_config=RETRIES)
