"""The application around the screens: terminal manners, Ctrl-C, and the command palette."""

import os
import signal
import sys
import traceback
from collections.abc import Iterable, Sequence
from functools import partial

from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.filter import LineFilter
from textual.screen import Screen

from tfstages.model.errors import Exit
from tfstages.ui.console import Console
from tfstages.ui.dialogs import KEYS, SHOWN_AS, LeaveOrCancel
from tfstages.ui.feed import Operator
from tfstages.ui.style import AsciiFilter


class StagesApp(App[str | None]):
    TITLE = "tfstages"
    ALLOW_SELECT = False
    BINDINGS = [Binding("ctrl+c,ctrl+q", "interrupt", show=False, priority=True)]

    def __init__(self, operator: Operator, *, ascii_only: bool = False, suggestion: str | None = None) -> None:
        super().__init__()
        self.theme = "ansi-dark"  # the terminal's own colours: right on any background, and few bytes
        self.animation_level = "none"
        self._operator = operator
        self._suggestion = suggestion
        self._extra_filters = [AsciiFilter()] if ascii_only else []

    def get_default_screen(self) -> Screen[None]:
        self.main = Console(self._operator, self._suggestion)
        return self.main

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._extra_filters]

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        for key, action, meaning in KEYS if screen is self.main else ():
            yield SystemCommand(meaning, f"key: {SHOWN_AS.get(key, key)}", partial(self.main.run_action, action))

    def action_interrupt(self) -> None:
        def act(choice: str | None) -> None:
            if choice == "leave":
                self.main.action_leave()
            elif choice == "cancel":
                self.main.action_cancel()

        if not self.main.is_live:
            self.exit()
        elif not isinstance(self.screen, LeaveOrCancel):
            self.push_screen(LeaveOrCancel(), act)

    def _fatal_error(self) -> None:
        """Textual's own crash report prints local variables, which here can be secrets."""
        self._exit_renderables.append("tfstages has a bug. A live run goes on; open `tfstages` again to see it.")
        self._trace = traceback.format_exc()
        self._close_messages_no_wait()

    def show(self) -> int:
        # With no terminal left to restore, an orderly exit would only spin.
        signal.signal(signal.SIGHUP, lambda *_: os._exit(128 + signal.SIGHUP))
        signal.signal(signal.SIGTERM, lambda *_: self.call_later(self.exit))
        self._trace = ""
        if parting := self.run():
            print(parting, file=sys.stderr)
        print(self._trace, end="", file=sys.stderr)
        return Exit.FAILED if self.return_code else Exit.DONE
