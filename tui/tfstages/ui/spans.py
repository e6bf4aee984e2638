"""Measures, cuts and wraps lines of styled text. A line is a list of (text, style), and is never read as markup."""

import re
from collections.abc import Iterable

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from tfstages.model.text import clean
from tfstages.render.present import Line
from tfstages.ui.style import TONES

Spans = list[tuple[str, str]]


def safe(text: str) -> str:
    """Return the text on one line, without control characters."""
    return text if text.isprintable() else clean(text).replace("\n", " ")


def toned(parts: Iterable[Line]) -> Spans:
    """Return the parts of a line as spans, each in the style of its tone."""
    return [(text, TONES[tone]) for text, tone in parts]


def width_of(spans: Spans) -> int:
    """Return the width of a line in terminal columns."""
    return sum(cell_len(text) for text, _ in spans)


def shorten(text: str, width: int) -> str:
    """Cut text to `width` by removing its middle, because addresses differ at their two ends."""
    text = safe(text)
    if cell_len(text) <= width:
        return text
    head = max(0, (width - 1) // 3)
    return f"{set_cell_size(text, head)}…{set_cell_size(text[::-1], max(0, width - 1 - head))[::-1]}"


def fit(spans: Spans, width: int, fill: tuple[str, str] = (" ", "")) -> Spans:
    """Pad or cut a line to exactly `width`, marking a cut with an ellipsis and removing control characters."""
    spans = [(safe(text), style) for text, style in spans if text]
    if (spare := width - width_of(spans)) >= 0:
        return [*spans, (fill[0] * spare, fill[1])] if spare else spans
    fitted, room = [], width
    for text, style in spans:
        if cell_len(text) >= room:
            fitted.append((f"{set_cell_size(text, room - 1)}…" if room > 0 else "", style))
            break
        fitted.append((text, style))
        room -= cell_len(text)
    return fitted


def apart(left: Spans, right: Spans, width: int, fill: tuple[str, str] = (" ", "")) -> Spans:
    """Return a line with `left` and `right` at its two ends. If both do not fit, `right` is dropped."""
    if width_of(left) + width_of(right) > width:
        right = []
    return [*fit(left, width - width_of(right), fill), *right]


def joined(parts: Iterable[Spans], separator: tuple[str, str]) -> Spans:
    """Join lines into one, with a separator between them."""
    return [span for part in parts for span in (separator, *part)][1:]


def highlighted(spans: Spans, style: str = "reverse") -> Spans:
    """Return the line in a single style, so that it is legible on any background and without colour."""
    return [("".join(text for text, _ in spans), style)]


def wrap(spans: Spans, width: int, hang: int = 2) -> list[Spans]:
    """Wrap a line to `width`, at spaces where possible. Later rows are indented `hang` more than the first."""
    if width_of(spans) <= width:
        return [spans]
    first, width = spans[0][0], max(width, 8)
    indent = min(len(first) - len(first.lstrip()) + hang, width // 2)
    rows: list[Spans] = [[]]
    used = 0
    for text, style in spans:
        for word in re.findall(r" +|[^ ]+", safe(text)):
            if cell_len(word) > width - indent and used < width - 1:  # It fits on no row, so it starts on this one.
                start = chop_cells(word, width - used)[0]
                pieces = [start, *chop_cells(word[len(start) :], width - indent)]
            else:
                pieces = chop_cells(word, width - indent)
            for piece in pieces:
                if used + cell_len(piece) > width:
                    if piece.isspace():
                        used = width
                        continue
                    rows.append([(" " * indent, "")])
                    used = indent
                row, used = rows[-1], used + cell_len(piece)
                row.append((row.pop()[0] + piece if row and row[-1][1] == style else piece, style))
    return rows


def paragraph(lines: Iterable[Line], width: int, hang: int = 2) -> list[Spans]:
    """Return the lines as styled rows, split at newlines and wrapped to `width`."""
    return [
        row for text, tone in lines for part in text.split("\n") for row in wrap([(part, TONES[tone])], width, hang)
    ]


def strip_of(spans: Spans, width: int) -> Strip:
    """Convert a line to the Textual `Strip` that draws it, exactly `width` wide."""
    return Strip([Segment(text, Style.parse(style)) for text, style in fit(spans, width)], width).simplify()
