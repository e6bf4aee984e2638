"""The one document that holds what changes about a deployment between runs, such as its baselines."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec
from msgspec import Raw

from tfstages.records.blobs.store import Document, decoded

T = TypeVar("T")
FACTS = "facts.json"


@dataclass(frozen=True)
class Fact(Generic[T]):
    """One entry of the document that holds a deployment's facts. Entries that this release does not know are kept."""

    document: Document[dict[str, Raw]]
    name: str
    kind: type[T]

    def load(self) -> T | None:
        """Returns the value, or None if none was saved. Raises Refused if it is damaged."""
        stored = (self.document.load() or {}).get(self.name)
        return None if stored is None else decoded(bytes(stored), self.kind, self.document)

    def save(self, value: T) -> None:
        """Replaces the value."""
        self.document.save((self.document.load() or {}) | {self.name: Raw(msgspec.json.encode(value))})

    def delete(self) -> None:
        """Deletes the value, if there is one."""
        if (facts := self.document.load() or {}).pop(self.name, None) is not None:
            self.document.save(facts)
