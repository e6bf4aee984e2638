"""A backend's settings and its environment variables, looked up together."""

import contextlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tfstages.model.errors import Refused
from tfstages.model.secrets import without_password

_URL = re.compile(r"https?://(?:[\w.-]+|\[[\da-f:]+\])(?::\d+)?(?:/[\w./%~-]*)?", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Settings:
    """A look-up by several names, of which the first that is set wins.

    A name in capitals is an environment variable, and `a.b` is in a block.
    """

    backend: Mapping[str, Any] = field(repr=False)
    environment: Mapping[str, str] = field(repr=False)
    root: Path

    def __call__(self, *names: str) -> Any:
        """Returns the first value that is not empty, or None."""
        return next((value for value in map(self._value, names) if value), None)

    def _value(self, name: str) -> Any:
        value: Any = self.environment if name.isupper() else self.backend
        for part in name.split("."):
            value = (value or {}).get(part)
        return value

    def flag(self, *names: str) -> bool | None:
        """Returns the first switch that is set, even to false, or None."""
        found = next((value for value in map(self._value, names) if value not in (None, "")), None)
        return None if found is None else str(found).lower() in ("true", "t", "1")

    def path(self, written: str) -> Path:
        """Returns a file as the engine finds it."""
        return self.root / os.path.expanduser(written)

    def file(self, *names: str) -> bytes | None:
        """Returns the content of the file that a setting names, or None if none does."""
        if (name := next(filter(self, names), None)) is None:
            return None
        try:
            return self.path(self(name)).read_bytes()
        except (OSError, ValueError) as error:
            # Not the path, since a secret is easily put where its file's name belongs.
            why = getattr(error, "strerror", "it is not a path")
            raise Refused(f"The shared records need the file that {name} names, which cannot be read: {why}.") from None

    def text(self, *names: str) -> str | None:
        """Returns the text of the file that a setting names, without space around it, or None if none does."""
        return None if (content := self.file(*names)) is None else content.decode(errors="replace").strip()


def as_url(endpoint: str) -> str:
    """Returns an endpoint as a URL. A bare host means HTTPS. Raises Refused for one that obstore would panic on."""
    url = endpoint.strip() if "://" in endpoint else f"https://{endpoint.strip()}"
    with contextlib.suppress(ValueError):
        if _URL.fullmatch(url) and urlsplit(url).port != 0:
            return url
    raise Refused(f"The endpoint for the shared records is not a URL: {without_password(endpoint)}")
