"""Reads the engine's `-json` output. Unknown message types and plain lines pass through as text."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tfstages.model.events import Level
from tfstages.terraform import diagnostics
from tfstages.terraform.diagnostics import Diagnostic

_LEVELS: dict[str, Level] = {"error": "error", "warn": "warning"}
_SILENT = {"version", "outputs", "planned_change", "planned_action_invocation", "refresh_complete"}
_ROUTINE = {"refresh_start", "resource_drift", "change_summary", "provision_start", "provision_complete"}
_ID_IN_MESSAGE = re.compile(r" \[(?:id|name)=.*\]$", re.DOTALL)


class Message(NamedTuple):
    """One line of the engine's output."""

    type: str
    text: str = ""  # empty when there is nothing for the operator to read
    level: Level = "info"
    address: str | None = None
    action: str = ""
    id: str | None = None
    error: Diagnostic | None = None
    state_dump: bytes = b""
    counts: dict[str, Any] | None = None
    is_routine: bool = False  # it says nothing that the operator needs, and is shown only on request
    plans_change: bool = False  # it announces a change to a resource or an output, or an action


def parse(line: str) -> Message:
    """Returns the message on one line."""
    try:
        record = json.loads(line) if line.startswith("{") else None
        return _message(record) if isinstance(record, dict) else Message("text", line)
    except (ValueError, KeyError, TypeError, AttributeError):
        # A record cut short can be a state dump, so it is never shown.
        return Message("torn") if line.startswith('{"@level"') else Message("text", line)


def _message(record: dict[str, Any]) -> Message:
    kind, text = record.get("type", "log"), str(record["@message"])
    if diagnostics.is_state_dump(text):
        return Message(kind, state_dump=json.dumps(record["state"]).encode())
    if kind == "diagnostic":
        return _diagnostic(record["diagnostic"])
    subject = record.get("hook") or record.get("change") or {}
    if kind.startswith("action_"):
        return Message(kind, text, "error" if kind == "action_errored" else "info", subject["action"]["addr"], "invoke")
    if kind != "provision_progress":
        # An ID can be a secret that nothing has marked yet.
        text = _ID_IN_MESSAGE.sub("", text)
    return Message(
        kind,
        "" if kind in _SILENT else text,
        "error" if kind.endswith("_errored") else _LEVELS.get(record.get("@level", ""), "info"),
        subject.get("resource", {}).get("addr"),
        subject.get("action", ""),
        subject.get("id_value"),
        counts=record.get("changes"),
        is_routine=kind in _ROUTINE or subject.get("action") == "read" or diagnostics.announces_command(subject),
        plans_change=kind.startswith(("planned_", "deferred_"))
        or any(output.get("action", "noop") != "noop" for output in (record.get("outputs") or {}).values()),
    )


def _diagnostic(record: dict[str, Any]) -> Message:
    summary, detail, address = record["summary"], record.get("detail", ""), record.get("address")
    if record.get("severity") != "error":
        text = "" if diagnostics.is_targeting_notice(summary) else f"Warning: {summary}\n{detail}".strip()
        return Message("diagnostic", text, "warning", address)
    place = record.get("range") or {}
    file = place.get("filename", "")
    # Any line of a variable file may hold a secret, and one that does not parse cannot be masked.
    source = (record.get("snippet") or {}).get("code", "") if file.endswith((".tf", ".tofu")) else ""
    address = address or diagnostics.subject_of(detail)
    error = Diagnostic(summary, detail, address, file, place.get("start", {}).get("line", 0), source.strip())
    return Message("diagnostic", level="error", address=address, error=error)


@dataclass
class Transcript:
    """What one engine command reported."""

    code: int = 0
    errors: list[Diagnostic] = field(default_factory=list)
    plain: list[str] = field(default_factory=list)
    started: set[tuple[str, str]] = field(default_factory=set)  # address, action
    completed: set[tuple[str, str]] = field(default_factory=set)
    errored: set[tuple[str, str]] = field(default_factory=set)
    ids: dict[str, str] = field(default_factory=dict)
    old_ids: dict[str, str] = field(default_factory=dict)
    state_dump: bytes = b""
    counts: dict[str, Any] | None = None  # of the closing summary
    plans_change: bool = False

    @property
    def ok(self) -> bool:
        """Whether the command exited with 0."""
        return self.code == 0

    @property
    def summarised(self) -> bool:
        """Whether the engine printed its closing summary."""
        return self.counts is not None

    @property
    def is_empty_plan(self) -> bool:
        """Whether a plan's messages and its summary both say that it changes no resource and no output."""
        numbers = [number for name, number in (self.counts or {}).items() if name != "operation"]
        return self.ok and bool(numbers) and not any(numbers) and not self.plans_change

    def note(self, message: Message) -> None:
        """Takes in the next message."""
        hooks = {"apply_start": self.started, "apply_complete": self.completed, "apply_errored": self.errored}
        hooks |= {"action_start": self.started, "action_complete": self.completed, "action_errored": self.errored}
        if message.type in hooks and message.address:
            hooks[message.type].add((message.address, message.action))
            if message.type == "apply_complete" and message.id:
                self.ids[message.address] = message.id
            elif message.type == "apply_start" and message.id:
                self.old_ids[message.address] = message.id
        elif message.type == "change_summary":
            self.counts = message.counts or {}
        elif message.error:
            self.errors.append(self._with_address(message.error))
        elif message.type == "text":
            self.plain = [*self.plain[-199:], message.text]
        self.plans_change |= message.plans_change
        self.state_dump = message.state_dump or self.state_dump

    def _with_address(self, error: Diagnostic) -> Diagnostic:
        """Gives an error that has no address, as a failed deletion's has none, to the failed resource that it names."""
        named = {
            address
            for address, _ in self.errored
            if (old := self.old_ids.get(address)) and re.search(rf"(?<![\w-]){re.escape(old)}(?![\w-])", error.summary)
        }
        return error._replace(address=named.pop()) if error.address is None and len(named) == 1 else error

    def plain_warnings(self) -> list[Message]:
        """Returns the warnings of a command that prints no JSON."""
        return [Message("diagnostic", text, "warning") for text in diagnostics.plain_warnings("\n".join(self.plain))]

    def failures(self) -> list[Diagnostic]:
        """Returns the errors of a command that failed, at least one. A command that succeeded has none."""
        if self.ok:
            return []
        return self.errors or [diagnostics.plain_error("\n".join(self.plain), self.code)]
