"""Exchanges what is known about a deployment between runs, such as its baselines, as one blob."""

import msgspec
from msgspec import Struct

from tfstages.records.blobs.store import Blob, Document
from tfstages.records.deployments import KnownState
from tfstages.records.facts import FACTS
from tfstages.records.snapshots import digest_of
from tfstages.store.migration.contents import as_one_document
from tfstages.store.shared.mirror import Mirror


class Facts(Struct):
    """A deployment's document and unsaved states, by name, and the job that uploaded them."""

    job: str
    documents: dict[str, bytes]
    unsaved: dict[str, bytes]
    pushed: list[str]  # the names of the unsaved states that have reached the backend

    @property
    def digest(self) -> str:
        """Stands for its content, whoever uploaded it."""
        return digest_of(msgspec.json.encode((self.documents, self.unsaved, self.pushed), order="sorted"))

    @property
    def known_state(self) -> KnownState | None:
        """The state as it was last seen."""
        stored = as_one_document(self.documents).get(FACTS)
        return msgspec.json.decode(stored, type=_Seen).known_state if stored else None


class _Seen(Struct, rename="kebab"):
    known_state: KnownState | None = None


def _document(mirror: Mirror, key: str) -> Document[Facts]:
    return Document(mirror.remote, f"deployments/{key}/facts", Facts)


def _last_exchanged(mirror: Mirror, key: str) -> Document[str]:
    return Document(mirror.notes, f"facts-{key}", str)


def ours(mirror: Mirror, key: str, job: str = "") -> Facts:
    """Returns the facts on this machine."""
    here, home = mirror.store.blobs.here, f"deployments/{key}"

    def read(folder: str, ending: str) -> dict[str, bytes]:
        found = {name: here.get(f"{folder}/{name}") for name in here.list(folder) if name.endswith(ending)}
        return {name: content for name, content in found.items() if content is not None}

    return Facts(job, read(home, ".json"), read(f"{home}/unsaved", ".tfstate"), here.list(f"{home}/pushed"))


def theirs(mirror: Mirror, key: str) -> Facts | None:
    """Returns the shared facts, if there are any."""
    return _document(mirror, key).load()


def are_ours_newer(mirror: Mirror, key: str, shared: Facts | None) -> bool:
    """Whether nobody else has written the facts since this machine last had them."""
    if shared is None or shared.job in mirror.jobs("unsent"):
        return True
    return shared.digest == _last_exchanged(mirror, key).load()


def take(mirror: Mirror, key: str, shared: Facts) -> None:
    """Replaces the facts on this machine. An unsaved state that only this machine has is kept."""
    here, home, own = mirror.store.blobs.here, f"deployments/{key}", ours(mirror, key)
    here.put(f"{home}/{FACTS}", as_one_document(shared.documents).get(FACTS, b"{}"))
    for name in shared.unsaved.keys() - own.unsaved.keys() - set(own.pushed):
        here.put(f"{home}/unsaved/{_plain(name)}", shared.unsaved[name])
    for name in own.unsaved.keys() & set(shared.pushed):
        mirror.store.deployment(key).mark_pushed(Blob(here, f"{home}/unsaved/{name}"))
    for name in set(shared.pushed) - own.unsaved.keys() - set(own.pushed):
        here.put(f"{home}/pushed/{_plain(name)}", b"")  # so that the next upload still lists it
    _last_exchanged(mirror, key).save(shared.digest)


def _plain(name: str) -> str:
    return name.replace("/", "_")


def are_sent(mirror: Mirror, key: str, facts: Facts) -> bool:
    """Whether these are the facts that were last exchanged."""
    return facts.digest == _last_exchanged(mirror, key).load()


def send(mirror: Mirror, key: str, facts: Facts) -> None:
    """Uploads facts. Only the holder of the lease may."""
    _document(mirror, key).save(facts)
    _last_exchanged(mirror, key).save(facts.digest)
