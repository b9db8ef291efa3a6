"""Giving a result back as the kind of thing that came in."""

from typing import Any

import numpy as np

from ..slides.runner import read_window
from ..slides.slide import Slide
from ..slides.sources import Source, is_lazy


def in_kind(source: Source, result: Slide) -> Any:
    """The result as the kind of thing that the source was: a NumPy array, a dask array or a Slide."""
    if is_lazy(source):
        return result.levels[0].rechunk((*source.chunks[:2], -1))
    if isinstance(source, np.ndarray):
        return read_window(result.pyramid[0], result.pyramid[0].whole)
    return result
