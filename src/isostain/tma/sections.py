"""Pairing the cores of consecutive sections of one block."""

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from ..base.errors import IsostainError
from .grid import Core, Grid
from .lattice import main_block
from .naming import listed
from .orientations import ORIENTATIONS, oriented

if TYPE_CHECKING:
    import pandas as pd

CLEARLY = 0.25  # by how much one way of pairing must beat another
SHIFTS = range(-2, 3)

Layout = dict[tuple[int, int], np.ndarray]  # for each place with tissue, how far its core is off the lattice


@dataclass(frozen=True, eq=False)
class GridMatch:
    """The cores that two sections share, by name, and any reason to doubt that a name means one core in both.

    Attributes
    ----------
    pairs : dict of name to (Core, Core)
    problem : str
        Empty if the layouts agree.

    Examples
    --------
    >>> iso.match_grids(iso.find_cores("control A.ome.tif"), iso.find_cores("control B.ome.tif")).problem
    ''
    """

    pairs: dict[str, tuple[Core, Core]]
    problem: str

    @property
    def table(self) -> "pd.DataFrame":
        """core, case, y, x, other_y, other_x, and usable: neither is missing or excluded."""
        import pandas as pd

        rows = [
            (name, a.case or b.case, a.y, a.x, b.y, b.x, not (a.missing or a.excluded or b.missing or b.excluded))
            for name, (a, b) in self.pairs.items()
        ]
        return pd.DataFrame(rows, columns=["core", "case", "y", "x", "other_y", "other_x", "usable"])


def match_grids(one: Grid, other: Grid, strict: bool = True) -> GridMatch:
    """Pair the cores of two sections by name, and check that the layouts agree.

    The gaps of an array, and the way each punch is slightly off its place, recur from section to section. Where they
    fit better with one grid shifted, flipped or turned, equal names are not the same cores.

    Parameters
    ----------
    one, other : Grid
        The cores of two sections of one block.
    strict : bool
        Refuse layouts that disagree. Otherwise the reason is the result's `problem`.

    Returns
    -------
    GridMatch
        The pairs of cores, and any reason to doubt them.

    Examples
    --------
    >>> grids = iso.find_cores("control A.ome.tif"), iso.find_cores("control B.ome.tif")
    >>> first, second = iso.match_grids(*grids).pairs["B3"]
    >>> (first.row, first.column) == (second.row, second.column)
    True
    """
    theirs = dict(other.items())
    pairs = {name: (core, theirs[name]) for name, core in one.items() if name in theirs}
    if differing := [name for name, (a, b) in pairs.items() if a.case and b.case and a.case != b.case]:
        problem = f"The grids give different cases to {listed(differing)}. Check their maps and names."
    elif not pairs or one.naming.scheme != other.naming.scheme:
        problem = "The grids do not name their cores alike. Give both the same naming scheme."
    else:
        problem = _disagreement(one, other)
    if problem and strict:
        raise IsostainError(problem)
    return GridMatch(pairs, problem)


def _disagreement(one: Grid, other: Grid) -> str:
    first = _layout(one)
    second = _layout(other)
    if not first or not second:
        return ""
    places = np.array(list(second))
    offsets = np.array(list(second.values()))
    scores = {}
    for name in ORIENTATIONS:
        turned = oriented(places, name)
        moved = oriented(offsets, name)
        turned -= oriented(np.array([(0, 0), np.subtract(other.shape, 1)]), name).min(axis=0)
        for shift in product(SHIFTS, SHIFTS):
            scores[name, shift] = _likeness(first, dict(zip(map(tuple, (turned + shift).tolist()), moved, strict=True)))
    plain = scores.pop(("as drawn", (0, 0)))
    (name, (down, across)), best = max(scores.items(), key=lambda item: item[1])
    remedy = "Insert or delete a row or column, or change the starting corner, until a name means one core in both."
    if best > plain + CLEARLY:
        moves = [f"shifted by {by:+} {what}" for by, what in ((down, "in rows"), (across, "in columns")) if by]
        how = listed(([] if name == "as drawn" else [name]) + moves)
        return f"The layouts disagree: the second grid matches the first better if {how}. {remedy}"
    sizes = [tuple((last - start + 1).tolist()) for start, last in map(_block, (one, other))]
    if sizes[0] != sizes[1] and plain < best + CLEARLY:
        first_size, second_size = (f"{rows} rows × {columns} columns" for rows, columns in sizes)
        return f"The layouts disagree: one has {first_size} and the other {second_size}. {remedy}"
    return ""


def _block(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    return main_block(np.array([(core.row, core.column) for core in grid.cores]))


def _layout(grid: Grid) -> Layout:
    """Places are counted as the names are. Offsets are in steps, from where the nearest cores put each core."""
    cores = [core for core in grid.cores if not core.missing]
    if not cores:
        return {}
    places = np.array([grid.naming.counted(core.row, core.column, grid.shape) for core in cores])
    points = np.array([(core.y, core.x, 1) for core in cores])
    offsets = points @ np.linalg.lstsq(points, places, rcond=None)[0] - places
    near = np.abs(places[:, None] - places).max(axis=2) <= 1
    offsets -= near @ offsets / near.sum(axis=1, keepdims=True)  # what is left is not the section's stretching
    return dict(zip(map(tuple, places.tolist()), offsets.clip(-0.15, 0.15), strict=True))


def _likeness(one: Layout, other: Layout) -> float:
    """The overlap of the places with tissue, plus the part of the offsets' correlation that is beyond chance."""
    shared = one.keys() & other.keys()
    if not shared:
        return 0
    a, b = (np.ravel([each[place] for place in shared]) for each in (one, other))
    correlation = a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-4 * len(a))
    return float(len(shared) / len(one.keys() | other.keys()) + max(0, correlation - 2.5 / np.sqrt(len(a))))
