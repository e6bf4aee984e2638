"""Writes values and keys as text for a review, without the secrets in them."""

import json
import re
from typing import Any

from tfstages.model import documents, values
from tfstages.model.documents import Document, Verbatim
from tfstages.model.secrets import MASK, Secrets
from tfstages.model.text import clean

_SIMPLE = re.compile(r"[\w ./:*@=,+-]*")  # no document, and nothing that quoting would escape
_dump = json.JSONEncoder(ensure_ascii=False, default=str).encode


def is_multiline(value: Any) -> bool:
    """Returns whether a value is text of several lines."""
    return isinstance(value, str) and "\n" in value.rstrip("\n")


class Masker:
    """Shows the values of one change. It remembers its answers, so it must not outlive that change."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._steps: dict[str, str] = {}
        self._read: dict[str, tuple[Document | None, str | None]] = {}

    def step(self, key: str | int) -> str:
        """Returns one step of a path, such as `tags`, `["a/b"]` or `[2]`."""
        if isinstance(key, int):
            return f"[{key}]"
        if key not in self._steps:
            masked = self._string(key) if self._may_hide_more(key) else key
            self._steps[key] = f"[{MASK}]" if masked == MASK else self._secrets.scrub(values.path_text((masked,)))
        return self._steps[key]

    def path(self, path: values.ValuePath) -> str:
        """Returns a whole path."""
        return "".join(step if step[0] == "[" else f".{step}" for step in map(self.step, path)).removeprefix(".")

    def show(self, value: Any, sensitive: bool = False) -> str | None:
        """Returns a value as JSON, or as it is if it has several lines. A null gives None."""
        if value is None:
            return None
        # Providers copy secrets into attributes that carry no mark, as terraform_data does with `output`.
        if sensitive or self._secrets.is_secret(value):
            return MASK
        if isinstance(value, Verbatim):
            return self._secrets.scrub(value.text)
        if not isinstance(value, str | dict | list):
            return self._secrets.scrub(_dump(value))
        masked = value if isinstance(value, str) and not self._may_hide_more(value) else self._masked(value)
        if masked == MASK != value:
            return MASK
        return self._secrets.scrub(masked if is_multiline(masked) else _dump(masked))

    def line(self, text: str) -> str:
        """Returns one line of a text."""
        return MASK if self._secrets.is_secret(text.strip()) else self._secrets.scrub(text)

    def document(self, value: Any) -> Document | None:
        """Returns the JSON or YAML in a string, if it can be taken apart without giving away a secret."""
        if not isinstance(value, str) or _SIMPLE.fullmatch(value) or self._secrets.is_secret(value):
            return None
        return self._open(value)[0]

    def can_split(self, value: Any) -> bool:
        """Returns whether a value is a string that can be shown line by line without giving away a secret."""
        return isinstance(value, str) and not self._secrets.is_secret(value) and self._open(value)[1] is None

    def _may_hide_more(self, text: str) -> bool:
        """Returns whether a string could hold a secret that one scrub of its quoted form would miss."""
        return not _SIMPLE.fullmatch(text) or self._secrets.is_secret(text)

    def _open(self, text: str) -> tuple[Document | None, str | None]:
        """Returns a string's document, and the text to show in its place if there are secrets inside."""
        if text not in self._read:
            found, instead = documents.parse(text), None
            if found:
                masked, scrubbed = self._masked(found.value), self._secrets.scrub(text)
                if masked != found.value:
                    instead = _dump(masked)
                # A secret that spans several leaves would no longer be recognised once they are apart.
                if scrubbed != clean(text):
                    again = documents.parse(scrubbed)
                    if again is None or self._masked(again.value) != masked:
                        found, instead = None, instead and MASK
            self._read[text] = found, instead
        return self._read[text]

    def _string(self, text: str) -> str:
        if self._secrets.is_secret(text):
            return MASK
        if instead := self._open(text)[1]:
            return instead
        scrubbed = self._secrets.scrub(text)
        return text if scrubbed == text or scrubbed == clean(text) else scrubbed

    def _masked(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._string(key): self._masked(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._masked(item) for item in value]
        if isinstance(value, str):
            return self._string(value)
        return MASK if self._secrets.is_secret(value) else value
