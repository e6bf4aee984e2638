"""The key hints on the bottom line."""

from itertools import zip_longest

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.geometry import Size
from textual.reactive import Reactive
from textual.screen import Screen
from textual.widgets import Footer
from textual.widgets._footer import FooterKey

from tfstages.ui.keys import Hint, key_name

_PADDING = 3  # columns: before the key, after it, and after its description


def _width(hint: Hint) -> int:
    return cell_len(key_name(hint[0]) + hint[1]) + _PADDING


def _fitting(hints: list[Hint], width: int) -> list[Hint]:
    """Return the hints that fit in `width`. Later ones are dropped first, but the last two are always kept."""
    hints = list(hints)
    while len(hints) > 2 and sum(map(_width, hints)) > width:
        del hints[-3]
    return hints


class _Key(FooterKey):
    """A `FooterKey` that can be given another hint."""

    # By default a change of size lays the whole screen out a second time, for scrollbars that a key never has.
    virtual_size = Reactive(Size(0, 0))

    def __init__(self) -> None:
        super().__init__("", "", "", action="")
        self.set_reactive(FooterKey.compact, False)

    def show(self, hint: Hint | None) -> None:
        self.display = hint is not None
        if hint and hint != (shown := (self.key, self.description)):
            self.key, self.description = hint
            self.key_display = key_name(self.key)
            self.refresh(layout=_width(hint) != _width(shown))

    def get_content_width(self, container: Size, viewport: Size) -> int:
        return _width((self.key, self.description))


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
        self._keys: list[_Key] = []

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
        self._keys += [_Key() for _ in hints[len(self._keys) :]]
        for widget, hint in zip_longest(self._keys, hints):
            widget.show(hint)
        if self.is_mounted:
            self._mount_new_keys()

    def _mount_new_keys(self) -> None:
        if new := self._keys[len(self.children) :]:
            self.mount_all(new)
