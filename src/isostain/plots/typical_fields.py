"""Choosing the fields of view that stand for a slide."""

import math
from collections.abc import Sequence

import numpy as np

from ..scoring.area.kernel import BLOCK
from ..slides.level import Window
from ..slides.slide import Slide
from .overlays import TissueSamples

FIELD_UM = 200  # across
FIELD_PIXELS = (320, 800)  # the least and the most across, whatever the pixel size
FULLER_THAN = 65  # percent of the fields that hold anything
MOST_SHARED = 0.25  # of a field's area, with another


def field_shape(slide: Slide) -> tuple[int, int]:
    """The height and width of a field in level-0 pixels. A small image has room for several."""
    height, width = slide.shape
    across = np.clip(min(FIELD_UM / (slide.mpp or 0.5), width / 2, height / 1.5), *FIELD_PIXELS)
    unit = int(across / 4 / BLOCK) * BLOCK
    return min(3 * unit, height), min(4 * unit, width)


def field_at(slide: Slide, y: float, x: float) -> Window:
    """The field around a level-0 point, moved into the slide, and onto the blocks in which areas are scored."""
    height, width = field_shape(slide)
    top = int(np.clip(y - height / 2, 0, slide.shape[0] - height)) // BLOCK * BLOCK
    left = int(np.clip(x - width / 2, 0, slide.shape[1] - width)) // BLOCK * BLOCK
    return Window(top, left, top + height, left + width)


def typical_fields(slide: Slide, samples: TissueSamples, count: int, taken: Sequence[Window] = ()) -> list[Window]:
    """Up to `count` well-filled fields whose mean stain is nearest that of all the samples, apart from `taken`."""
    if not len(samples.points):
        return []
    half = np.divide(field_shape(slide), 2)
    squares = (samples.points.clip(0) // half).astype(int)
    first = squares.min(axis=0)
    squares -= first
    shape = tuple(np.maximum(squares.max(axis=0) + 1, 2))
    places = np.ravel_multi_index(tuple(squares.T), shape)
    counts, sums = (
        _quarters(np.bincount(places, weights, math.prod(shape)).reshape(shape))
        for weights in (None, samples.stain.astype(float))
    )
    filled = counts.sum(axis=0)
    stain = sums.sum(axis=0)
    evenness = counts.min(axis=0) + filled / 100  # a field over the tissue's edge has an empty quarter
    candidates = np.argwhere(evenness >= np.percentile(evenness[filled > 0], FULLER_THAN))
    at = tuple(candidates.T)
    distance = np.abs(stain[at] / filled[at] - samples.stain.mean())
    chosen: list[Window] = []
    for index in np.lexsort((-filled[at], distance.round(6))):
        if len(chosen) >= count:
            break
        field = field_at(slide, *((candidates[index] + first + 1) * half))
        most = MOST_SHARED * math.prod(field.shape)
        if all(math.prod(field.overlap(other).shape) <= most for other in (*taken, *chosen)):
            chosen.append(field)
    return chosen


def _quarters(squares: np.ndarray) -> np.ndarray:
    """The four squares of each field, along a new first axis."""
    return np.stack([squares[:-1, :-1], squares[1:, :-1], squares[:-1, 1:], squares[1:, 1:]])
