"""Masks values known to be secret wherever they turn up in text."""

import base64
import json
import re
from typing import Any
from urllib.parse import quote

from tfstages.model.text import clean
from tfstages.model.values import leaves

MASK = "(sensitive)"
# Masking `on` or `80` inside other text would garble it and give the value away.
SHORTEST_MASKED_IN_TEXT = 4
_CREDENTIAL_NAME = re.compile(r"secret(?!_suffix)|token$|passw|passphrase|private_key$|access_key$|api_?key$", re.I)
_PASSWORD_IN_ADDRESS = re.compile(r"://[^/@\s:]*:([^/@\s]+)@|\bpassword=([^\s&]+)")


def without_password(address: str) -> str:
    return _PASSWORD_IN_ADDRESS.sub(lambda match: "://" if match[1] else "", address)


class Secrets:
    def __init__(self) -> None:
        self._values: set[str] = set()
        self._spellings: set[str] = set()
        self._pattern: re.Pattern[str] | None = None

    def learn(self, value: Any) -> None:
        for leaf in leaves(value):
            if not isinstance(leaf, bool) and (text := str(leaf)) and text not in self._values:
                self._values.add(text)
                if len(text) >= SHORTEST_MASKED_IN_TEXT:
                    self._spellings |= _spellings(text)
                    self._pattern = None

    def learn_credentials(self, settings: dict[str, Any]) -> None:
        """For backend settings and environment variables, which the engine never marks."""
        for name, value in settings.items():
            if _CREDENTIAL_NAME.search(name):
                self.learn(value)
            elif isinstance(value, str):
                self.learn([in_url or setting for in_url, setting in _PASSWORD_IN_ADDRESS.findall(value)])

    def is_secret(self, value: Any) -> bool:
        return any(not isinstance(leaf, bool) and str(leaf) in self._values for leaf in leaves(value))

    def scrub(self, text: str) -> str:
        """Text fit to store and show: no control characters, no known secret."""
        text = clean(text)
        if not self._spellings:
            return text
        if self._pattern is None:
            self._pattern = re.compile("|".join(map(re.escape, sorted(self._spellings, key=len, reverse=True))))
        return self._pattern.sub(MASK, text)


def _spellings(secret: str) -> set[str]:
    """Output is logged line by line, and often quoted or encoded on the way."""
    raw = secret.encode(errors="replace")
    forms = {
        secret,
        json.dumps(secret)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
        quote(raw, safe=""),
        base64.b64encode(raw).decode().rstrip("="),
        *(line.strip() for line in secret.splitlines()),
    }
    return {cleaned for form in forms if len(cleaned := clean(form)) >= SHORTEST_MASKED_IN_TEXT}
