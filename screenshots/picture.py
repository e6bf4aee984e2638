"""Draws what a terminal shows, in DejaVu Sans Mono."""

from functools import cache

from PIL import Image, ImageColor, ImageDraw, ImageFont
from pyte import Screen

DARK = {
    "background": "#14171c", "default": "#d5d9e0", "red": "#f2777a", "green": "#8fce7f", "brown": "#f0c674",
    "blue": "#74a7f0", "magenta": "#cf9bea", "cyan": "#62c6d4", "white": "#d5d9e0", "black": "#14171c",
}  # fmt: skip
_MARGIN = 12
_DIM = 0.55


@cache
def _font(size: int, bold: bool) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(f"DejaVuSansMono{'-Bold' if bold else ''}.ttf", size)


def _mix(ink: str, paper: str, share: float) -> tuple[int, ...]:
    pairs = zip(ImageColor.getrgb(ink), ImageColor.getrgb(paper), strict=True)
    return tuple(round(one * share + other * (1 - share)) for one, other in pairs)


def draw(screen: Screen, size: int = 15, colours: dict[str, str] = DARK) -> Image.Image:
    width, height = round(_font(size, False).getlength("m")), sum(_font(size, False).getmetrics())
    paper = colours["background"]
    image = Image.new("RGB", (screen.columns * width + 2 * _MARGIN, screen.lines * height + 2 * _MARGIN), paper)
    pen = ImageDraw.Draw(image)
    for y in range(screen.lines):
        for x in range(screen.columns):
            cell, left, top = screen.buffer[y][x], _MARGIN + x * width, _MARGIN + y * height
            ink = _mix(colours.get(cell.fg, colours["default"]), paper, _DIM if cell.italics else 1)
            if cell.reverse:
                pen.rectangle((left, top, left + width - 1, top + height - 1), ink)
            if cell.underscore:
                pen.line((left, top + height - 2, left + width - 1, top + height - 2), ink)
            if cell.data.strip():
                pen.text((left, top), cell.data, paper if cell.reverse else ink, _font(size, cell.bold))
    return image


def palette(colours: dict[str, str] = DARK) -> Image.Image:
    """A few shades of each colour are enough for smooth letters, and keep the files small."""
    inks = sorted(set(colours.values()))
    image = Image.new("P", (1, 1))
    shades = [_mix(ink, colours["background"], share) for ink in inks for share in (0.2, 0.38, _DIM, 0.78, 1)]
    image.putpalette([part for shade in shades for part in shade])
    return image


def reduced(image: Image.Image) -> Image.Image:
    return image.quantize(palette=palette(), dither=Image.Dither.NONE)
