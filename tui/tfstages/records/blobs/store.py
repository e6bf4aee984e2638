"""The interface to a store of blobs, and handles on single blobs in one."""

from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import msgspec

from tfstages.model.errors import Refused

T = TypeVar("T")


class Unreachable(Refused):
    """A shared store did not answer, or turned a request down."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"The shared records cannot be reached ({cause}).")


class BlobStore(Protocol):
    """Bytes by name, with only what an object store can do too. A name is a path with `/` between its parts."""

    def get(self, name: str) -> bytes | None:
        """Returns a blob, or None if there is none."""

    def size(self, name: str) -> int | None:
        """Returns a blob's length, or None if there is none."""

    def put(self, name: str, content: bytes, *, durable: bool = True) -> None:
        """Writes a blob. Readers get the old content or the new. Unless `durable`, a power cut may lose it."""

    def put_if_absent(self, name: str, content: bytes) -> bool:
        """Writes a blob unless there is one. Returns whether it did."""

    def compare_and_swap(self, name: str, expected: bytes, content: bytes) -> bool:
        """Writes a blob only if it now holds `expected`. Returns whether it did."""

    def list(self, folder: str) -> list[str]:
        """Returns, in order, the names of the blobs and folders directly in a folder."""

    def delete(self, name: str) -> None:
        """Deletes a blob, or a folder with all that is in it. Neither needs to exist."""

    def locate(self, name: str) -> str:
        """Returns where a person can find a blob."""


@dataclass(frozen=True)
class Blob:
    """One name in a store. As text, it is the blob's location."""

    store: BlobStore
    name: str

    def __str__(self) -> str:
        return self.store.locate(self.name)

    def read(self) -> bytes:
        """Returns the content. Raises Refused if the blob is gone."""
        if (content := self.store.get(self.name)) is None:
            raise Refused(f"The record {self} is gone.")
        return content

    def write(self, content: bytes, *, durable: bool = True) -> None:
        """Replaces the content."""
        self.store.put(self.name, content, durable=durable)

    def delete(self) -> None:
        """Deletes the blob, if it exists."""
        self.store.delete(self.name)


def decoded(content: bytes, kind: type[T], source: Blob) -> T:
    """Returns the value in a record's JSON. Raises Refused if it is damaged."""
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refused(f"The record {source} is damaged ({error}). Move it away to go on without it.") from None


@dataclass(frozen=True)
class Document(Blob, Generic[T]):
    """A blob that holds a value of one type, as JSON."""

    kind: type[T]

    def load(self) -> T | None:
        """Returns the value, or None if none was saved. Raises Refused if it is damaged."""
        content = self.store.get(self.name)
        return None if content is None else decoded(content, self.kind, self)

    def save(self, value: T) -> None:
        """Replaces the value."""
        self.write(msgspec.json.encode(value))
