"""The runner's only way to the journal. It masks every event, and says which root and step the event is about."""

import copy
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

import msgspec

from tfstages.model import events
from tfstages.model.masking import masked
from tfstages.model.secrets import Secrets
from tfstages.records.journal_writer import JournalWriter
from tfstages.terraform.advice import explain
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.stream import Message

Observer = Callable[[events.Event], None]


class Reporter:
    """A writer of events. It masks them, appends them to a journal if it has one, and passes them to an observer."""

    def __init__(
        self, secrets: Secrets, observe: Observer, journal: Path | None = None, reserve: Path | None = None
    ) -> None:
        self._secrets = secrets
        self._observe = observe
        self._journal = JournalWriter(journal, reserve) if journal else None
        self._warned: set[str] = set()
        self._said: set[tuple[str | None, str]] = set()
        self._root: str | None = None
        self._stage: str | None = None
        self._step: int | None = None

    def about(self, root: str | None, stage: str | None = None, step: int | None = None) -> Self:
        """Returns a reporter on the same journal, whose events are about this root, stage and step."""
        narrowed = copy.copy(self)
        narrowed._root, narrowed._stage, narrowed._step = root, stage, step
        return narrowed

    @property
    def has_lost_lines(self) -> bool:
        """Whether the disk has been too full for the journal."""
        return self._journal is not None and self._journal.behind

    def close(self) -> None:
        """Closes the journal."""
        if self._journal:
            self._journal.close()

    def emit(self, event: events.Event) -> None:
        """Records an event."""
        event = masked(event, self._secrets)
        if event.root is None:
            event.root = self._root
        if event.step is None:
            event.step = self._step
        self._write(event)

    def line_for(self, event: events.Event) -> bytes:
        """Returns the line that `emit` would write for an event about no root."""
        return msgspec.json.encode(masked(event, self._secrets)) + b"\n"

    def _write(self, event: events.Event) -> None:
        if self._journal:
            self._journal.append(event)
        self._observe(event)

    def say(
        self, text: str, level: events.Level = "info", address: str | None = None, *, verbose: bool = False
    ) -> None:
        """Records each line of some text in the log. A `verbose` one is shown only on request."""
        # Masked as a whole, since a secret can span lines.
        for line in self._secrets.scrub(text).split("\n"):
            if line.strip():
                self._write(
                    events.Log(line, level, self._stage, address, verbose=verbose, root=self._root, step=self._step)
                )

    def say_once(self, text: str, level: events.Level = "info") -> None:
        """Records some text in the log, unless this job has already said it about the same root."""
        if (self._root, text) not in self._said:
            self._said.add((self._root, text))
            self.say(text, level)

    def engine_output(self, message: Message) -> None:
        """Logs a line from the engine. Errors are left out: the caller reports those that it cannot get past."""
        if message.text:
            # Each plan of a job repeats the configuration's warnings.
            is_repeat = message.type == "diagnostic" and message.text in self._warned
            if message.type == "diagnostic":
                self._warned.add(message.text)
            self.say(message.text, message.level, message.address, verbose=message.is_routine or is_repeat)

    def errors(self, errors: Iterable[Diagnostic]) -> None:
        """Records errors, both in the log and as problems with advice."""
        for error in errors:
            self.say(f"Error: {error.summary}\n{error.detail}", "error", error.address)
            self.emit(
                events.Problem(
                    error.summary,
                    error.detail.strip(),
                    self._root or "",
                    self._stage,
                    error.address,
                    where=f"{error.file}:{error.line}" if error.file else "",
                    source=error.source,
                    advice=explain(error.summary, error.detail, error.address) or "",
                )
            )

    def fault(self, kind: events.FaultKind, text: str) -> None:
        """Records a state fault."""
        self.emit(events.StateFault(kind, text, self._root or ""))

    def waiting(self, reason: str, seconds: float = 0) -> None:
        """Records what the job waits for, and for how long at most. An empty reason ends the wait."""
        self.emit(events.Waiting(reason, time.time() + seconds))
