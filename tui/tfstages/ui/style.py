"""Glyphs and colours. A status is always a glyph and a word too, and only the terminal's own colours are used."""

from collections.abc import Iterable

from rich.segment import Segment
from rich.text import Text
from textual.color import Color
from textual.filter import LineFilter

from tfstages.model.present import Line
from tfstages.model.text import clean

TONES = {
    "plain": "", "quiet": "dim", "heading": "bold", "good": "green", "warning": "yellow", "error": "red",
    "busy": "cyan", "create": "green", "update": "yellow", "untaint": "yellow", "replace": "bold red",
    "delete": "bold red", "forget": "magenta", "import": "cyan", "move": "cyan", "info": "",
}  # fmt: skip
_STATUS = {
    ("✓", "good"): ("done", "restored", "recreated", "kept"),
    ("↶", "good"): ("rolled back", "removed", "destroyed"),
    ("▸", "busy"): ("planning", "applying", "gate", "running"),
    ("?", "warning"): ("review", "may exist outside state"),
    ("✗", "error"): ("failed", "interrupted", "not restored"),
    ("!", "warning"): ("cancelled", "refused"),
    ("○", "plain"): ("planned", "queued"),
}
_LOOKS = {status: look for look, statuses in _STATUS.items() for status in statuses}
_ASCII = str.maketrans("✓↶▸▾✗○·→─│…█░↑↓", "+<>vxo.>-|~#.^v")


def look(status: str) -> tuple[str, str]:
    """A status's glyph and style."""
    glyph, tone = _LOOKS.get(status, ("·", "quiet"))
    return glyph, TONES[tone]


def styled(line: Line) -> Text:
    """Never markup: other people's text stays text."""
    return Text(clean(line.text), TONES[line.tone])


def paragraph(lines: Iterable[Line]) -> Text:
    return Text("\n").join(map(styled, lines))


def shorten(text: str, width: int) -> str:
    """From the middle: an address is told apart by its two ends."""
    if len(text) <= width:
        return text
    head = max(0, (width - 1) // 3)
    return f"{text[:head]}…{text[len(text) - max(0, width - 1 - head) :]}"


def rule(title: str, width: int, style: str = "") -> Text:
    text = Text.assemble(("── ", "dim"), (shorten(clean(title), max(8, width - 6)), style), " ")
    return text.append("─" * max(0, width - text.cell_len), "dim")


class AsciiFilter(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            segment if segment.text.isascii() else Segment(self._plain(segment), segment.style) for segment in segments
        ]

    @staticmethod
    def _plain(segment: Segment) -> str:
        text = "".join(" " if "▀" <= letter <= "▟" else letter for letter in segment.text.translate(_ASCII))
        return text.encode("ascii", "replace").decode().ljust(segment.cell_length)[: segment.cell_length]
