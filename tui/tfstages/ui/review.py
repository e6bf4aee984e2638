"""Asking for approval. Enter never approves, nor does a key typed before the question was on screen."""

from collections.abc import Callable, Iterable

from rich.text import Text
from textual import _time
from textual import events as terminal
from textual.app import ComposeResult
from textual.binding import Binding

from tfstages.model.present import Line
from tfstages.model.text import clean
from tfstages.ui.pager import Pager
from tfstages.ui.panels import Panel

# A key that is held down, or hammered over a slow link, keeps arriving after the question has appeared.
_QUIET_SECONDS = 0.4


class StrayKeys:
    """When `y` was last pressed with nothing to approve."""

    last = float("-inf")


class Question(Pager, inherit_bindings=False):
    BINDINGS = [Binding("escape", "close", show=False)]

    def __init__(
        self,
        title: str,
        lines: Iterable[Line],
        stray: StrayKeys,
        *,
        verb: str = "approve",
        confirm: str = "",
        where: Text | None = None,
        leave: Callable[[], None] | None = None,
    ) -> None:
        super().__init__(title, lines, where)
        self._stray = stray
        self._verb = verb
        self._confirm = confirm
        self._leave = leave
        self._typed = ""
        self._confirmed = False
        self._shown_at: float | None = None

    def prompt(self) -> ComposeResult:
        yield Panel("prompt")

    def on_screen_resume(self) -> None:
        self._shown_at = None
        self.call_after_refresh(self._arm)

    def _arm(self) -> None:
        self._shown_at = _time.get_time()  # the clock that stamps key events

    @property
    def is_armed(self) -> bool:
        return self._shown_at is not None

    @property
    def _typing(self) -> bool:
        return bool(self._confirm) and not self._confirmed

    def keys(self) -> list[tuple[str, str]]:
        if self._typing:
            return [("↑↓", "scroll"), ("Esc", "decline")]
        fold = [("c", "fold")] * bool(self.document.headings)
        return [("y", self._verb), ("n", "decline"), ("↑↓", "scroll"), *fold, *[("q", "leave")] * bool(self._leave)]

    def redraw(self) -> None:
        super().redraw()
        prompt = Text()
        if self._typing:
            prompt = Text.assemble(
                "Type ", (clean(self._confirm), "bold red"), f" and Enter: {self._typed}", (" ", "reverse")
            )
        elif self._confirm:
            prompt = Text(f"Confirmed. Press y to {self._verb}.", "bold")
        self.query_one("#prompt", Panel).show(prompt)

    def on_key(self, event: terminal.Key) -> None:
        early = self._shown_at is None or event.time < self._shown_at
        if self._typing and (event.is_printable or event.key in ("backspace", "enter")):
            if not early:
                self._type(event)
        elif event.key == "y":
            if early or event.time - self._stray.last < _QUIET_SECONDS:
                self._stray.last = event.time
            else:
                self.dismiss(True)
        elif event.key == "n" and not early:
            self.dismiss(False)
        elif event.key == "q" and self._leave:
            self._leave()
        else:
            return
        event.stop()
        event.prevent_default()

    def _type(self, event: terminal.Key) -> None:
        if event.key == "enter":
            self._confirmed, self._typed = self._typed.strip() == self._confirm, ""
        else:
            self._typed = self._typed[:-1] if event.key == "backspace" else self._typed + (event.character or "")
        self.redraw()
