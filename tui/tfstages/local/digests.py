"""Digests of files, each read again only if it may have changed."""

import hashlib
import os
import stat
import time

# A file changed twice within its timestamp's resolution looks unchanged, so young files are always read.
_TRUST_TIMESTAMPS_AFTER_NS = 2_000_000_000


def signature(status: os.stat_result) -> tuple[int, ...] | None:
    """Returns what tells this version of a file from a later one, or None if the file is too young for that."""
    if time.time_ns() - status.st_ctime_ns <= _TRUST_TIMESTAMPS_AFTER_NS:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Digests:
    """A cache of files' digests."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[tuple[int, ...], str]] = {}

    def of(self, path: str) -> str:
        """Returns a file's digest, or nothing if there is no regular file that can be read."""
        try:
            status = os.stat(path)
            version = signature(status)
            if version and (known := self._known.get(path)) and known[0] == version:
                return known[1]
            if not stat.S_ISREG(status.st_mode):
                return ""
            with open(path, "rb") as source:
                digest = hashlib.file_digest(source, "sha256").hexdigest()
        except OSError:
            return ""
        if version:
            self._known[path] = version, digest
        return digest
