"""The bodies of many cells, with the stain in their cytoplasm and along their membranes."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import model_validator

from ...base.values import Value
from ...learning.model_file import Array
from .kernels import RAYS

SPOT_UM = 16.0  # between the places at which dark stain is looked for


class WholeCells(Value):
    """What lies around each nucleus, 104 bytes a cell. The rays are those of the nucleus's outline.

    Attributes
    ----------
    radii : (n, 24) float16
        The length of each ray from the nucleus's centre to the cell's boundary, in level-0 pixels.
    membrane : (n, 24) float16
        The DAB of the membrane at the end of each ray, less its background; 0 where no stained membrane shows.
    cytoplasm : (n,) float32
        The DAB between the nucleus and the boundary.
    colour : (n, 3) uint8
        The mean red, green and blue of the stained membrane.
    solid : (n,) bool
        Whether the nucleus of a cell with stained membrane is nearly as dark as that, as in a stained lymphocyte.
    dark_spots : (m, 2) float32
        y and x of the places, 16 µm apart, where dark DAB lies outside every nucleus. They show how much stain there
        is, whether or not cells were found in it.

    Examples
    --------
    >>> cells = iso.find_nuclei("HER2/case-07_a.ome.tif", compartment="membrane").cells
    >>> cells.membrane.shape[1]
    24
    """

    radii: Array
    membrane: Array
    cytoplasm: Array
    colour: Array
    solid: Array
    dark_spots: Array

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = self.cytoplasm.size
        shapes = self.radii.shape, self.membrane.shape, self.cytoplasm.shape, self.colour.shape, self.solid.shape
        expected = (count, RAYS), (count, RAYS), (count,), (count, 3), (count,)
        if shapes != expected or self.dark_spots.shape[1:] != (2,):
            raise ValueError("each cell needs its body and its measurements")
        return self

    def __len__(self) -> int:
        return len(self.cytoplasm)

    @classmethod
    def joined(cls, parts: Sequence["WholeCells"]) -> Self:
        """The cells of several tiles, one after the other."""
        empty = {
            "radii": np.zeros((0, RAYS), np.float16),
            "membrane": np.zeros((0, RAYS), np.float16),
            "cytoplasm": np.zeros(0, np.float32),
            "colour": np.zeros((0, 3), np.uint8),
            "solid": np.zeros(0, bool),
            "dark_spots": np.zeros((0, 2), np.float32),
        }
        return cls(
            **{name: np.concatenate([none, *(getattr(part, name) for part in parts)]) for name, none in empty.items()}
        )

    def some(self, which: np.ndarray | slice) -> Self:
        """The cells at some positions. The dark spots belong to no cell, and all stay."""
        return self.replace(
            radii=self.radii[which],
            membrane=self.membrane[which],
            cytoplasm=self.cytoplasm[which],
            colour=self.colour[which],
            solid=self.solid[which],
        )

    @property
    def stained(self) -> np.ndarray:
        """Which rays end on stained membrane, as (n, 24)."""
        return np.asarray(self._ranks > 0)

    @property
    def completeness(self) -> np.ndarray:
        """The share of each cell's outline that is stained membrane, from 0 to 1."""
        return np.asarray(self.stained.mean(axis=1, dtype=np.float32))

    @property
    def membrane_dab(self) -> np.ndarray:
        """The mean DAB of the stained part of each cell's membrane; 0 if it has none."""
        stained_rays = np.maximum(self.stained.sum(axis=1, dtype=np.float32), 1)
        return np.asarray(self.membrane.sum(axis=1, dtype=np.float32) / stained_rays)

    def reached_along(self, share: float) -> np.ndarray:
        """The DAB that each cell's membrane reaches or exceeds along a share of its outline.

        Unlike a mean over the stained part, this never falls when some part of the membrane gets darker.
        """
        place = RAYS - _rays_in(share)
        return np.partition(self._ranks, place, axis=1)[:, place].view(np.float16).astype(np.float32)

    def graded_membrane(self, completeness: float) -> np.ndarray:
        """The DAB of each membrane that is stained along a share of its outline, and 0 for the others.

        It is what two thirds of that share reach, since even a strong membrane has pale stretches.
        """
        return np.where(self.reached_along(completeness) > 0, self.reached_along(2 / 3 * completeness), np.float32(0))

    def reached_along_arc(self, share: float) -> np.ndarray:
        """As `reached_along`, in one unbroken arc."""
        wanted = _rays_in(share)
        least = self._ranks  # of the arc of `length` rays that ends at each ray
        length = 1
        while length < wanted:
            added = min(length, wanted - length)
            least = np.minimum(least, np.roll(least, added, axis=1))
            length += added
        return np.asarray(least.max(axis=1).view(np.float16), np.float32)

    @property
    def _ranks(self) -> np.ndarray:
        """The bits of `membrane`. They sort as its values do, which are not negative, and many times faster."""
        return np.asarray(self.membrane, np.float16).view(np.int16)


def _rays_in(share: float) -> int:
    return max(1, math.ceil(share * RAYS - 1e-9))
