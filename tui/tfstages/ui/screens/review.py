"""Asking for approval. Enter never approves, nor does a key typed before the question was on screen."""

import math
from collections.abc import Callable, Iterable

from textual import _time
from textual.strip import Strip

from tfstages.model.present import Line, Parts
from tfstages.ui.keys import Hint
from tfstages.ui.screens.pager import Header, Pager
from tfstages.ui.widgets.document import Document
from tfstages.ui.widgets.prompt import Prompt

# A key that is held down, or hammered over a slow link, keeps arriving after the question has appeared.
QUIET_SECONDS = 0.4


def key_clock() -> float:
    """The clock that stamps key events."""
    return _time.get_time()


class _Plan(Document):
    shown_at = math.inf

    def render_line(self, y: int) -> Strip:
        line = super().render_line(y)
        if self.shown_at == math.inf and y == self.size.height - 1:
            self.shown_at = key_clock()
        return line


class Question(Pager):
    ACTIONS = Pager.ACTIONS | {"y": "approve", "n": "decline", "escape": "decline", "q": "decline", "enter": "explain"}

    def __init__(
        self,
        title: str,
        lines: Iterable[Parts],
        header: Header,
        answer: Callable[[bool], None],
        *,
        verb: str = "approve",
        confirm: str = "",
    ) -> None:
        self._plan = _Plan(title, lines)
        super().__init__(title, (), header, self._plan, takes_text=bool(confirm))
        self._answer, self._verb, self._confirm = answer, verb, confirm
        if confirm:
            self._ask_for_word()

    @property
    def is_shown(self) -> bool:
        return self._plan.shown_at < math.inf

    def _ask_for_word(self) -> None:
        def check(typed: str) -> None:
            if typed.strip() != self._confirm:
                self._ask_for_word()

        label = [("Type ", ""), (self._confirm, "bold red"), (" and Enter to go on: ", "")]
        self.prompt_line.open(Prompt(label, check))

    def status(self) -> Line | None:
        return Line(f"Confirmed. Press y to {self._verb}.", "heading") if self._confirm else None

    def hints(self) -> list[Hint]:
        if self.prompt:
            return [*self.reading_hints()[: bool(self.document.lines_below)], ("escape", "decline")]
        return [("y", self._verb), ("n", "decline"), *self.reading_hints()]

    def press(self, key: str, at: float) -> None:
        app = self.host
        early = at < self._plan.shown_at
        if key == "y" and not self.prompt and (early or at - app.stray_y < QUIET_SECONDS):
            app.stray_y = at
            self.flash("That y came too soon. Read the plan, then press it again.")
        elif not early or key == "q":
            super().press(key, at)

    def _close(self, approved: bool) -> None:
        self.host.close(self)
        self._answer(approved)

    def do_approve(self) -> None:
        self._close(True)

    def do_decline(self) -> None:
        self._close(False)

    def do_explain(self) -> None:
        self.flash(f"Enter never approves. Press y to {self._verb}, or n to decline.")


class RunReview(Question):
    """A live run's review. It can be left unanswered."""

    ACTIONS = Question.ACTIONS | {"q": "leave", "l": "back", "x": "cancel"}

    def hints(self) -> list[Hint]:
        return super().hints() + [("l", "log"), ("q", "leave")] * (not self.prompt)

    def do_leave(self) -> None:
        self.host.main.do_leave()

    def do_cancel(self) -> None:
        self.host.main.perform("cancel")
