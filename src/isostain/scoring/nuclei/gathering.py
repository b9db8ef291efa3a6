"""The nuclei of a slide's tiles as one set of arrays, in little more memory than those take."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import shapely

from ...slides.regions import Region
from .found import MEASURES, members_of
from .kernels import RAYS
from .outlines import Outlines
from .whole_cells import WholeCells

UNKNOWN = -1  # in `tumour`


class TileNuclei(NamedTuple):
    """The nuclei of a tile or of many, in level-0 pixels. `tumour` is 1, 0 or `UNKNOWN`."""

    centres: np.ndarray
    radii: np.ndarray
    measures: np.ndarray
    label: np.ndarray
    tumour: np.ndarray
    overlaid: np.ndarray
    cells: WholeCells | None = None


NO_NUCLEI = TileNuclei(
    centres=np.zeros((0, 2)),
    radii=np.zeros((0, RAYS), np.float16),
    measures=np.zeros((0, len(MEASURES)), np.float32),
    label=np.zeros(0, np.uint8),
    tumour=np.zeros(0, np.int8),
    overlaid=np.zeros(0, bool),
)


def gathered(tiles: Iterable[TileNuclei], bands: Sequence[int], rows: Sequence[Region], whole: bool) -> TileNuclei:
    """The nuclei that lie in a region, in reading order.

    Parameters
    ----------
    tiles : iterable of TileNuclei
    bands : list of int
        For each tile, the row of tiles that it is in. They must not fall.
    rows : list of Region
    whole : bool
        Whether the tiles have whole cells.
    """
    empty = NO_NUCLEI[:-1]
    columns = [bytearray() for _ in empty]  # they grow in place, where joining arrays would need twice the memory
    cells = []
    bounds = shapely.bounds([row.geometry for row in rows]).reshape(-1, 4)
    for _, band in groupby(zip(tiles, bands, strict=True), key=lambda pair: pair[1]):
        *arrays, bodies = zip(*(tile for tile, _ in band), strict=True)
        joined = [np.concatenate(parts, dtype=like.dtype) for parts, like in zip(arrays, empty, strict=True)]
        order = _wanted(Outlines(centres=joined[0], radii=joined[1]), rows, bounds)
        for column, values in zip(columns, joined, strict=True):
            column += values[order].tobytes()
        if whole:
            cells.append(WholeCells.joined(bodies).some(order))
    centres, radii, measures, label, tumour, overlaid = (
        np.frombuffer(column, like.dtype).reshape(-1, *like.shape[1:])
        for column, like in zip(columns, empty, strict=True)
    )
    return TileNuclei(centres, radii, measures, label, tumour, overlaid, WholeCells.joined(cells) if whole else None)


def _wanted(outlines: Outlines, rows: Sequence[Region], bounds: np.ndarray) -> np.ndarray:
    """The positions of the outlines that lie in a region, in reading order."""
    y = outlines.centres[:, 0]
    wanted = np.zeros(len(y), bool)
    for index in np.flatnonzero((bounds[:, 1] - 1 <= y.max(initial=-np.inf)) & (bounds[:, 3] >= y.min(initial=np.inf))):
        wanted[members_of(rows[int(index)], outlines)] = True
    order = np.lexsort(outlines.centres.T[::-1])
    return order[wanted[order]]
