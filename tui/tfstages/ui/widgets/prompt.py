"""The line in which the user types a filter, a search, a confirmation word or an answer."""

from collections.abc import Callable
from typing import NamedTuple

from rich.text import Text
from textual.containers import HorizontalGroup
from textual.widgets import Input, Label

from tfstages.ui.spans import Spans, safe


class Prompt(NamedTuple):
    """A request for text: its label, what to call on Enter, and what to call after each edit."""

    label: Spans
    entered: Callable[[str], None]
    changed: Callable[[str], None] = lambda _: None
    verb: str = ""  # what Enter does, if this is a question, which Esc cancels
    about: str = ""  # shown above it
    hidden: bool = False


class PromptLine(HorizontalGroup):
    """A label and Textual's `Input`, which the screen hands keys to directly.

    The `Input` never takes the focus. Focus changes and `Input` messages are queued, so the rest of a quickly typed
    `/data` would reach the screen first, as commands.
    """

    DEFAULT_CSS = """
    PromptLine {
        display: none;
        padding: 0 1;
        Label { max-width: 90%; text-wrap: nowrap; text-overflow: ellipsis; }
        Input { width: 1fr; text-style: bold; }
        Input:ansi > .input--cursor, Input:ansi > .input--selection {
            color: ansi_default; background: ansi_default; text-style: reverse;
        }
    }
    """

    def __init__(self) -> None:
        self._label = Label(markup=False)
        self._input = Input(compact=True)
        super().__init__(self._label, self._input)
        self.prompt: Prompt | None = None
        self._input.can_focus = False
        self._input.set_reactive(Input.has_focus, True)  # It draws its cursor only while this is set.
        self._input.cursor_blink = False  # Blinking would send bytes to an idle terminal.

    @property
    def text(self) -> str:
        """The text typed so far."""
        return self._input.value

    def open(self, prompt: Prompt, text: str = "") -> None:
        """Start asking for text, with `text` already typed."""
        self.prompt = prompt
        self._label.update(Text.assemble(*((safe(words), style) for words, style in prompt.label)))
        self._input.password = prompt.hidden
        self._input.value = text
        self._input.action_end()

    def close(self) -> None:
        """Stop asking, without submitting the text."""
        self.prompt = None

    def press(self, key: str) -> bool:
        """Edit or submit the text, and return whether the key was used. Arrow keys are left for the pane."""
        if not (prompt := self.prompt):
            return False
        if key == "enter":
            self.close()
            prompt.entered(self.text)
            return True
        if key == "backspace":
            self._input.action_delete_left()
        elif key == "ctrl+u":
            self._input.clear()
        elif key == "space" or len(key) == 1:
            self._input.replace(" " if key == "space" else key, *self._input.selection)
        else:
            return False
        prompt.changed(self.text)
        return True

    def paste(self, text: str) -> None:
        """Insert pasted text as one line, without control characters. A pasted newline never submits."""
        if self.prompt:
            self._input.replace(safe(text).strip(), *self._input.selection)
            self.prompt.changed(self.text)
