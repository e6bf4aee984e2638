"""Pages that ask for approval. Enter never approves, nor does a key typed before the question was on screen."""

import math
from collections.abc import Callable, Iterable

from textual import _time
from textual.strip import Strip

from tfstages.model import exclusions
from tfstages.render.freshness import WHY_KEYS_CHANGE
from tfstages.render.present import Line, Parts
from tfstages.ui.keys import Hint, key_name
from tfstages.ui.screens.pager import Header, Pager
from tfstages.ui.widgets.document import Document
from tfstages.ui.widgets.prompt import Prompt

# A `y` counts only after this long without a stray one. A key that is held down, or pressed repeatedly over a slow
# link, keeps arriving after the question has appeared.
QUIET_SECONDS = 0.4


def key_clock() -> float:
    """Return the time on the clock that Textual stamps key events with."""
    return _time.get_time()


class _Plan(Document):
    """A document that records when it was first drawn to its last row."""

    shown_at = math.inf
    on_shown: Callable[[], object] = staticmethod(lambda: None)

    def render_line(self, y: int) -> Strip:
        line = super().render_line(y)
        if self.shown_at == math.inf and y == self.size.height - 1:
            self.shown_at = key_clock()
            self.on_shown()
        return line


class Question(Pager):
    """A page that asks for `y` or `n`, and passes the result to `answer`.

    With `confirm`, that word must be typed before `y` is accepted. With `key`, that one takes the place of `y`.
    """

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
        key: str = "y",
    ) -> None:
        self._plan = _Plan(title, lines)
        super().__init__(title, (), header, self._plan)
        self._answer, self._verb, self._confirm, self._key = answer, verb, confirm, key
        if confirm:
            self._ask_for_word()

    @property
    def is_shown(self) -> bool:
        """Whether the question has been drawn."""
        return self._plan.shown_at < math.inf

    def takes_answer(self, at: float) -> bool:
        """Whether an answer that came now would count."""
        return self.is_shown

    def _ask_for_word(self) -> None:
        def check(typed: str) -> None:
            if typed.strip() != self._confirm:
                self._ask_for_word()

        label = [("Type ", ""), (self._confirm, "bold red"), (" and Enter to go on: ", "")]
        self.prompt_line.open(Prompt(label, check))

    def status(self) -> Line | None:
        """Return what to press next, once the confirmation word has been typed."""
        return Line(f"Confirmed. Press {self._key} to {self._verb}.", "heading") if self._confirm else None

    def hints(self) -> list[Hint]:
        """Return the hints for answering and reading. `y` is offered only after the confirmation word."""
        if self.prompt:
            return [*self.reading_hints()[: bool(self.document.lines_below)], ("escape", "decline")]
        return [(self._key, self._verb), ("n", "decline"), *self.reading_hints()]

    def press(self, key: str, at: float) -> None:
        """Handle a key, unless it was typed before the question was drawn or is a `y` that is being held down."""
        app = self.host
        early = at < self._plan.shown_at
        approves = key == self._key and not self.prompt
        if key == "y" and not (approves or self.prompt):
            self.flash(f"Press {self._key} to approve. {WHY_KEYS_CHANGE}")
        elif approves and (early or at - app.stray_y < QUIET_SECONDS):
            app.stray_y = at
            self.flash(f"That {key} came too soon. Read the plan, then press it again.")
        elif not early or key == "q":
            super().press("y" if approves else key, at)

    def _close(self, approved: bool) -> None:
        self.host.close(self)
        self._answer(approved)

    def do_approve(self) -> None:
        """Close the page and answer yes."""
        self._close(True)

    def do_decline(self) -> None:
        """Close the page and answer no."""
        self._close(False)

    def do_explain(self) -> None:
        """Tell the user that Enter does not approve."""
        self.flash(f"Enter never approves. Press {self._key} to {self._verb}, or n to decline.")


