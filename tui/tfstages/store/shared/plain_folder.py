"""Encrypts a shared folder of format 1 that had no passphrase. The encrypted names stand beside the plain ones."""

import os

from tfstages.model.errors import Refused
from tfstages.records.blobs.store import BlobStore
from tfstages.store.shared.lease import Lease, live_holder

_FOLDERS = ("jobs", "deployments")


def require_idle(plain: BlobStore, location: str) -> None:
    """Raises Refused if a lease's heartbeat is going, since that run would go on writing plain records."""
    if holder := live_holder([Lease(plain, key) for key in plain.list("deployments")]):
        raise Refused(f"{holder}, so {location} cannot be encrypted yet. Nothing was changed.")


def copy(plain: BlobStore, encrypted: BlobStore) -> None:
    """Copies every blob."""
    pending = list(_FOLDERS)
    for name in pending:
        if inside := plain.list(name):
            pending += [f"{name}/{entry}" for entry in inside]
        elif (content := _content(plain, name)) is not None:
            encrypted.put(name, content)


def _content(plain: BlobStore, name: str) -> bytes | None:
    return None if os.path.isdir(plain.locate(name)) else plain.get(name)


def delete(blobs: BlobStore) -> None:
    """Deletes every blob that has a name in this store."""
    for folder in _FOLDERS:
        if blobs.list(folder):
            blobs.delete(folder)
