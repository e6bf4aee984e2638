"""A blob store in a bucket of S3, Google Cloud Storage or Azure, through obstore."""

import builtins
import contextlib
import os
import random
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote, urlsplit

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, GenericError, PreconditionError
from obstore.store import AzureStore, GCSStore, ObjectStore, S3Store

from tfstages.model.errors import Refused
from tfstages.records.blobs.store import BlobStore, Unreachable

T = TypeVar("T")

_STORES: dict[str, Callable[..., ObjectStore]] = {"s3": S3Store, "gs": GCSStore, "az": AzureStore}
# obstore takes these for a key, and no option overrides that. Pipelines often keep an e-mail address in them.
_MISREAD_VARIABLES = ("SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_KEY")
_ERRORS = (BaseError, OSError, ValueError)
# Short, since an operator is waiting, and whatever fails is sent again later.
_CLIENT = {"connect_timeout": "5s", "read_timeout": "15s", "timeout": "10m"}
_PAUSES_AFTER_FAULT = (0.1, 0.2)
_PAUSES_AFTER_THROTTLING = (1, 2, 4, 4)  # GCS and R2 take one write a second to an object.
_NO_RETRY_AFTER = 15
_MARK = "writeid"  # metadata that tells a write from every other, even from one with the same content


class _Object(NamedTuple):
    content: bytes
    version: dict[str, Any]  # what a conditional write has to match
    mark: str | None


class BucketBlobs(BlobStore):
    """A bucket that keeps each blob in an object of its name, under the URL's prefix.

    `options` has obstore's `config`, `credential_provider` and `client_options`. It may have `encryption`, which is
    more of `config`, and `write_headers`.
    """

    def __init__(self, url: str, options: dict[str, Any]) -> None:
        self._url = url
        encryption, headers = options.get("encryption"), options.get("write_headers")
        self._plain = self._open(options)
        if encryption:
            options = options | {"config": options["config"] | encryption}
        self._reader = self._open(options) if encryption else self._plain
        # obstore has no header for one request, and does not sign a store's headers in a listing, which S3 refuses.
        self._writer = self._open(options, default_headers=headers) if headers else self._reader

    def _open(self, options: dict[str, Any], **client: Any) -> ObjectStore:
        try:
            url = urlsplit(self._url)
            with _hidden_from_obstore(_MISREAD_VARIABLES):
                return _STORES[url.scheme](
                    url.netloc,
                    prefix=unquote(url.path).strip("/") or None,
                    config=options["config"],
                    credential_provider=partial(_fit_for_headers, options["credential_provider"]),
                    client_options=_CLIENT | options["client_options"] | client,
                    # Its retries would hide that a write was sent twice, and pause alike after every failure.
                    retry_config={"max_retries": 0},
                )
        except _ERRORS as error:
            raise self._unreachable(error) from None

    def _unreachable(self, error: Exception, more: str = "") -> Unreachable:
        return Unreachable(f"{self._url}: {_cause(error)}{more}")

    def _request(self, send: Callable[[], T]) -> T:
        """Makes a request that does no harm if it arrives twice."""
        patience = _Patience()
        while True:
            try:
                return send()
            except _ERRORS as error:
                if not patience.waits_out(error):
                    raise self._unreachable(error) from None

    def _fetch(self, name: str, *, with_content: bool = True) -> _Object | None:
        def fetch() -> _Object | None:
            try:
                return _read(self._reader, name, with_content)
            except GenericError as error:
                # S3 turns down a customer's key for an object that was written without one.
                if self._reader is self._plain or "not applicable to this object" not in str(error):
                    raise
                return _read(self._plain, name, with_content)

        return self._request(fetch)

    def get(self, name: str) -> bytes | None:
        return found.content if (found := self._fetch(name)) else None

    def size(self, name: str) -> int | None:
        return len(found.content) if (found := self._fetch(name)) else None

    def put(self, name: str, content: bytes, *, durable: bool = True) -> None:
        self._request(lambda: obstore.put(self._writer, name, content, use_multipart=False))

    def put_if_absent(self, name: str, content: bytes) -> bool:
        return self._replace(name, None, content)

    def compare_and_swap(self, name: str, expected: bytes, content: bytes) -> bool:
        found = self._fetch(name)
        return found is not None and found.content == expected and self._replace(name, found.version, content)

    def _replace(self, name: str, version: dict[str, Any] | None, content: bytes) -> bool:
        """Writes a blob only if it still has `version`, which is None for no blob. Returns whether it did.

        A write whose answer was lost is in the way of its own retry, be that ours or a proxy's. So after every
        failure that leaves room for doubt, the blob is read back. Raises Unreachable if even that does not tell.
        """
        mark, patience = os.urandom(16).hex(), _Patience()
        mode: Any = "create" if version is None else version
        unknown, doubt = f". It is not known whether {name} was written", ""
        while True:
            try:
                obstore.put(self._writer, name, content, attributes={_MARK: mark}, mode=mode, use_multipart=False)
                return True
            except _ERRORS as error:
                failure = error
            is_conflict = isinstance(failure, AlreadyExistsError | PreconditionError)
            if _is_fault(failure):
                doubt = unknown
            if is_conflict or doubt:
                try:
                    now = self._fetch(name, with_content=False)
                except Unreachable:
                    raise self._unreachable(failure, unknown) from None
                if now and now.mark == mark:
                    return True
                if (now.version if now else None) != version:
                    if doubt:  # Ours may have been there in between.
                        raise self._unreachable(failure, f"{doubt} before someone else changed it")
                    return False
            # Nothing is in the way. S3 also reports a conflict with a write that is under way, which may then fail.
            if not patience.waits_out(failure, is_passing=is_conflict):
                raise self._unreachable(failure, doubt)

    def list(self, folder: str) -> builtins.list[str]:
        found = self._request(lambda: obstore.list_with_delimiter(self._plain, folder))
        paths = [*found["common_prefixes"], *(item["path"] for item in found["objects"])]
        return sorted(path.rpartition("/")[2] for path in paths)

    def delete(self, name: str) -> None:
        inside = self._request(lambda: obstore.list(self._plain, name).collect())
        for path in (*(item["path"] for item in inside), name):
            self._request(partial(_delete, self._plain, path))

    def locate(self, name: str) -> str:
        return f"{self._url}/{name}"


