"""The key hints on the bottom line."""

from itertools import zip_longest

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.screen import Screen
from textual.widgets import Footer
from textual.widgets._footer import FooterKey

from tfstages.ui.keys import Hint, key_name

_PADDING = 3  # columns: before the key, after it, and after its description


def _width(hint: Hint) -> int:
    return cell_len(key_name(hint[0]) + hint[1]) + _PADDING


def _blank_key() -> FooterKey:
    key = FooterKey("", "", "", action="")
    key.set_reactive(FooterKey.compact, False)
    return key


def _fitting(hints: list[Hint], width: int) -> list[Hint]:
    """Return the hints that fit in `width`. Later ones are dropped first, but the last two are always kept."""
    hints = list(hints)
    while len(hints) > 2 and sum(map(_width, hints)) > width:
        del hints[-3]
    return hints


class HintFooter(Footer):
    """Textual's `Footer`, showing the hints that it is given. A click on one presses its key."""

    DEFAULT_CSS = """
    HintFooter {
        color: ansi_default;
        background: ansi_default;
        FooterKey {
            .footer-key--key { color: ansi_cyan; background: ansi_default; padding: 0 0 0 1; }
            .footer-key--description { color: ansi_default; background: ansi_default; padding: 0 1; }
            &:hover { color: ansi_default; background: ansi_default; pointer: default; }
        }
    }
    """

    def __init__(self) -> None:
        super().__init__()
        self._hints: list[Hint] = []
        self._keys: list[FooterKey] = []

    def compose(self) -> ComposeResult:
        """Yield the keys made so far. `Footer` would wait for bindings, and leave the first frame without hints."""
        yield from self._keys

    def bindings_changed(self, screen: Screen[object]) -> None:
        """Ignore Textual's bindings: keys do not go through them, and `show` keeps the hints current."""

    def on_mount(self) -> None:
        """Mount any key that was made after `compose`."""
        self._mount_new_keys()

    def show(self, hints: list[Hint]) -> None:
        """Show as many of these hints as fit the terminal.

        The key widgets are reused. `Footer` would rebuild them all, which costs several times as much as the rest of
        a key press, and hints change with the selection and with each line that a plan scrolls.
        """
        hints = _fitting(hints, self.app.size.width)
        if hints == self._hints:
            return
        self._hints = hints
        self._keys += [_blank_key() for _ in hints[len(self._keys) :]]
        for widget, hint in zip_longest(self._keys, hints):
            widget.display = hint is not None
            if hint and hint != (widget.key, widget.description):
                resized = _width(hint) != _width((widget.key, widget.description))
                widget.key, widget.description = hint
                widget.key_display = key_name(widget.key)
                widget.refresh(layout=resized)
        if self.is_mounted:
            self._mount_new_keys()

    def _mount_new_keys(self) -> None:
        if new := self._keys[len(self.children) :]:
            self.mount_all(new)
