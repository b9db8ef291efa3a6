"""The outlines of many nuclei: a centre and a few rays each, with an index to find those in a window."""

from bisect import bisect_left
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import model_validator

from ...base.values import Value
from ...learning.model_file import Array
from ...slides.level import Window
from .kernels import ACROSS, DOWN, RAYS, fill

AT_ONCE = 1 << 16


def areas_of(radii: np.ndarray) -> np.ndarray:
    """The area inside each outline, in the square of its rays' unit."""
    return np.asarray((radii * np.roll(radii, 1, axis=1)).sum(axis=1) * np.float32(np.sin(2 * np.pi / RAYS) / 2))


class Outlines(Value):
    """Star-shaped outlines in level-0 pixels, 64 bytes each.

    Attributes
    ----------
    centres : (n, 2) float64
        y and x, from the image's top left corner.
    radii : (n, 24) float16
        The first ray points along x, and the others follow clockwise.

    Examples
    --------
    >>> iso.find_nuclei("Ki67/case-02_a.ome.tif").outlines.radii.shape[1]
    24
    """

    centres: Array
    radii: Array

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = self.centres.size // 2
        if self.centres.shape != (count, 2) or self.radii.shape != (count, RAYS):
            raise ValueError(f"each outline needs a centre and {RAYS} rays")
        parts = (
            each[first : first + AT_ONCE] for first in range(0, count, AT_ONCE) for each in (self.centres, self.radii)
        )
        if not all(np.isfinite(part).all() for part in parts):
            raise ValueError("the outlines must be finite")
        return self

    def __len__(self) -> int:
        return len(self.centres)

    @cached_property
    def reach(self) -> float:
        """The longest ray."""
        return float(self.radii.max(initial=0))

    @cached_property
    def _order(self) -> np.ndarray | None:
        """The positions by rising y; None if they are in that order, as a slide's nuclei are."""
        y = self.centres[:, 0]
        return None if (y[1:] >= y[:-1]).all() else np.argsort(y, kind="stable")

    def inside(self, top: float, left: float, bottom: float, right: float) -> np.ndarray:
        """The positions, in order, of the outlines whose centre lies in a box."""
        y, x = self.centres.T
        if self._order is not None:
            band = self._order[slice(*(bisect_left(self._order, edge, key=y.__getitem__) for edge in (top, bottom)))]
            return np.sort(band[(x[band] >= left) & (x[band] < right)])
        first = bisect_left(y, top)
        across = x[first : bisect_left(y, bottom)]
        found = np.flatnonzero((across >= left) & (across < right))
        found += first
        return found

    def paint(
        self, window: Window, downsample: tuple[float, float] = (1, 1), values: np.ndarray | None = None
    ) -> np.ndarray:
        """A window of a level with each nucleus filled with one more than its value, or than its position."""
        scale = np.array(downsample, float)
        near = self.inside(*(np.multiply(window, np.tile(scale, 2)) + np.repeat([-self.reach, self.reach], 2)))
        out = np.zeros(window.shape, np.int32 if values is None else values.dtype)
        for first in range(0, len(near), AT_ONCE):
            some = near[first : first + AT_ONCE]
            centres = self.centres[some] / scale - window[:2]
            shown = 1 + (some if values is None else values[some])
            if self.reach < scale.min() / 2:  # each covers its own pixel and no other
                at = np.floor(centres).astype(int)
                seen = ((at >= 0) & (at < window.shape)).all(axis=1)
                out[tuple(at[seen].T)] = shown[seen]
            else:
                fill(centres, self.radii[some].astype(np.float32), 1 / scale, shown.astype(out.dtype), out)
        return out

    def corners(self, which: slice | np.ndarray = slice(None)) -> np.ndarray:
        """The (y, x) corners of some outlines, as (n, 24, 2)."""
        return np.asarray(self.centres[which, None] + self.radii[which, :, None] * np.column_stack([DOWN, ACROSS]))
