"""A profile: the glass, the stain colours and the stain amounts of one slide or batch."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import Field, field_validator, model_serializer, model_validator

from ..base.values import Floats, Migration, Pixels, Saved
from .dyes import darkness_table
from .layout import TissueLayout
from .qupath import read_stain_string, stain_string
from .stain_sets import STAIN_SETS, StainChoice, StainSet, stain_set

if TYPE_CHECKING:
    import pandas as pd

NO_PIXELS = np.empty((0, 3), np.uint8)
ABOUT_SLIDES = ("strays", "layouts")  # fields that name or show slides, and so stay out of exports


class Profile(Saved):
    """How one slide or batch is stained.

    Attributes
    ----------
    stains : str or StainSet
        "H-DAB", "H-AEC", "H-Red" or "H&E"; or the record of a user's own pair.
    method : str
        How the vectors were found.
    white : (3,) array
        RGB of the glass.
    vectors : (3, 3) array
        Unit rows in log10 SDA: the counterstain, the second stain, and their cross product.
    absent : tuple of str
        Stains that were not found. Their vectors are the textbook's.
    notes : tuple of str
        What a reader of the numbers should know.
    pixels, held_out : (n, 3) arrays
        Tissue colours for fitting intensities, and others for checking the fit. They are single pixels from all over
        the tissue and show no structure.
    coverage : float
        The share of the tissue that the sampled crops cover; 1 for a TMA, whose every core is sampled.
    strays : tuple of (str, str)
        The name and fault of each slide that does not belong in the batch, and had no say in its vectors.
    layouts : tuple of TissueLayout
        A coarse map of each slide, with which controls prove that they are one block.

    Examples
    --------
    >>> profile = iso.fit_profile("Ki67/case-02_a.ome.tif")
    >>> profile.vectors.shape
    (3, 3)
    >>> for_qupath = profile.to_qupath()
    """

    kind = "profile"
    version = 2
    migrations: ClassVar[dict[int, Migration]] = {1: dict}  # version 2 only adds fields

    stains: StainChoice = "H-DAB"
    method: str = "macenko"
    white: Floats
    vectors: Floats
    absent: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    pixels: Pixels = NO_PIXELS
    held_out: Pixels = NO_PIXELS
    coverage: float = Field(1, ge=0, le=1)
    strays: tuple[tuple[str, str], ...] = ()
    layouts: tuple[TissueLayout, ...] = ()

    @field_validator("stains")
    @classmethod
    def _ours_by_name(cls, stains: StainChoice) -> StainChoice | str:
        return stains.name if isinstance(stains, StainSet) and STAIN_SETS.get(stains.name) == stains else stains

    @model_serializer(mode="wrap")
    def _without_empty_extras(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """Stored scores know their profile by its digest, which must not change with fields that it does not use."""
        return {name: value for name, value in dump(self).items() if name not in ABOUT_SLIDES or value}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.white.shape != (3,) or self.white.min() < 1 or self.white.max() > 255:
            raise ValueError("the glass must be three values from 1 to 255")
        if self.vectors.shape != (3, 3) or np.abs(np.linalg.norm(self.vectors, axis=1) - 1).max() > 1e-3:
            raise ValueError("the vectors must be three rows of length one")
        if abs(np.linalg.det(self.vectors)) < 0.02:
            raise ValueError("the vectors must differ in colour")
        return self

    @property
    def stain_set(self) -> StainSet:
        """The record of the two stains."""
        return stain_set(self.stains)

    @property
    def names(self) -> tuple[str, str]:
        """The counterstain and the second stain."""
        return self.stain_set.names

    @property
    def has_counterstain(self) -> bool:
        """Whether the counterstain was found. Without it, negative nuclei cannot be seen."""
        return self.names[0] not in self.absent

    @cached_property
    def colours(self) -> "Profile":
        """The profile without its pixels: all that applying or scoring needs."""
        return self.replace(pixels=NO_PIXELS, held_out=NO_PIXELS, **dict.fromkeys(ABOUT_SLIDES, ()))

    @cached_property
    def unmixing(self) -> np.ndarray:
        """The 3 × 3 matrix by which a row of SDA is multiplied to give the amounts of the stains."""
        return np.linalg.inv(self.vectors)

    @cached_property
    def amount_table(self) -> np.ndarray:
        """What each value of each channel adds to the two stains, (3, 256, 2). Above the glass it adds nothing."""
        return np.ascontiguousarray(darkness_table(self.white).clip(0).T[:, :, None] * self.unmixing[:, None, :2])

    def amounts(self, pixels: np.ndarray) -> np.ndarray:
        """Amounts (n, 3) of pixels (n, 3) as a transform sees them, with no clamping at the glass."""
        return np.asarray(darkness_table(self.white).T.take(pixels + np.arange(0, 768, 256)) @ self.unmixing)

    @property
    def table(self) -> "pd.DataFrame":
        """The red, green and blue of each vector and of the glass."""
        import pandas as pd

        table = pd.DataFrame(np.vstack([self.vectors, self.white]), columns=["red", "green", "blue"])
        table.insert(0, "stain", [*self.names, "residual", "glass"])
        return table.assign(absent=table.stain.isin(self.absent))

    def to_qupath(self, name: str | None = None) -> str:
        """The string that QuPath's ``setColorDeconvolutionStains`` takes."""
        return stain_string(name or f"{self.stains} isostain", self.names, self.vectors, self.white)

    @classmethod
    def from_qupath(cls, text: str) -> "Profile":
        """A profile from QuPath's stain string, alone or inside a script that sets it."""
        stains, vectors, white = read_stain_string(text)
        return cls(stains=stains, method="qupath", white=white, vectors=vectors)

    def __repr__(self) -> str:
        vectors = ", ".join(
            f"{name} {'absent' if name in self.absent else vector.round(3).tolist()}"
            for name, vector in zip(self.names, self.vectors, strict=False)
        )
        return f"<Profile {self.stains} ({self.method}): glass {self.white.round().astype(int).tolist()}, {vectors}>"

    __str__ = __repr__
