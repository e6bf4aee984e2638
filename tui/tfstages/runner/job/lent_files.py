"""Puts the old content of a built file in its place for the length of a rollback, and then today's again."""

import contextlib
import shutil
from pathlib import Path

from tfstages.local.files import private_dir


class LentFiles:
    """Only for files that git does not track, and that a resource names by their absolute path."""

    def __init__(self) -> None:
        self._old: dict[Path, bytes] = {}
        self._todays: dict[Path, Path] = {}

    def lend(self, path: Path, content: bytes, aside: Path) -> bool:
        """Gives a file this content until `give_back`, with today's kept `aside`. Returns whether it is a new loan."""
        if is_new := path not in self._todays:
            self._todays[path] = aside
            if path.exists():
                private_dir(aside.parent)
                shutil.copy2(path, aside)
        self._old[path] = content
        self.renew()
        return is_new

    def renew(self) -> None:
        """Writes each again, since a hook may have built it anew."""
        for path, content in self._old.items():
            if not path.exists() or path.read_bytes() != content:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)

    def give_back(self) -> None:
        """Leaves each file as it was found."""
        for path, aside in self._todays.items():
            with contextlib.suppress(OSError):  # It then stays aside, where the operator was told that it is.
                if aside.exists():
                    shutil.move(aside, path)
                else:
                    path.unlink()
