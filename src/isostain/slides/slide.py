"""A slide: a pyramid of levels with a pixel size."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from ..base.errors import IsostainError
from .level import HalvedLevel, Level, MappedLevel
from .scan import SCAN_NOTE, ScanDetails

if TYPE_CHECKING:
    import dask.array as da

TOP_SIDE = 1024  # napari loads the coarsest level whole, so every pyramid ends this small
MOST_SIDE = 2_000_000


class SlideDetails(TypedDict, total=False):
    """The fields of a `Slide` other than its pixels."""

    mpp: float | None
    name: str
    path: Path | None
    notes: Mapping[str, object]
    placement: Mapping[str, object]
    stated_mpp: float | None
    origin: "tuple[Slide, object] | None"
    scan: ScanDetails


class SlideChanges(SlideDetails, total=False):
    """All the fields of a `Slide`."""

    pyramid: tuple[Level, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Slide:
    """An image of any size, read on demand.

    Attributes
    ----------
    levels : list of dask arrays
        y-x-RGB uint8, finest first.
    mpp : float or None
        µm per level-0 pixel; None where nobody stated it.
    name : str
        That of its file or layer.
    path : Path or None
        The file that the pixels come from.
    notes : mapping
        What was done to the pixels, as JSON values. It travels with an export.
    placement : mapping
        The scale, units and data-to-world matrix of the layer that the slide came from, if any.
    scan : ScanDetails
        Which scan and focal plane of its file this is, its ICC profile, and how its pixels relate to the stored ones.

    Examples
    --------
    >>> slide = iso.open_slide("control A.ome.tif")
    >>> overview = np.asarray(slide.levels[-1])
    >>> slide.replace(mpp=0.25).mpp
    0.25
    """

    pyramid: tuple[Level, ...]
    mpp: float | None = None
    name: str = "image"
    path: Path | None = None
    notes: Mapping[str, Any] = field(default_factory=dict)
    placement: Mapping[str, Any] = field(default_factory=dict)
    stated_mpp: float | None = None  # what the file says, whatever `mpp` was set to
    origin: "tuple[Slide, Any] | None" = None  # the slide and the transform of a lazily normalised one
    scan: ScanDetails = field(default_factory=ScanDetails)

    def __post_init__(self) -> None:
        if self.mpp is not None and not (isinstance(self.mpp, int | float | np.floating) and 0 < self.mpp < math.inf):
            raise IsostainError(f"The pixel size must be a positive number of µm, not {self.mpp!r}.")
        if max(self.shape) > MOST_SIDE:
            raise IsostainError(f"{self.name} is over the limit of {MOST_SIDE:,} px a side. Crop or split it.")

    @classmethod
    def of(cls, levels: Sequence[Level], **details: Unpack[SlideDetails]) -> "Slide":
        """A slide of stored levels, topped up with averaged ones."""
        pyramid = list(levels)
        while max(pyramid[-1].shape) > TOP_SIDE:
            pyramid.append(HalvedLevel(pyramid[-1]))
        return cls(tuple(pyramid), **details)

    @cached_property
    def levels(self) -> "list[da.Array]":
        from .lazy import LevelArray

        return [LevelArray.over(level) for level in self.pyramid]

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width at level 0."""
        return self.pyramid[0].shape

    @property
    def token(self) -> str:
        return self.pyramid[0].token

    @property
    def inputs(self) -> list[Path]:
        """The files that no output may replace."""
        return [path for path in dict.fromkeys([self.path, *self.scan.files]) if path]

    @property
    def export_notes(self) -> dict[str, object]:
        """The notes, and how the pixels relate to those of the scanner's file."""
        scan = self.scan.as_note()
        return {**self.notes, SCAN_NOTE: scan} if scan else dict(self.notes)

    def replace(self, **changes: Unpack[SlideChanges]) -> "Slide":
        """A copy with some fields changed, such as `mpp` or `name`."""
        return dataclasses.replace(self, **changes)

    def mapped(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        token: str,
        dtype: type = np.uint8,
        bands: tuple[int, ...] = (3,),
    ) -> "Slide":
        """The slide with a function of each pixel applied lazily at every level."""
        return self.replace(pyramid=tuple(MappedLevel(level, function, token, dtype, bands) for level in self.pyramid))

    def downsample(self, level: Level) -> tuple[float, float]:
        """Level-0 pixels per pixel of a level, down and across."""
        return self.shape[0] / level.shape[0], self.shape[1] / level.shape[1]

    def level_for(self, downsample: float) -> Level:
        """The coarsest level that is at least as fine as `downsample`."""
        fine = [level for level in self.pyramid if min(self.downsample(level)) <= max(downsample, 1) * 1.01]
        return fine[-1]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "levels"}

    def __repr__(self) -> str:
        size = f"{self.mpp:.4g} µm/px" if self.mpp else "pixel size unknown"
        return f"<Slide {self.name!r}: {self.shape[1]:,} × {self.shape[0]:,} px, {size}, {len(self.pyramid)} levels>"
