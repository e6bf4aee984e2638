"""Plain output. Results go to stdout, the rest to stderr."""

import os
import shutil
import sys
from collections.abc import Iterable

import click
import msgspec

from tfstages.model.text import clean
from tfstages.render.present import Line

_COLOURS = {
    "create": "green", "good": "green", "import": "cyan", "move": "cyan", "update": "yellow", "untaint": "yellow",
    "warning": "yellow", "forget": "magenta", "replace": "red", "delete": "red", "error": "red",
}  # fmt: skip


class Output:
    """Writes text with no control characters, in colour only at a terminal."""

    def __init__(self) -> None:
        self._status = ""

    def lines(self, lines: Iterable[Line], *, err: bool = False) -> None:
        """Prints lines in their tones."""
        self.status("")
        plain = bool(os.environ.get("NO_COLOR"))
        for text, tone in lines:
            shown = clean(text)
            if not plain and tone != "plain":
                shown = click.style(
                    shown, fg=_COLOURS.get(tone), bold=tone == "heading" or None, dim=tone == "quiet" or None
                )
            click.echo(shown, err=err)

    def result(self, text: str, tone: str = "plain") -> None:
        """Prints a result on stdout."""
        self.lines([Line(text, tone)])

    def note(self, text: str, tone: str = "plain") -> None:
        """Prints a remark on stderr."""
        self.lines([Line(text, tone)], err=True)

    def json(self, value: object, *, indent: int = 0) -> None:
        """Prints a value as JSON on stdout, on one line unless it is indented."""
        self.status("")
        encoded = msgspec.json.encode(value)
        click.echo(msgspec.json.format(encoded, indent=indent) if indent else encoded)

    def status(self, text: str) -> None:
        """Shows one line that the next overwrites, at a terminal only."""
        if text != self._status and sys.stderr.isatty():
            self._status = text
            click.echo(
                f"\r\x1b[K{clean(text)[: shutil.get_terminal_size().columns - 1]}", nl=False, err=True, color=True
            )


output = Output()