class _Patience:
    """The pauses that are left to one request."""

    def __init__(self) -> None:
        self._after_fault = iter(_PAUSES_AFTER_FAULT)
        self._after_throttling = iter(_PAUSES_AFTER_THROTTLING)
        self._deadline = time.monotonic() + _NO_RETRY_AFTER

    def waits_out(self, error: Exception, *, is_passing: bool = False) -> bool:
        """Pauses if the request is worth sending again, and returns whether it is."""
        pause: float | None = None
        if _status(error) == 429:
            pause = next(self._after_throttling, None)
        elif is_passing or _is_fault(error):
            pause = next(self._after_fault, None)
        if pause is None or time.monotonic() > self._deadline:
            return False
        time.sleep(pause * random.uniform(1, 1.3))  # so that two writers fall out of step
        return True


@contextlib.contextmanager
def _hidden_from_obstore(names: tuple[str, ...]) -> Iterator[None]:
    """Hides environment variables from native code. `os.environ` keeps them, so an engine still gets them."""
    hidden = {name: os.environ[name] for name in names if name in os.environ}
    for name in hidden:
        os.unsetenv(name)
    try:
        yield
    finally:
        for name, value in hidden.items():
            os.putenv(name, value)


def _fit_for_headers(provide: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Returns the credentials of the moment, unless obstore would panic on them."""
    credentials = provide()
    if not all(str(credentials.get(name)).isprintable() for name in ("token", "access_key_id")):
        raise Refused("a token or key has a line break or a control character in it")
    return credentials


def _read(store: ObjectStore, name: str, with_content: bool) -> _Object | None:
    try:
        found = obstore.get(store, name)  # Never HEAD, whose errors have no words.
    except FileNotFoundError as error:
        if re.search("NoSuchBucket|ContainerNotFound", str(error)):
            raise
        return None
    version = {key: value for key, value in found.meta.items() if key in ("e_tag", "version") and value}
    mark = found.attributes.get(_MARK)
    return _Object(bytes(found.bytes()) if with_content else b"", version, mark)


def _delete(store: ObjectStore, path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        obstore.delete(store, path)


def _status(error: Exception) -> int | None:
    """Returns the HTTP status of a failure, which obstore gives only in words."""
    return int(found[1]) if (found := re.search(r"status code: (\d{3})", str(error))) else None


def _is_fault(error: Exception) -> bool:
    """Whether the network or the service failed, so that the request may or may not have been carried out."""
    status = _status(error)
    return isinstance(error, GenericError) and (status is None or status == 408 or status >= 500)


def _cause(error: Exception) -> str:
    """Returns the service's own words if there are any. The rest is a dump, with URLs that can hold a token."""
    text = str(error)
    if told := re.search(r"<Code>(.*?)</Code>\s*<Message>([^<\n]*)", text):
        return f"{told[1]}: {told[2].rstrip('.')}"
    words = text.partition("\n")[0]
    words = words.partition("Refused: ")[2] or words  # from the provider of the credentials
    return re.sub(r"(https?://[^/\s]+)\S*", r"\1", words).rstrip(".")
