"""The Textual app. It hands keys to the screens in order, and deals with Ctrl-C, crashes and a lost terminal."""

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
from textual.widgets import Input

from tfstages.local.terminal_link import is_relayed
from tfstages.model.errors import Failed
from tfstages.render.freshness import PROBE, Freshness
from tfstages.ui.keys import key_name
from tfstages.ui.screens.base import Host, View
from tfstages.ui.screens.run import RunScreen
from tfstages.ui.spans import Spans
from tfstages.ui.style import AsciiFilter


def _keys_of(event: terminal.Key) -> list[str]:
    """Return the keys that an event stands for, each as its character or else its name."""
    if not (event.is_printable and event.character) or event.key == "space":
        return ["enter" if event.key == "ctrl+j" else event.key]
    # Over a slow link, Esc and the next key arrive together, and Textual reads them as Alt plus that key.
    return [*["escape"] * event.key.startswith("alt+"), event.character]


def _collect_only_what_is_new() -> None:
    """Exempt existing objects from garbage collection: scanning the modules and a large run would delay a key."""
    gc.freeze()
    gc.enable()


class StagesApp(App[str | None], inherit_bindings=False):
    """The app that shows one main screen, and the pages opened on top of it."""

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
        # The theme sets `ansi_color` too, but too late: with NO_COLOR, everything would be painted black.
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"  # the terminal's own colours: right on any background, and few bytes
        self.animation_level = "none"
        self._disable_tooltips = self._disable_notifications = True  # Unused, and each screen would mount both.
        self.stray_y = -math.inf  # when `y` was last pressed with nothing to approve
        self.freshness = Freshness(changes_keys=is_relayed)
        self._make_main = main
        self._extra_filters = [AsciiFilter()] if ascii_only else []
        self._crash: BaseException | None = None

    def get_default_screen(self) -> Screen[None]:
        """Create the main screen."""
        self.main = self._make_main()
        return self.main

    def get_line_filters(self) -> Sequence[LineFilter]:
        """Return Textual's output filters, and the ASCII filter if it was asked for."""
        return [*super().get_line_filters(), *self._extra_filters]

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        """Yield a command palette entry for each of the screen's keys."""
        if isinstance(screen, RunScreen):
            for key in (key for _, keys in screen.key_groups for key in keys):
                yield SystemCommand(f"{key.meaning} ({key_name(key.key)})", "", partial(screen.perform, key.action))

    def caption(self, width: int) -> list[Spans]:
        """Return the lines that every screen shows above its key hints. Only the tour has any."""
        return []

    def allows(self, action: str) -> bool:
        """Return whether the named action may run now. Only the tour refuses any."""
        return True

    async def on_event(self, event: terminal.Event) -> None:
        """Hand keys and pasted text straight to the top screen, finishing each before the next.

        Textual's own routing goes by the focus, which changes later, so `/data` typed quickly would press `a`.
        """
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
        elif isinstance(event, terminal.CursorPosition):
            self.freshness.replied(event.time)
            self.redraw()
            return
        await super().on_event(event)

    def press(self, key: str, at: float) -> None:
        """Handle a key that arrived at the time `at`."""
        view = self.screen
        if not isinstance(view, View):
            return
        if key in ("ctrl+c", "ctrl+q"):
            self.interrupt(view)
            return
        if key == "y" and "y" not in view.ACTIONS:
            self.stray_y = at
            self.freshness.disturb(at)
        view.press(key, at)

    def probe(self) -> None:
        """Ask the terminal for a reply, which it sends once it has shown all that was drawn before."""
        if self._driver:
            self._driver.write(PROBE)

    def leave(self) -> None:
        """Exit, telling the user if a run is still going."""
        self.exit("The run goes on. Open `tfstages` again to see it." if self.main.is_live else None)

    def interrupt(self, view: View) -> None:
        """Handle Ctrl-C: ask whether to leave or cancel during a run, and otherwise exit."""
        if self.main.is_live:
            view.interrupted = True
            view.redraw()
        else:
            self.exit()

    def close(self, view: View) -> None:
        """Close a screen and every screen on top of it."""
        while view in self.screen_stack[1:]:
            self.main.interrupted |= view.interrupted
            self.pop_screen()

    def redraw(self) -> None:
        """Bring the visible screen up to date."""
        if self.screen_stack and isinstance(self.screen, View):
            self.screen.redraw()

    def _fatal_error(self) -> None:
        """Exit without Textual's crash report, which prints local variables that can hold secrets."""
        self.panic()

    def panic(self, *renderables: RenderableType) -> None:
        """Exit after a crash, keeping the error for `show` to raise."""
        self._crash = self._crash or self._exception or Failed("The screen lost its terminal.")
        super().panic()

    def on_mount(self) -> None:
        """Start watching the terminal, and turn garbage collection on after the first frame."""
        if not self.is_headless:
            self.set_interval(0.5, self._check_terminal)
            self.call_after_refresh(_collect_only_what_is_new)

    def on_descendant_focus(self, event: terminal.DescendantFocus) -> None:
        """Stop the command palette's cursor from blinking, which would send bytes to an idle terminal."""
        if isinstance(event.widget, Input):
            event.widget.cursor_blink = False

    def _check_terminal(self) -> None:
        """Hang up if the terminal has gone. Only a controlling terminal sends SIGHUP by itself."""
        if not os.isatty(0):
            signal.raise_signal(signal.SIGHUP)

    def show(self, on_hang_up: Callable[[], object] = lambda: None) -> None:
        """Run the app until it exits. If the terminal goes, call `on_hang_up` and end the process."""

        def hang_up(*_: object) -> None:
            """End the process at once. With no terminal to restore, Textual's own exit would spin forever."""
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
