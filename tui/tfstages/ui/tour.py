"""The guided demo: the real screen with a caption, on which only the current step's action can change anything."""

import time
from collections.abc import Callable, Sequence
from typing import cast

from tfstages.demo.example import Example
from tfstages.demo.script import CHAPTERS, Outcome, Step
from tfstages.model.errors import Exit
from tfstages.render.freshness import Freshness
from tfstages.ui.app import StagesApp
from tfstages.ui.keys import ACTING, key_name
from tfstages.ui.screens.base import View
from tfstages.ui.screens.live import Console
from tfstages.ui.screens.review import Question, key_clock
from tfstages.ui.spans import Spans, apart, joined, wrap

_CHANGING = {key.action for key in ACTING} | {"approve", "decline"}
_ACTION_OF = Console.ACTIONS | {"y": "approve"}
_WORDS_PER_SECOND = 4.0
_SECONDS_PER_LETTER = 0.15
_STYLE = "magenta"


class TourApp(StagesApp):
    """The app that leads the user through the steps of the demo's script."""

    def __init__(
        self,
        main: Callable[[], Console],
        steps: Sequence[Step],
        example: Example,
        *,
        speed: float | None = None,
        ascii_only: bool = False,
    ) -> None:
        """Set up the tour. Given a `speed`, it presses the keys itself."""
        super().__init__(main, ascii_only=ascii_only)
        self._steps, self._example, self._speed = list(steps), example, speed
        self.freshness = Freshness()  # The script says to press y.
        self.finished = False
        self.derailed = ""  # what the engine did, if that was not in the script
        self._before: object = None  # the job's status when the step's key was pressed; None until then
        self._due = 0.0

    @property
    def _console(self) -> Console:
        return cast(Console, self.main)

    @property
    def _step(self) -> Step:
        return self._steps[0]

    def on_mount(self) -> None:
        """Begin the first step, and start checking on its progress."""
        self._begin()
        self.set_interval(0.05, self._advance)

    def _begin(self) -> None:
        step, self._before = self._step, None
        step.prepare(self._example)
        if step.select:
            self._console.resources.select(step.select)
        self._wait(1.5 + len(f"{step.says} {step.to}".split()) / _WORDS_PER_SECOND)
        self.redraw()

    def _wait(self, seconds: float) -> None:
        self._due = time.monotonic() + seconds / (self._speed or 1)

    def caption(self, width: int) -> list[Spans]:
        """Return the chapter's title, and what the current step says."""
        step = self._step
        title = f" Tour {CHAPTERS.index(step.chapter) + 1}/{len(CHAPTERS)}: {step.chapter} "
        way_out: Spans = [(" Ctrl-C ends it ", "dim")]
        rule = apart([("──", _STYLE), (title, f"bold {_STYLE}")], [*way_out, ("──", _STYLE)], width, ("─", _STYLE))
        if self.derailed:
            text = [(f"The tour cannot go on: {self.derailed} Look around, then press q.", "red")]
        elif self._before:
            text = [(step.meanwhile, "")]
        else:
            key = (f"[{key_name(step.key)}]", f"bold reverse {_STYLE}")
            text = [(f"{step.says} ", ""), ("Press ", "bold"), key, (f" {step.to}.", "bold")]
        rows = wrap(text, width - 2, hang=0)
        return [rule, *(joined([[], row], (" ", "")) for row in rows), *[[]] * (2 - len(rows))]

    def _job_status(self) -> object:
        feed = self._console.feed
        return feed.job.number if feed.job else 0, self._console.waiting, self._console.is_live

    def _outcome(self) -> Outcome | None:
        console, board = self._console, self._console.board
        if self._step.then == "question":
            return "question" if isinstance(self.screen, Question) and self.screen.is_shown else None
        if self._step.then == "saved":
            return "saved" if self._example.stages_file.exists() else None
        if console.starting or self._job_status() == self._before:
            return None
        if console.waiting:
            return "review"
        if console.is_live:
            at_gate = self._step.then == "gate" and any(stage.status == "gate" for stage in board.stages.values())
            return "gate" if at_gate else None
        return "done" if board.end and board.end.code == Exit.DONE else "failed"

    def _advance(self) -> None:
        if self.derailed or self.finished:
            return
        if self._before is None:
            if self._step.key == "y" and self._step.then != "saved" and not self._console.waiting:
                self._derail("its review was closed.")
            elif self._speed and time.monotonic() >= self._due:
                self._play()
            return
        if outcome := self._outcome():
            if outcome == self._step.then:
                self._next()
            else:
                self._derail(self._console.board.end.message if self._console.board.end else f"{outcome} came early.")
        elif self._console.refusal:
            self._derail(self._console.refusal)

    def _derail(self, reason: str) -> None:
        self.derailed = reason
        self.exit() if self._speed else self.redraw()

    def _next(self) -> None:
        if len(self._steps) == 1:
            self.finished = True
            self.exit()
        else:
            del self._steps[0]
            self._begin()

    def _play(self) -> None:
        key, view = self._step.key, self.screen
        self._wait(_SECONDS_PER_LETTER)
        if isinstance(view, Question) and view.prompt and (review := self._console.board.review):
            typed = view.prompt_line.text
            key = "ctrl+u" if not review.confirm.startswith(typed) else review.confirm[len(typed) :][:1] or "enter"
        elif not isinstance(view, Question):
            self._return_to_list()
        if not isinstance(view, Question) or view.takes_answer(key_clock()):  # An early key would restart the pause.
            self.press(key, key_clock())

    def _return_to_list(self) -> None:
        while len(self.screen_stack) > 1:
            self.pop_screen()
        self._console.show_list()

    def press(self, key: str, at: float) -> None:
        """Handle a key. The step's key works on any screen, unless it is being typed as text."""
        view, step = self.screen, self._step
        if key != step.key or self._before or self.derailed or not isinstance(view, View) or view.prompt:
            super().press(key, at)
        elif key == "y":
            super().press(key, at) if isinstance(view, Question) else self._reopen_review()
        elif key in ("space", "q"):
            self._return_to_list()
            self._take_step()
        else:
            self._return_to_list()
            super().press(key, at)

    def _reopen_review(self) -> None:
        self._return_to_list()
        self._console.do_save_stages() if self._step.then == "saved" else self._console.do_review()

    def _take_step(self) -> None:
        step, self._before = self._step, self._job_status()
        step.release(self._example)
        if step.select:
            self._console.resources.select(step.select)
        if step.then is None:
            self._next()
        self.redraw()

    def allows(self, action: str) -> bool:
        """Allow any action that only looks, and the current step's action, which starts that step."""
        is_the_steps = action == _ACTION_OF.get(self._step.key) and self._step.key != "q"
        if is_the_steps and not (self._before or self.derailed):
            self._take_step()
            return True
        if action not in _CHANGING:
            return True
        if isinstance(self.screen, View) and not self.derailed:
            wanted = "Wait for this step to finish." if self._before else f"Press {key_name(self._step.key)} to go on."
            self.screen.flash(f"Not in the tour just now. {wanted}")
        return False

    def leave(self) -> None:
        """Exit without the usual message that the run goes on."""
        self.exit()

    def interrupt(self, view: View) -> None:
        """End the tour on Ctrl-C, without asking."""
        self.exit()