class RunReview(Question):
    """The review of a running job's plan. The user can leave it unanswered and come back.

    It takes no answer until the terminal has shown it, since a stalled link may still bring one for the review before.
    """

    ACTIONS = Question.ACTIONS | {"q": "leave", "l": "back", "x": "cancel", "h": "hold_back"}
    hold_back: Callable[[str], None] | None = None  # takes the exclusion, if this review can hold a change back
    _is_probed = False

    def on_mount(self) -> None:
        """Have a probe follow the review to the terminal."""
        self._plan.on_shown = self._probe

    def _probe(self) -> None:
        self.host.freshness.probed(key_clock())
        self._is_probed = True
        self.call_after_refresh(self.host.probe)

    def _is_ready(self, at: float) -> bool:
        return not self.host.freshness.awaits_reply

    def takes_answer(self, at: float) -> bool:
        """Whether the review has been drawn, and no key can still be on its way to the one before."""
        return self.is_shown and self._is_ready(at)

    @property
    def _answers(self) -> tuple[str, ...]:
        return self._key, "n", "h", "escape"

    def hints(self) -> list[Hint]:
        """Return the question's hints, and those for leaving it unanswered."""
        hints = super().hints()
        if self.hold_back:  # Early in the line, and with the key that selects, since a narrow screen drops the last.
            selecting = [hint for hint in hints if hint[0] == "tab"]
            others = [hint for hint in hints if hint not in selecting]
            at = 3 if self.document.lines_below else 2
            hints = [*others[:at], ("h", "hold back"), *selecting, *others[at:]]
        return hints if self.prompt else [*hints, ("l", "log"), ("q", "leave")]

    def press(self, key: str, at: float) -> None:
        """Handle a key. Holding back what would lose data takes no confirmation word first."""
        is_untouched = self.prompt and not (self.prompt_line.text or self.interrupted)
        is_answer = key in self._answers and not self.interrupted and not (self.prompt and key != "escape")
        if is_answer and not self._is_ready(at):
            self._refuse(key, at)
        elif key == "h" and self.hold_back and is_untouched and at >= self._plan.shown_at:
            self.do_hold_back()
        else:
            super().press(key, at)

    def _refuse(self, key: str, at: float) -> None:
        self.host.stray_y = at
        self.host.freshness.disturb(at)
        if self._is_probed and self.host.freshness.awaits_reply:
            self.host.probe()
        self.flash(f"That {key_name(key)} came too soon. Read this plan, wait a second, then press it again.")

    def do_hold_back(self) -> None:
        """Close the page, and ask for a new plan without the selected change."""
        change = self.document.current_change
        if self.hold_back is None:
            self.flash("Nothing can be held back from this review.")
        elif change is None or change.action == "invoke":
            self.flash("Select a resource's change with Tab, then press h.")
        else:
            self.host.close(self)
            self.hold_back(exclusions.in_root(change.root, change.address))

    def do_leave(self) -> None:
        """Exit the app, leaving the review waiting."""
        self.host.main.do_leave()

    def do_cancel(self) -> None:
        """Cancel the job gracefully."""
        self.host.main.perform("cancel")


class QueuedReview(RunReview):
    """A review in a graph of roots, which can open the moment that another closes.

    So an answer also has to come after a pause, and none is offered until it would count.
    """

    _was_ready = False
    meanwhile: Callable[[], Line | None] = staticmethod(lambda: None)  # what the other roots are at

    def _is_ready(self, at: float) -> bool:
        return at >= self._plan.shown_at and self.host.freshness.is_fresh(at)

    def on_mount(self) -> None:
        """Start watching for the moment from which an answer counts."""
        self.set_interval(0.05, self._offer_answers)

    def _offer_answers(self) -> None:
        if self._was_ready != (is_ready := self._is_ready(key_clock())):
            self._was_ready = is_ready
            self.redraw()

    def status(self) -> Line | None:
        """Return what to press next, or else what the other roots are at."""
        return super().status() or self.meanwhile()

    def hints(self) -> list[Hint]:
        """Return the review's hints, with those for answering only once an answer counts."""
        hints = super().hints()
        return (
            hints
            if self.prompt or self._was_ready
            else [("…", "one moment"), *(h for h in hints if h[0] not in self._answers)]
        )

    def _refuse(self, key: str, at: float) -> None:
        self._was_ready = False
        super()._refuse(key, at)
