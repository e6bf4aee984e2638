"""The application around the screens: the order of keys, Ctrl-C, the command palette, and terminal manners."""

import gc
import math
import os
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from rich.console import RenderableType
from textual import events as terminal
from textual.app import App, SystemCommand
from textual.filter import LineFilter
from textual.screen import Screen

from tfstages.model.errors import Failed
from tfstages.ui.keys import key_name
from tfstages.ui.screens.base import Host, View
from tfstages.ui.screens.run import RunScreen
from tfstages.ui.spans import Spans
from tfstages.ui.style import AsciiFilter


def _keys_of(event: terminal.Key) -> list[str]:
    if not (event.is_printable and event.character) or event.key == "space":
        return ["enter" if event.key == "ctrl+j" else event.key]
    # Over a slow link, Esc and the next key arrive together, and read as Alt.
    return [*["escape"] * event.key.startswith("alt+"), event.character]


def _collect_only_what_is_new() -> None:
    """A full collection over the modules and a large board would hold up a key."""
    gc.freeze()
    gc.enable()


class StagesApp(App[str | None], inherit_bindings=False):
    TITLE = "tfstages"
    ALLOW_SELECT = False
    CSS = """
    CommandPalette { background: ansi_default; }
    CommandPalette CommandInput, CommandPalette CommandInput:focus { border: blank ansi_default; }
    CommandPalette > Vertical { margin-top: 1; }
    CommandPalette #--input, CommandPalette #--input.--list-visible { border: solid ansi_cyan; }
    CommandPalette SearchIcon, CommandPalette LoadingIndicator.--visible { display: none; }
    CommandPalette CommandList, CommandPalette CommandList:focus { border: none ansi_default; max-height: 80vh; }
    CommandPalette CommandList > .option-list--option-highlighted {
        color: ansi_default; background: ansi_default; text-style: reverse;
    }
    """

    def __init__(self, main: Callable[[], RunScreen], *, ascii_only: bool = False) -> None:
        super().__init__(ansi_color=True)  # Learning it from the theme is too late: NO_COLOR would paint in black.
        self.theme = "ansi-dark"  # the terminal's own colours: right on any background, and few bytes
        self.animation_level = "none"
        self._disable_tooltips = self._disable_notifications = True  # Neither is used, and each screen mounts both.
        self.stray_y = -math.inf  # when `y` was last pressed with nothing to approve
        self._make_main = main
        self._extra_filters = [AsciiFilter()] if ascii_only else []
        self._crash: BaseException | None = None

    def get_default_screen(self) -> Screen[None]:
        self.main = self._make_main()
        return self.main

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._extra_filters]

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        if isinstance(screen, RunScreen):
            for key in (key for _, keys in screen.KEY_GROUPS for key in keys):
                yield SystemCommand(f"{key.meaning} ({key_name(key.key)})", "", partial(screen.perform, key.action))

    def caption(self, width: int) -> list[Spans]:
        """Shown on every screen, above the key hints."""
        return []

    def allows(self, action: str) -> bool:
        return True

    async def on_event(self, event: terminal.Event) -> None:
        """Each key is dealt with before the next. Through the focus, `/data` typed quickly would press `a`."""
        view = self.screen_stack[-1] if self.screen_stack else None
        if isinstance(event, terminal.Key) and not event.is_forwarded:
            if isinstance(view, View):
                for key in _keys_of(event):
                    self.press(key, event.time)
                return
            if event.key == "ctrl+c":
                self.pop_screen()
                return
        elif isinstance(event, terminal.Paste) and isinstance(view, View):
            view.paste(event.text)
            return
        await super().on_event(event)

    def press(self, key: str, at: float) -> None:
        view = self.screen
        if not isinstance(view, View):
            return
        if key in ("ctrl+c", "ctrl+q"):
            self.interrupt(view)
            return
        if key == "y" and "y" not in view.ACTIONS:
            self.stray_y = at
        view.press(key, at)

    def leave(self) -> None:
        self.exit("The run goes on. Open `tfstages` again to see it." if self.main.is_live else None)

    def interrupt(self, view: View) -> None:
        if self.main.is_live:
            view.interrupted = True
            view.redraw()
        else:
            self.exit()

    def close(self, view: View) -> None:
        """Together with whatever is on top of it."""
        while view in self.screen_stack[1:]:
            self.main.interrupted |= view.interrupted
            self.pop_screen()

    def redraw(self) -> None:
        if self.screen_stack and isinstance(self.screen, View):
            self.screen.redraw()

    def _fatal_error(self) -> None:
        """Textual's own crash report prints local variables, which here can be secrets."""
        self.panic()

    def panic(self, *renderables: RenderableType) -> None:
        self._crash = self._crash or self._exception or Failed("The screen lost its terminal.")
        super().panic()

    def on_mount(self) -> None:
        if not self.is_headless:
            self.set_interval(0.5, self._check_terminal)
            self.call_after_refresh(_collect_only_what_is_new)

    def _check_terminal(self) -> None:
        """One that is not the controlling terminal goes without a signal."""
        if not os.isatty(0):
            signal.raise_signal(signal.SIGHUP)

    def show(self, on_hang_up: Callable[[], object] = lambda: None) -> None:
        def hang_up(*_: object) -> None:
            """With no terminal left to restore, an orderly exit would only spin."""
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            try:
                on_hang_up()
            finally:
                os._exit(128 + signal.SIGHUP)

        handlers = {
            signal.SIGHUP: signal.signal(signal.SIGHUP, hang_up),
            signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *_: self.call_later(self.exit)),
        }
        try:
            parting = self.run()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        if self._crash:
            raise self._crash
        if parting:
            print(parting, file=sys.stderr)


if TYPE_CHECKING:
    _host: type[Host] = StagesApp  # Has mypy check that the app provides all that the screens ask of it.
