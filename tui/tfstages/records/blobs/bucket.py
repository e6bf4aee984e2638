"""A blob store in a bucket of S3, Google Cloud Storage or Azure, through obstore."""

import builtins
import contextlib
import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import ObjectStore, from_url

from tfstages.records.blobs.store import BlobStore, Unreachable

# Short, since an operator is waiting, and whatever fails is sent again later.
_CLIENT = {"connect_timeout": "5s", "read_timeout": "15s", "timeout": "10m"}
_RETRY = {"max_retries": 2, "retry_timeout": timedelta(seconds=10)}


class BucketBlobs(BlobStore):
    """Keeps each blob in an object of its name, under the URL's prefix."""

    def __init__(self, url: str, options: dict[str, Any]) -> None:
        self._url = url
        options = options | {"client_options": _CLIENT | options.get("client_options", {}), "retry_config": _RETRY}
        with self._reaching():
            self._store: ObjectStore = from_url(url, **options)

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            raise Unreachable(f"{self._url}: {_cause(error)}") from None

    def _fetch(self, name: str) -> "tuple[bytes, obstore.ObjectMeta] | None":
        with self._reaching():
            try:
                found = obstore.get(self._store, name)
                meta = found.meta
                return bytes(found.bytes()), meta
            except FileNotFoundError as error:
                if "NoSuchBucket" in str(error):
                    raise
                return None

    def get(self, name: str) -> bytes | None:
        return found[0] if (found := self._fetch(name)) else None

    def size(self, name: str) -> int | None:
        return found[1]["size"] if (found := self._fetch(name)) else None

    def put(self, name: str, content: bytes, *, durable: bool = True) -> None:
        self._put(name, content, "overwrite")

    def put_if_absent(self, name: str, content: bytes) -> bool:
        return self._put(name, content, "create")

    def compare_and_swap(self, name: str, expected: bytes, content: bytes) -> bool:
        if (found := self._fetch(name)) is None or found[0] != expected:
            return False
        seen: Any = {key: value for key, value in found[1].items() if key in ("e_tag", "version") and value}
        return self._put(name, content, seen)

    def _put(self, name: str, content: bytes, mode: "obstore.PutMode") -> bool:
        with self._reaching():
            try:
                obstore.put(self._store, name, content, mode=mode, use_multipart=False)
            except (AlreadyExistsError, PreconditionError):
                if mode == "overwrite":
                    raise
                return False
        return True

    def list(self, folder: str) -> builtins.list[str]:
        with self._reaching():
            found = obstore.list_with_delimiter(self._store, folder)
        paths = [*found["common_prefixes"], *(item["path"] for item in found["objects"])]
        return sorted(path.rpartition("/")[2] for path in paths)

    def delete(self, name: str) -> None:
        with self._reaching():
            for path in (*(item["path"] for item in obstore.list(self._store, name).collect()), name):
                with contextlib.suppress(FileNotFoundError):
                    obstore.delete(self._store, path)

    def locate(self, name: str) -> str:
        return f"{self._url}/{name}"


def _cause(error: Exception) -> str:
    """Returns the service's own words if there are any. The rest is a dump, with URLs that can hold a token."""
    text = str(error)
    if told := re.search(r"<Code>(.*?)</Code>\s*<Message>(.*?)</Message>", text, re.DOTALL):
        return f"{told[1]}: {told[2].rstrip('.')}"
    return re.sub(r"(https?://[^/\s]+)\S*", r"\1", text.partition("\n")[0]).rstrip(".")
