"""Private files and locks. The process's umask is never changed: the user's resources inherit it."""

import fcntl
import os
from pathlib import Path


def private_dir(path: Path) -> Path:
    if not path.is_dir():
        private_dir(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def open_private(path: Path, flags: int = os.O_WRONLY) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)


def write_private(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Readers see the old content or the new, never a part."""
    partial = private_dir(path.parent) / f".{path.name}.{os.urandom(4).hex()}"
    try:
        with open(open_private(partial), "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def try_lock(path: Path) -> int | None:
    """A descriptor that holds the lock until every copy of it is closed, or None if the lock is taken."""
    private_dir(path.parent)
    descriptor = open_private(path, os.O_RDWR)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
