"""Masks values known to be secret wherever they turn up in text."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, quote_plus

from tfstages.model.text import clean, without_controls
from tfstages.model.values import leaves

MASK = "(sensitive)"
# Masking `on` or `80` inside other text would garble it and give the value away.
SHORTEST_MASKED_IN_TEXT = 4
_SHORTEST_FOUND_IN_BASE64 = 6
RECORDS_KEY = "TFSTAGES_RECORDS_KEY"  # the environment variable with the passphrase of the records
_CREDENTIAL_NAME = re.compile(
    r"secret(?!_suffix)|token$|passw|passphrase|(?:private|access|encryption|customer)_key$|api_?key$", re.I
)
_PASSWORD_IN_ADDRESS = re.compile(r"://[^/@\s:]*:([^/@\s]+(?:@[^/@?#\s]+)*)@|\bpassword=('[^']*'|[^\s&]+)")
_AS_GO_ENCODES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&"}


def without_password(address: str) -> str:
    """Returns a URL or a connection string with any password taken out."""
    return _PASSWORD_IN_ADDRESS.sub(lambda match: "://" if match[1] else "", address)


def is_credential(name: str) -> bool:
    """Whether a setting or an environment variable of this name holds a credential."""
    return bool(_CREDENTIAL_NAME.search(name))


def without_credentials(settings: dict[str, Any]) -> dict[str, Any]:
    """Returns backend settings or environment variables less the credentials among them, going by name."""

    def kept(value: Any) -> Any:
        if isinstance(value, dict):
            return without_credentials(value)
        return without_password(value) if isinstance(value, str) else value

    return {name: kept(value) for name, value in settings.items() if not _CREDENTIAL_NAME.search(name)}


class Secrets:
    """The values that are known to be secret so far."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        self._spellings: set[str] = set()

    def learn(self, value: Any) -> None:
        """Adds every string and number inside a value."""
        for leaf in leaves(value):
            if not isinstance(leaf, bool) and (text := str(leaf)) and text not in self._values:
                self._values.add(text)
                if len(text) >= SHORTEST_MASKED_IN_TEXT:
                    self._spellings |= _spellings(text)

    def learn_credentials(self, settings: dict[str, Any]) -> None:
        """Adds the credentials among backend settings or environment variables, going by name."""
        for name, value in settings.items():
            if _CREDENTIAL_NAME.search(name):
                self.learn(value)
            elif isinstance(value, str):
                self.learn([in_url or setting.strip("'") for in_url, setting in _PASSWORD_IN_ADDRESS.findall(value)])

    def is_secret(self, value: Any) -> bool:
        """Whether a value, or anything inside it, equals a known secret."""
        return any(not isinstance(leaf, bool) and str(leaf) in self._values for leaf in leaves(value))

    def scrub(self, text: str) -> str:
        """Returns text that is fit to store and show: no control characters, and no known secret."""
        if not self._spellings:
            return clean(text)
        # Tabs are expanded last, since their width depends on where a secret starts.
        return clean(_masked(without_controls(text), self._spellings))


def _masked(text: str, spellings: set[str]) -> str:
    """Masks every secret in some text. Unlike `replace`, it leaves no tail of one that starts inside another."""
    pieces: list[str] = []
    masked_to = 0
    for start, end in sorted(span for secret in spellings if secret in text for span in _spans(secret, text)):
        if start >= masked_to:
            pieces += [text[masked_to:start], MASK]
        masked_to = max(masked_to, end)
    return "".join([*pieces, text[masked_to:]])


def _spans(secret: str, text: str) -> Iterator[tuple[int, int]]:
    start = -1
    while (start := text.find(secret, start + 1)) >= 0:
        yield start, start + len(secret)


def _inside_base64(raw: bytes) -> Iterator[str]:
    """Yields the characters that a secret alone decides in the base64 of a longer text, wherever it starts."""
    for skipped in range(3):
        whole = raw[skipped : len(raw) - (len(raw) - skipped) % 3]
        if len(whole) >= _SHORTEST_FOUND_IN_BASE64:
            yield base64.b64encode(whole).decode()


def _spellings(secret: str) -> set[str]:
    """Returns the forms in which a secret can turn up: line by line, quoted or encoded."""
    raw = secret.encode(errors="replace")
    in_json = json.dumps(secret, ensure_ascii=False)[1:-1]
    forms = {
        secret,
        in_json,
        in_json.translate(_AS_GO_ENCODES),
        json.dumps(secret)[1:-1],
        quote(raw, safe=""),
        quote_plus(raw),
        *(base64.b64encode(raw + end).decode().rstrip("=") for end in (b"", b"\n")),  # echo adds the newline
        *_inside_base64(raw),
        *(line.strip() for line in secret.splitlines()),
    }
    return {cleaned for form in forms if len(cleaned := without_controls(form)) >= SHORTEST_MASKED_IN_TEXT}
