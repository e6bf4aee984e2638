"""Reads the engine's `-json` output. Unknown message types and plain lines pass through as text."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tfstages.model.events import Level

_LEVELS: dict[str, Level] = {"error": "error", "warn": "warning"}
_TARGETING_NOTICES = ("Resource targeting is in effect", "Applied changes may be incomplete")
_SILENT = {"version", "outputs", "planned_change", "planned_action_invocation", "refresh_complete"}
_ID_IN_MESSAGE = re.compile(r" \[(?:id|name)=.*\]$", re.DOTALL)
_STATE_DUMP = "Emergency state dump"


class Diagnostic(NamedTuple):
    summary: str
    detail: str = ""
    address: str | None = None
    file: str = ""
    line: int = 0
    source: str = ""


class Message(NamedTuple):
    type: str
    text: str = ""  # empty when there is nothing for the operator to read
    level: Level = "info"
    address: str | None = None
    action: str = ""
    id: str | None = None
    error: Diagnostic | None = None
    state_dump: bytes = b""
    counts: dict[str, Any] | None = None


def parse(line: str) -> Message:
    try:
        record = json.loads(line) if line.startswith("{") else None
        return _message(record) if isinstance(record, dict) else Message("text", line)
    except (ValueError, KeyError, TypeError, AttributeError):
        # A record cut short can be a state dump, so it is never shown.
        return Message("torn") if line.startswith('{"@level"') else Message("text", line)


def _message(record: dict[str, Any]) -> Message:
    kind, text = record.get("type", "log"), str(record["@message"])
    if text.startswith(_STATE_DUMP):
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
    )


def _diagnostic(record: dict[str, Any]) -> Message:
    summary, detail, address = record["summary"], record.get("detail", ""), record.get("address")
    if record.get("severity") != "error":
        text = "" if summary in _TARGETING_NOTICES else f"Warning: {summary}\n{detail}".strip()
        return Message("diagnostic", text, "warning", address)
    place = record.get("range") or {}
    file = place.get("filename", "")
    # Any line of a variable file may hold a secret, and one that does not parse cannot be masked.
    source = (record.get("snippet") or {}).get("code", "") if file.endswith((".tf", ".tofu")) else ""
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
    state_dump: bytes = b""
    counts: dict[str, Any] | None = None  # of the closing summary

    @property
    def ok(self) -> bool:
        return self.code == 0

    @property
    def summarised(self) -> bool:
        return self.counts is not None

    def note(self, message: Message) -> None:
        hooks = {"apply_start": self.started, "apply_complete": self.completed, "apply_errored": self.errored}
        hooks |= {"action_start": self.started, "action_complete": self.completed, "action_errored": self.errored}
        if message.type in hooks and message.address:
            hooks[message.type].add((message.address, message.action))
            if message.type == "apply_complete" and message.id:
                self.ids[message.address] = message.id
        elif message.type == "change_summary":
            self.counts = message.counts or {}
        elif message.error:
            self.errors.append(message.error)
        elif message.type == "text":
            self.plain = [*self.plain[-199:], message.text]
        self.state_dump = message.state_dump or self.state_dump

    def failures(self) -> list[Diagnostic]:
        return self.errors or [plain_error("\n".join(self.plain), self.code)]

    def says(self, *phrases: str) -> Diagnostic | None:
        """The first error that has one of these phrases in its summary."""
        if self.ok:
            return None
        return next((error for error in self.failures() if any(phrase in error.summary for phrase in phrases)), None)


def plain_error(text: str, code: int) -> Diagnostic:
    """For commands with no JSON output."""
    text = re.sub(r"(?m)^[│╷╵] ?", "", re.sub(r"\x1b\[[\d;]*m", "", text))
    # The engine quotes the offending line, which in a variable or backend file may hold a secret.
    text = re.sub(r"(?m)^(\s+on (?!\S+\.(?:tf|tofu) ).*? line \d+.*:\n)(?:\s+\d+:.*\n?)+", r"\1", text)
    if match := re.search(r"(?m)^(?:Error: |(?=Error |Failed to ))(.+)", text):
        return Diagnostic(match[1].strip(), text[match.end() :].strip())
    ending = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
    return Diagnostic(f"The engine {ending}", text.strip()[-2000:])
