"""The area of a slide in which tumour cells lie close together."""

import numpy as np
import shapely

from ...learning.tumour_density import tumour_excess
from ...slides.raster import outline_of
from .found import Nuclei

SQUARE = 8.0  # µm
MOST_SQUARES = 1 << 24  # a larger slide gets larger squares


def tumour_area(nuclei: Nuclei) -> shapely.Geometry | None:
    """Where the nuclei are mostly tumour cells, in level-0 pixels; None if their detector does not tell."""
    if nuclei.tumour is None:
        return None
    side = max(SQUARE / nuclei.mpp, np.sqrt(nuclei.shape[0] * nuclei.shape[1] / MOST_SQUARES))
    shape = tuple(int(size / side) + 1 for size in nuclei.shape)
    square = np.ravel_multi_index(tuple((nuclei.outlines.centres / side).astype(int).T), shape, mode="clip")
    tumour, others = (
        np.bincount(square[which], minlength=np.prod(shape)).astype(np.float32).reshape(shape)
        for which in (nuclei.tumour, ~nuclei.tumour)
    )
    return outline_of(tumour_excess(tumour, others, side * nuclei.mpp) > 0, scale=(side, side))
