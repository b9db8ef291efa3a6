"""The names of cores."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from ..base.values import Value


class Naming(Value):
    """How rows and columns make a core's name.

    Examples
    --------
    >>> grid = iso.find_cores("control A.ome.tif").replace(naming=iso.Naming(corner="bottom left"))
    >>> grid.names[0]
    'D1'
    """

    scheme: Literal["A1", "A01", "A-1", "1A", "1-1", "A1 by column"] = Field(
        "A1",
        title="Names",
        description="The row comes first, as a letter or a number. 'A1 by column' gives the letters to the columns.",
    )
    corner: Literal["top left", "top right", "bottom left", "bottom right"] = Field(
        "top left", title="First core", description="The corner of the image that the names start from."
    )

    def counted(self, row: int, column: int, shape: tuple[int, int]) -> tuple[int, int]:
        """A row and column, from 0, as counted from the starting corner."""
        return (
            shape[0] - 1 - row if "bottom" in self.corner else row,
            shape[1] - 1 - column if "right" in self.corner else column,
        )

    def turned(self, signs: np.ndarray) -> "Naming":
        """The naming that starts at the same core after a flip or turn, whose 2 × 2 matrix acts on x and y."""
        across, down = signs @ (1 if "right" in self.corner else -1, 1 if "bottom" in self.corner else -1)
        corner = f"{'bottom' if down > 0 else 'top'} {'right' if across > 0 else 'left'}"
        if signs[0, 0]:
            return self.replace(corner=corner)
        counterparts = {"A1": "A1 by column", "A1 by column": "A1"}
        return self.replace(corner=corner, scheme=counterparts.get(self.scheme, self.scheme))

    def name(self, row: int, column: int, shape: tuple[int, int]) -> str:
        """The name of the core at a row and a column, both from 0, in a grid of this shape."""
        row, column = self.counted(row, column, shape)
        return {
            "A1": f"{letters(row)}{column + 1}",
            "A01": f"{letters(row)}{column + 1:02}",
            "A-1": f"{letters(row)}-{column + 1}",
            "1A": f"{row + 1}{letters(column)}",
            "1-1": f"{row + 1}-{column + 1}",
            "A1 by column": f"{letters(column)}{row + 1}",
        }[self.scheme]


def letters(index: int) -> str:
    """A for 0, Z for 25, AA for 26."""
    return (letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def plain(name: str) -> tuple[str, ...]:
    """What counts in a name, so that A1, a-1 and A01 are the same."""
    return tuple(part.lstrip("0") or "0" for part in re.findall(r"\d+|[^\W\d_]+", name.upper()))


def listed(names: Sequence[str], last: str = "and") -> str:
    """A few names for a message."""
    shown = [*names[:6], f"{len(names) - 6} more"] if len(names) > 7 else names
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
