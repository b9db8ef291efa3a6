"""Text, scale bars and legends, drawn straight onto RGB pixels."""

import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..learning.colours import Colour

BLACK: Colour = (0, 0, 0)
WHITE: Colour = (255, 255, 255)
FONT_FILE = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
LONGEST_BAR = 0.3  # of the picture's width


class LegendEntry(NamedTuple):
    """What a colour of an overlay stands for.

    Attributes
    ----------
    name : str
        The words beside the colour.
    colour : (int, int, int)
        Red, green and blue, from 0 to 255.

    Examples
    --------
    >>> entry = iso.LegendEntry("positive", (255, 0, 0))
    """

    name: str
    colour: Colour


@lru_cache(512)
def _ink_of(text: str, size: int) -> np.ndarray:
    """How much of each pixel the letters cover, 0 to 255. All texts of one size are equally high."""
    font = ImageFont.truetype(FONT_FILE, size, layout_engine=ImageFont.Layout.BASIC)
    line = " ".join(text.split())
    ink = Image.new("L", (math.ceil(font.getlength(line)) + 1, sum(font.getmetrics())))
    ImageDraw.Draw(ink).text((0, 0), line, 255, font)
    return np.asarray(ink)


def text_shape(text: str, size: int) -> tuple[int, int]:
    """The height and width of a line of text whose letters are `size` pixels high."""
    height, width = _ink_of(text, size).shape
    return height, width


def write_text_at(pixels: np.ndarray, text: str, top: int, left: int, size: int, colour: Colour = BLACK) -> None:
    """What reaches past the right or the bottom edge is cut off."""
    ink = _ink_of(text, size)
    part = pixels[top : top + ink.shape[0], left : left + ink.shape[1]]
    cover = ink[: part.shape[0], : part.shape[1], None] / np.float32(255)
    part[:] = np.rint(part * (1 - cover) + np.array(colour, np.float32) * cover)


def write_tag(pixels: np.ndarray, text: str, top: float, left: float, size: int, ground: Colour = BLACK) -> None:
    """White text on a plate, moved as far as is needed to lie inside the picture."""
    height, width = text_shape(text, size)
    margin = size // 4
    width += 2 * margin
    row = max(0, min(round(top), pixels.shape[0] - height))
    column = max(0, min(round(left), pixels.shape[1] - width))
    pixels[row : row + height, column : column + width] = ground
    write_text_at(pixels, text, row, column + margin, size, WHITE)


def round_length(most: float) -> float:
    """The greatest of 1, 2 or 5 times a power of ten that is not over `most`."""
    power = 10.0 ** math.floor(math.log10(most))
    return power * max((step for step in (2, 5) if step * power <= most), default=1)


def draw_scale_bar(pixels: np.ndarray, per_pixel: float, size: int, unit: str = "µm") -> None:
    """A bar of a round length in the bottom left corner. `per_pixel` is the width of a pixel in `unit`."""
    length = round_length(LONGEST_BAR * pixels.shape[1] * per_pixel)
    text = f"{length / 1000:g} mm" if unit == "µm" and length >= 1000 else f"{length:,g} {unit}"
    bar = round(length / per_pixel)
    text_height, text_width = text_shape(text, size)
    margin = max(2, size // 3)
    thickness = max(2, size // 5)
    top = max(0, pixels.shape[0] - text_height - thickness - margin)
    pixels[top:, : max(bar, text_width) + 2 * margin] = WHITE
    write_text_at(pixels, text, top, margin, size)
    pixels[top + text_height : top + text_height + thickness, margin : margin + bar] = BLACK


def legend_strip(groups: Sequence[tuple[str, Sequence[LegendEntry]]], width: int, size: int) -> np.ndarray:
    """A white strip with a title and the swatches of each group, wrapped to `width` pixels."""
    line = round(1.6 * size)
    gap = size // 2
    placed: list[tuple[int, int, str, Colour | None]] = []
    top = gap - line
    for title, entries in groups:
        top += line
        placed.append((top, gap, title, None))
        left = gap + text_shape(title, size)[1] + size
        for name, colour in entries:
            needed = size + gap + text_shape(name, size)[1]
            if left + needed > width:
                top += line
                left = gap
            placed.append((top, left, name, colour))
            left += needed + size
    strip = np.full((top + line if groups else 0, width, 3), 255, np.uint8)
    for row, column, text, swatch in placed:
        if swatch is None:
            write_text_at(strip, text, row, column, size)
            continue
        square = strip[row + size // 8 :, column:][:size, :size]
        square[:] = 90
        square[1:-1, 1:-1] = swatch
        write_text_at(strip, text, row, column + size + gap, size)
    return strip
