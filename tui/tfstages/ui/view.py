"""What every screen has: a header, a pane that keys move in, a line to type in, and key hints."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from textual import events as terminal
from textual.app import ComposeResult
from textual.screen import Screen
from textual.widget import Widget

from tfstages.model.present import Line
from tfstages.ui.keys import key_name
from tfstages.ui.pane import Bar, Canvas, Pane
from tfstages.ui.spans import Spans, joined, paragraph, safe, width_of
from tfstages.ui.style import KEY

if TYPE_CHECKING:
    from tfstages.ui.app import StagesApp

Hint = tuple[str, str]  # key, what it does
_FAR = 1 << 40
_LINES = {"down": 1, "j": 1, "up": -1, "k": -1, "end": _FAR, "G": _FAR, "home": -_FAR, "g": -_FAR}
_PAGES = {"pagedown": 1, "ctrl+d": 1, "pageup": -1, "ctrl+u": -1}
_MOST_STATUS_LINES = 3
_LEAVE_OR_CANCEL = [("q", "leave, and let it go on"), ("x", "cancel it gracefully"), ("escape", "stay")]


@dataclass
class Prompt:
    label: Spans
    entered: Callable[[str], None]
    text: str = ""
    changed: Callable[[str], None] = lambda _: None


class View(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = ""
    DEFAULT_CSS = "View { overflow: hidden hidden; }"
    ACTIONS: dict[str, str] = {"escape": "back"}

    def __init__(self, pane: Pane, header: Callable[[int], list[Spans]]) -> None:
        super().__init__()
        self.pane = pane
        self.pane.active = True
        self.header = header
        self.prompt: Prompt | None = None
        self.interrupted = False
        self._flash: Line | None = None

    @property
    def stage_app(self) -> "StagesApp":
        return cast("StagesApp", self.app)

    def compose(self) -> ComposeResult:
        yield Bar(self.header)
        yield from self.body()
        yield Bar(self._status_lines)
        yield Bar(self.stage_app.caption)
        yield Bar(lambda width: [joined(map(_hint, self._hints_in(width)), ("", ""))])

    def body(self) -> Iterable[Widget]:
        return [self.pane]

    def hints(self) -> list[Hint]:
        """Most useful first. The last two always stay."""
        return [("escape", "back")]

    def status(self) -> Line | None:
        return self.stage_app.main.notice()

    def flash(self, text: str, tone: str = "warning") -> None:
        """In the status line, until the next key."""
        self._flash = Line(text, tone)
        self.redraw()

    def unflash(self) -> None:
        self._flash = None

    def redraw(self) -> None:
        if self.is_mounted and self.is_active:
            for canvas in self.walk_children(Canvas):
                canvas.redraw()

    def on_screen_resume(self) -> None:
        self.redraw()

    def on_resize(self) -> None:
        self.call_after_refresh(self.redraw)

    def _status_lines(self, width: int) -> list[Spans]:
        if self.interrupted:
            return [[(" A run is live. Leave or cancel? ", "bold reverse yellow")]]
        if prompt := self.prompt:
            room = max(4, width - width_of(prompt.label) - 3)
            return [[(" ", ""), *prompt.label, (prompt.text[-room:], "bold"), (" ", "reverse")]]
        line = self._flash or self.status()
        rows = paragraph([line], width - 2, hang=0) if line else []
        if len(rows) > _MOST_STATUS_LINES:
            rows[_MOST_STATUS_LINES - 1 :] = [joined(rows[_MOST_STATUS_LINES - 1 :], (" ", ""))]
        return [[(" ", ""), *row] for row in rows]

    def _hints_in(self, width: int) -> list[Hint]:
        hints = list(_LEAVE_OR_CANCEL) if self.interrupted else self.hints()
        while len(hints) > 2 and sum(width_of(_hint(hint)) for hint in hints) > width:
            del hints[-3]
        return hints

    def press(self, key: str, at: float) -> None:
        """`key` is the character, or the name of a key that has none. `at` is when it came."""
        self.unflash()
        if self.interrupted:
            self._answer_interrupt(key)
        elif not (self.prompt and self._type(self.prompt, key)):
            self.handle(key, at)
        self.redraw()

    def paste(self, text: str) -> None:
        """Pasted text is never taken for commands."""
        if self.prompt:
            self.prompt.text += safe(text).strip()
            self.prompt.changed(self.prompt.text)
            self.redraw()

    def _answer_interrupt(self, key: str) -> None:
        self.interrupted = key not in ("q", "l", "x", "c", "escape")
        if key in ("q", "l"):
            self.stage_app.main.perform("leave")
        elif key in ("x", "c"):
            self.stage_app.main.perform("cancel")

    def _type(self, prompt: Prompt, key: str) -> bool:
        if key == "enter":
            self.prompt = None
            prompt.entered(prompt.text)
        elif len(key) == 1 or key in ("space", "backspace", "ctrl+u"):
            edited = {"space": f"{prompt.text} ", "backspace": prompt.text[:-1], "ctrl+u": ""}
            prompt.text = edited.get(key, prompt.text + key)
            prompt.changed(prompt.text)
        else:
            return False
        return True

    def handle(self, key: str, at: float) -> None:
        if key in self.ACTIONS:
            self.perform(self.ACTIONS[key])
        elif key in _LINES:
            self.pane.move(_LINES[key])
        elif key in _PAGES:
            self.pane.move(_PAGES[key] * max(1, self.pane.inner.height - 1))
        elif key in ("left", "right"):
            self.pane.sideways(1 if key == "right" else -1)
        elif key == "space":
            self.pane.toggle()

    def perform(self, action: str) -> None:
        if self.stage_app.allows(action):
            getattr(self, f"do_{action}")()
        self.redraw()

    def do_back(self) -> None:
        self.stage_app.close(self)

    def activate(self, pane: Pane) -> None:
        self.pane.active = False
        self.pane, pane.active = pane, True

    def on_pane_touched(self, event: Pane.Touched) -> None:
        self.redraw()

    def on_click(self, event: terminal.Click) -> None:
        if event.screen_y == self.size.height - 1:
            reached = 0
            for hint in self._hints_in(self.size.width):
                if event.screen_x < (reached := reached + width_of(_hint(hint))):
                    self.stage_app.press(hint[0], event.time)
                    return


def _hint(hint: Hint) -> Spans:
    return [(f" {key_name(hint[0])}", KEY), (f" {hint[1]} ", "")]
