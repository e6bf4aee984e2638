"""Glyphs and colours. Only the terminal's own colours are used, and a status never relies on colour alone."""

from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

TONES = {
    "plain": "", "quiet": "dim", "heading": "bold", "good": "green", "warning": "yellow", "error": "red",
    "busy": "cyan", "create": "green", "update": "yellow", "untaint": "yellow", "replace": "bold red",
    "delete": "bold red", "forget": "magenta", "import": "cyan", "move": "cyan", "invoke": "yellow",
    "info": "", "none": "",
}  # fmt: skip
_STATUS = {
    ("✓", "good"): ("done", "restored", "recreated", "kept"),
    ("↶", "forget"): ("rolled back", "partly rolled back", "removed", "destroyed"),
    ("►", "busy"): ("planning", "applying", "applied", "gate", "watch", "running"),
    ("?", "warning"): ("review", "to review", "may exist outside state"),
    ("✗", "error"): ("failed", "interrupted", "not restored"),
    ("!", "warning"): ("cancelled", "refused", "incomplete", "cannot be undone"),
    ("⊘", "warning"): ("held up", "held back"),
    ("•", "plain"): ("deployed",),
    ("○", "plain"): ("planned", "queued", "waiting"),
}
_LOOKS = {status: look for look, statuses in _STATUS.items() for status in statuses}
_ASCII = str.maketrans("•✓↶►▸▾✗○·→←─│┃┌┐└┘…█░■↑↓⊘┬┴├┤┼", "*+<>>vxo.><-|#++++~#.#^v=+++++")


def look(status: str) -> tuple[str, str]:
    """Return a status's glyph and style."""
    glyph, tone = _LOOKS.get(status, ("·", "quiet"))
    return glyph, TONES[tone]


class AsciiFilter(LineFilter):
    """An output filter for terminals that can show only ASCII."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        """Replace every other character with an ASCII one, keeping each segment's width."""
        return [
            segment if segment.text.isascii() else Segment(self._plain(segment), segment.style) for segment in segments
        ]

    @staticmethod
    def _plain(segment: Segment) -> str:
        text = "".join(" " if "▀" <= letter <= "▟" else letter for letter in segment.text.translate(_ASCII))
        return text.encode("ascii", "replace").decode().ljust(segment.cell_length)[: segment.cell_length]
