"""Colours, and turning a drawing into a themed figure or a file."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.text import Text

from ..base.errors import IsostainError
from ..base.files import PathLike, staged

Drawing = Callable[[Figure], Any]  # draws on an empty figure and returns the plotted numbers as a DataFrame

# Okabe and Ito's colours, which colour-blind readers tell apart, on dark and light grounds alike.
ORANGE = "#e69f00"
SKY = "#56b4e9"
GREEN = "#009e73"
RED = "#d55e00"
GREY = "#8c8c8c"
OWN_COLOUR = "own colour"  # the gid of a text that the theme must leave alone


class Theme(NamedTuple):
    background: str = "#ffffff"
    text: str = "#222222"


PAPER = Theme()


def render(drawing: Drawing, figure: Figure, theme: Theme = PAPER) -> Any:
    """Draw afresh. The theme is set on the figure's parts, since all threads share Matplotlib's settings."""
    figure.clear()
    figure.set_layout_engine("constrained", w_pad=0.02, h_pad=0.02)
    numbers = drawing(figure)
    figure.set_facecolor(theme.background)
    for axes in figure.axes:
        axes.set_facecolor(theme.background)
        axes.tick_params(colors=theme.text, labelsize=7, length=2)
        axes.spines[:].set_color(GREY)
        axes.spines[["top", "right"]].set_visible(False)
    for text in figure.findobj(Text):
        text.set_parse_math(False)  # a $ in a name is a $
        text.set_fontsize(min(8, text.get_fontsize()))  # type: ignore[type-var]
        if text.get_gid() != OWN_COLOUR:
            text.set_color(theme.text)
    return numbers


def picture(drawing: Drawing, size: tuple[float, float], kind: str = "png", dpi: int = 150) -> bytes:
    """A drawing on white, `size` inches, as PNG or SVG."""
    figure = Figure(size)
    file = io.BytesIO()
    render(drawing, figure)
    figure.savefig(file, format=kind, dpi=dpi, metadata={"Date": None} if kind == "svg" else None)
    return file.getvalue()


def save_plot(drawing: Drawing, path: PathLike, size: tuple[float, float] = (6, 4), overwrite: bool = False) -> None:
    """Save the picture as ``.png`` or ``.svg``, or its numbers as ``.csv``."""
    kind = Path(path).suffix.lower()[1:]
    if kind == "csv":
        from ..base.tables import write_table

        write_table(drawing(Figure(size)), path, overwrite)
    elif kind in ("png", "svg"):
        with staged(path, overwrite) as part:
            part.write_bytes(picture(drawing, size, kind, 300))
    else:
        raise IsostainError(f"Cannot tell the format of {Path(path).name}. End the name in .png, .svg or .csv.")


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
