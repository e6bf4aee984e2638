"""A blob store in a folder that several users share, such as one on a network drive."""

import builtins
import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from tfstages.records.blobs.folder import FolderBlobs
from tfstages.records.blobs.store import BlobStore, Unreachable


class TeamFolderBlobs(BlobStore):
    """Gives all that it makes the permissions of the `top` folder, so that its owner decides who shares it."""

    def __init__(self, top: Path, inside: str = "") -> None:
        self._top = top
        self._files = FolderBlobs(top / inside)

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            self._top.stat()  # A drive that is not mounted must not look like an empty store.
            yield
        except OSError as error:
            raise Unreachable(f"{error.filename or self._top}: {error.strerror}") from None

    def _make_folder(self, path: Path) -> None:
        if not path.is_dir() and path != self._top:
            self._make_folder(path.parent)
            with contextlib.suppress(FileExistsError):
                path.mkdir()
                path.chmod(self._top.stat().st_mode & 0o2777)

    def _open(self, path: Path) -> int:
        self._make_folder(path.parent)
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        with contextlib.suppress(PermissionError):  # A colleague made it.
            os.fchmod(descriptor, self._top.stat().st_mode & 0o666)
        return descriptor

    def get(self, name: str) -> bytes | None:
        with self._reaching():
            return self._files.get(name)

    def size(self, name: str) -> int | None:
        with self._reaching():
            return self._files.size(name)

    def put(self, name: str, content: bytes, *, durable: bool = True) -> None:
        path = self._files.path(name)
        partial = path.with_name(f".{os.urandom(8).hex()}")
        with self._reaching():
            try:
                with open(self._open(partial), "wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)

    def put_if_absent(self, name: str, content: bytes) -> bool:
        return self._put_over(name, None, content)

    def compare_and_swap(self, name: str, expected: bytes, content: bytes) -> bool:
        return self._put_over(name, expected, content)

    def _put_over(self, name: str, expected: bytes | None, content: bytes) -> bool:
        # NFS locks only a file that is open for writing.
        with self._reaching(), open(self._open(self._files.path(name).with_name(".lock")), "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if matches := self.get(name) == expected:
                self.put(name, content)
            return matches

    def list(self, folder: str) -> builtins.list[str]:
        with self._reaching():
            return self._files.list(folder)

    def delete(self, name: str) -> None:
        with self._reaching():
            self._files.delete(name)

    def locate(self, name: str) -> str:
        return self._files.locate(name)
