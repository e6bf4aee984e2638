"""What everything that talks to the engine needs: where to report, what to mask, and when to stop."""

from collections.abc import Callable, Iterable
from pathlib import Path

from tfstages.model import events
from tfstages.model.errors import Cancelled
from tfstages.model.secrets import Secrets
from tfstages.model.stages import StagesFile
from tfstages.store.layout import Store
from tfstages.terraform.diagnostics import Diagnostic, explain
from tfstages.terraform.engine import Listener
from tfstages.terraform.stream import Message

_PROGRESS: dict[str, events.ProgressStatus] = {
    "apply_start": "running",
    "apply_complete": "done",
    "apply_errored": "failed",
    "action_start": "running",
    "action_complete": "done",
    "action_errored": "failed",
}


class Context:
    def __init__(self, stages: StagesFile, scratch: Path, emit: Callable[[events.Event], None]) -> None:
        self.stages = stages
        self.store = Store(stages.path)
        self.scratch = scratch
        self.emit = emit
        self.secrets = Secrets()
        self.stage: str | None = None  # the one being worked on

    def wants_stop(self) -> bool:
        return False

    def wants_kill(self) -> bool:
        return False

    def check_cancel(self) -> None:
        if self.wants_stop():
            raise Cancelled("Cancelled.")

    def say(self, text: str, level: events.Level = "info", address: str | None = None) -> None:
        for line in self.secrets.scrub(text).split("\n"):
            if line.strip():
                self.emit(events.Log(line, level, self.stage, address))

    def report(self, errors: Iterable[Diagnostic], root: str) -> None:
        scrub = self.secrets.scrub
        for error in errors:
            summary, detail = scrub(error.summary), scrub(error.detail).strip()
            where = scrub(f"{error.file}:{error.line}") if error.file else ""
            advice = explain(summary, detail, error.address) or ""
            self.say(f"Error: {error.summary}\n{error.detail}", "error", error.address)
            self.emit(
                events.Problem(summary, detail, root, self.stage, error.address, where, scrub(error.source), advice)
            )

    def log(self, message: Message) -> None:
        """A listener that logs everything but errors, which the caller reports if it does not get past them."""
        if message.text:
            self.say(message.text, message.level, message.address)

    def track(self, root: str, planned: dict[str, str], replaced: set[str]) -> Listener:
        """A listener for an apply. `planned` maps the engine's addresses to the ones that are shown."""
        halfway: set[str] = set()

        def listen(message: Message) -> None:
            status = _PROGRESS.get(message.type)
            if status and message.address in planned:
                if status == "done" and message.address in replaced and message.address not in halfway:
                    halfway.add(message.address)
                else:
                    self.emit(events.Progress(root, planned[message.address], status))
            self.log(message)

        return listen


def quiet(message: Message) -> None:
    """A listener for trial plans, whose output would only confuse."""
