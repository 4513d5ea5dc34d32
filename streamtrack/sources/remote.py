"""A zarr store behind an HTTP or S3 URL. Its text form never holds a password or a token."""

import base64
import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import obstore
import obstore.store
from obstore.exceptions import BaseError
from zarr.storage import ObjectStore, StorePath

from streamtrack.errors import StreamtrackError

S3_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_SKIP_SIGNATURE")
"""With none of these set a bucket is read as a public one, and no service is asked for credentials."""
RETRIES: Any = {"max_retries": 2, "retry_timeout": timedelta(seconds=10)}


@dataclass(frozen=True)
class Remote:
    root: str
    key: str
    _store: Any = field(repr=False, compare=False)
    _has_secret: bool = field(repr=False, compare=False)

    @classmethod
    def at(cls, url: str) -> Self:
        try:
            parts = urlsplit(url)
            if ":" in parts.netloc and "@" in parts.path + parts.query + parts.fragment:
                raise ValueError("a part of the password may have been taken for the host or the path")
            root = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
            client: Any = {"allow_http": True, "connect_timeout": timedelta(seconds=5)}
            store: Any
            if parts.scheme == "s3":
                public: Any = {} if any(map(os.environ.get, S3_CREDENTIALS)) else {"skip_signature": True}
                store = obstore.store.S3Store.from_url(root, client_options=client, retry_config=RETRIES, **public)
            elif parts.scheme in ("http", "https"):
                if parts.username:
                    login = base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
                    client["default_headers"] = {"Authorization": f"Basic {login}"}
                address = f"{root}/?{parts.query}" if parts.query else root
                store = obstore.store.HTTPStore.from_url(address, client_options=client, retry_config=RETRIES)
            else:
                raise ValueError(parts.scheme)
        except (ValueError, BaseError):
            raise StreamtrackError(
                "That URL cannot be used. Give one like https://host/movie.zarr or s3://bucket/movie.zarr. "
                "Write @ in a path as %40, and / ? # in a password as %2F %3F %23."
            ) from None
        return cls(root, unquote(parts.path).strip("/"), store, bool(parts.query or parts.username))

    def __str__(self) -> str:
        return f"{self.root}/{self.key}"

    def __truediv__(self, name: str) -> Self:
        return replace(self, key=f"{self.key}/{name}".strip("/"))

    @property
    def name(self) -> str:
        return str(self).rstrip("/").rpartition("/")[2]

    def zarr_store(self) -> StorePath:
        return StorePath(ObjectStore(self._store, read_only=True), self.key)

    def stamp(self) -> tuple[object, int, int] | None:
        with self.explained(), contextlib.suppress(FileNotFoundError):
            head = obstore.head(self._store, self.key)
            return head["e_tag"], head["size"], round(1e9 * head["last_modified"].timestamp())
        return None

    def folders(self) -> list[str]:
        if not self.root.startswith("s3"):
            return []
        with self.explained():
            prefixes = obstore.list_with_delimiter(self._store, self.key or None)["common_prefixes"]
        return [prefix.rstrip("/").rpartition("/")[2] for prefix in prefixes]

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """The client's errors become short OSErrors. They quote the URL and the server's reply, and so any secret."""
        try:
            yield
        except (BaseError, OSError) as error:
            words = str(error).partition("\n")[0]
            if self._has_secret:
                status = re.search(r"status code: (\d{3})\b", words)
                words = f"status {status[1]}" if status else "no usable answer"
            raise OSError(f"the server did not give it ({words.rpartition(' - ')[2][:200]})") from None
