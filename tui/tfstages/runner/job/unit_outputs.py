"""The outputs that a job gives Terragrunt for the units that it has read, which spares reading each state again."""

import json
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from tfstages.local.files import write_private
from tfstages.model.resources import State
from tfstages.records.snapshots import digest_of
from tfstages.terragrunt.shim import OutputsDocument

_encode = msgspec.json.Encoder(decimal_format="number").encode


class UnitOutputs:
    """Each opened unit's outputs by label: as the job found them, as they are, and as a plan would leave them."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self.at_start: dict[str, OutputsDocument] = {}
        self.now: dict[str, OutputsDocument] = {}
        self.planned: dict[str, OutputsDocument] = {}  # only the values that a plan knows, over today's
        self.unknown: dict[str, set[str]] = {}  # the names of those that a plan changes to a value not yet known

    def note(self, label: str, state: State) -> None:
        """Takes a unit's outputs from its state."""
        self.now[label] = json.loads(state.raw or b"{}", parse_float=Decimal).get("outputs") or {}
        self.at_start.setdefault(label, self.now[label])

    def foresee(self, label: str, name: str, as_json: str | None, *, is_sensitive: bool) -> None:
        """Notes an output's planned value, or with None that it goes. A unit with no outputs yet keeps none."""
        if self.now.get(label):
            planned = self.planned.setdefault(label, dict(self.now[label]))
            planned.pop(name, None)
            if as_json is not None:
                value = json.loads(as_json, parse_float=Decimal)
                planned[name] = {"value": value, "type": _type_of(value), "sensitive": is_sensitive}

    def file_of(self, document: OutputsDocument) -> Path:
        """Returns a private file that has some outputs as `output -json` prints them."""
        content = _encode({name: {"sensitive": False} | output for name, output in document.items()})
        if not (file := self._scratch / f"outputs-{digest_of(content)[:16]}.json").exists():
            write_private(file, content, durable=False)
        return file


def _type_of(value: Any) -> Any:
    if isinstance(value, dict):
        return ["object", {name: _type_of(item) for name, item in value.items()}]
    if isinstance(value, list):
        return ["tuple", list(map(_type_of, value))]
    return "bool" if isinstance(value, bool) else "number" if isinstance(value, int | Decimal) else "string"
