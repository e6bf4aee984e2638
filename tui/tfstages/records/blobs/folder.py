"""A blob store in a folder, readable only by its owner."""

import builtins
import fcntl
import os
import shutil
from pathlib import Path

from tfstages.local.files import private_dir, write_private
from tfstages.records.blobs.store import BlobStore


class FolderBlobs(BlobStore):
    """Keeps each blob in a file of its name."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, name: str) -> Path:
        """Returns a blob's file. A journal is appended to and followed there, which no other store could offer."""
        return self._folder / name

    def get(self, name: str) -> bytes | None:
        try:
            return self.path(name).read_bytes()
        except FileNotFoundError:
            return None

    def size(self, name: str) -> int | None:
        try:
            return os.stat(f"{self._folder}/{name}").st_size
        except FileNotFoundError:
            return None

    def put(self, name: str, content: bytes, *, durable: bool = True) -> None:
        write_private(self.path(name), content, durable=durable)

    def put_if_absent(self, name: str, content: bytes) -> bool:
        return self._put_over(name, None, content)

    def compare_and_swap(self, name: str, expected: bytes, content: bytes) -> bool:
        return self._put_over(name, expected, content)

    def _put_over(self, name: str, expected: bytes | None, content: bytes) -> bool:
        folder = os.open(private_dir(self.path(name).parent), os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            if matches := self.get(name) == expected:
                self.put(name, content)
            return matches
        finally:
            os.close(folder)

    def list(self, folder: str) -> builtins.list[str]:
        try:
            # A name that starts with a dot is a blob that is still being written.
            return sorted(name for name in os.listdir(self.path(folder)) if not name.startswith("."))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def delete(self, name: str) -> None:
        if (path := self.path(name)).is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def locate(self, name: str) -> str:
        return str(self.path(name))
