"""A stain set: all that the code needs to know about one pair of stains."""

import re
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from ..base.errors import IsostainError
from ..base.values import Floats, Value
from .curves import Fit
from .dyes import TEXTBOOK, Stains, basis, degrees, hue

Look = Literal["brown", "red", "eosin"]  # what a slide shows beside its blue; "eosin" is pink throughout
LONGEST_NAME = 60
CLOSEST = 10  # degrees between two vectors; closer ones cannot separate anything


class StainSet(Value):
    """A counterstain and a second stain.

    Angles are in degrees, as `hue` gives them: they start at the counterstain and run towards the second stain.

    Attributes
    ----------
    name : str
        Such as "H-DAB".
    names : (str, str)
        The counterstain and the second stain.
    vectors : (3, 3) array
        The reference colours as unit rows in log10 SDA, and their cross product. Estimates are held near them.
    has_chromogen : bool
        Whether the second stain marks an antigen. Its amount is then biology: it can be scored, and its strength is
        fitted only between sections of one block.
    default_fit : str
        The intensity fit that "auto" stands for, where one is allowed.
    counterstain_limit : float
        Colours below this angle show the counterstain.
    second_limit : float
        Colours above this angle may show the second stain.
    off_plane_limits : (float, float)
        Colours that leave the plane of the two stains by more are of neither.
    saturation : float
        The SDA of a channel above which the stains no longer add up linearly.
    wrong_looks : tuple of str
        Slides that look so have other stains.

    Examples
    --------
    >>> stains = iso.fit_profile("Ki67/case-02_a.ome.tif").stain_set
    >>> stains.name, stains.has_chromogen
    ('H-DAB', True)
    """

    name: str
    names: tuple[str, str]
    vectors: Floats
    has_chromogen: bool = True
    default_fit: Fit = "bspline"
    counterstain_limit: float
    second_limit: float
    off_plane_limits: tuple[float, float] = (-20, 20)
    saturation: float = 1.0
    wrong_looks: tuple[Look, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.vectors.shape != (3, 3) or np.abs(np.linalg.norm(self.vectors, axis=1) - 1).max() > 1e-3:
            raise ValueError("the vectors must be three rows of length one")
        if not all(name.strip() and name.isprintable() and len(name) <= LONGEST_NAME for name in self.names):
            raise ValueError(f"each stain needs a name of one line and at most {LONGEST_NAME} characters")
        if self.names[0].casefold() == self.names[1].casefold():
            raise ValueError("the two stains need different names")
        return self

    @classmethod
    def of_pair(cls, names: tuple[str, str], pair: np.ndarray) -> Self:
        """A user's own counterstain and chromogen, from their colours (2, 3) in SDA."""
        apart = float(degrees(pair[0], pair[1]))
        if apart < CLOSEST:
            raise IsostainError(
                f"The colours of {names[0]} and {names[1]} are {apart:.0f}° apart, and {CLOSEST}° is the least that "
                "can be separated. Take each from a place that shows that stain alone."
            )
        return cls(
            name=" and ".join(names),
            names=names,
            vectors=basis(pair).round(6),
            counterstain_limit=round(0.45 * apart, 1),
            second_limit=round(0.5 * apart, 1),
            wrong_looks=("eosin",) if degrees(pair[0], TEXTBOOK["H&E"][0]) < 20 else (),
        )

    @cached_property
    def separation(self) -> float:
        """The angle of the second stain."""
        return float(degrees(self.vectors[0], self.vectors[1]))

    def hue(self, dark: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The direction of SDA values, in the plane of the two stains and out of it."""
        return hue(dark, self.vectors)

    def __str__(self) -> str:
        return self.name


StainChoice = Stains | StainSet  # one of ours by its name, or a user's own pair

STAIN_SETS: dict[str, StainSet] = {
    each.name: each
    for each in (
        StainSet(
            name="H-DAB",
            names=("haematoxylin", "DAB"),
            vectors=TEXTBOOK["H-DAB"],
            counterstain_limit=15,
            second_limit=14,
            off_plane_limits=(-15, 26),
            wrong_looks=("red", "eosin"),
        ),
        StainSet(
            name="H-AEC",
            names=("haematoxylin", "AEC"),
            vectors=TEXTBOOK["H-AEC"],
            counterstain_limit=12,
            second_limit=11,
            off_plane_limits=(-18, 24),
            wrong_looks=("eosin",),
        ),
        StainSet(
            name="H-Red",
            names=("haematoxylin", "Fast Red"),
            vectors=TEXTBOOK["H-Red"],
            counterstain_limit=10,
            second_limit=9,
            off_plane_limits=(-28, 20),
            wrong_looks=("brown", "eosin"),
        ),
        StainSet(
            name="H&E",
            names=("haematoxylin", "eosin"),
            vectors=TEXTBOOK["H&E"],
            has_chromogen=False,
            default_fit="linear",
            counterstain_limit=28,
            second_limit=15,
            off_plane_limits=(-90, 90),
            saturation=1.5,
            wrong_looks=("brown",),
        ),
    )
}
SPELLINGS: dict[Stains, tuple[str, ...]] = {
    "H-DAB": ("dab", "ihc"),
    "H-AEC": ("aec",),
    "H-Red": ("red", "fastred", "apred", "permanentred", "vectorred", "ap", "alkalinephosphatase"),
    "H&E": ("e", "eosin"),
}


def stain_set(stains: StainChoice) -> StainSet:
    """The record of a stain set, given its name or itself."""
    if isinstance(stains, StainSet):
        return stains
    if not isinstance(stains, str) or stains not in STAIN_SETS:
        raise IsostainError(f"The stains {stains!r} are unknown. Choose from {', '.join(STAIN_SETS)}.")
    return STAIN_SETS[stains]


def stains_named(text: str) -> Stains | None:
    """The stain set that an ordinary spelling means, such as "hdab", "H and E" or "Fast Red"."""
    letters = re.sub(r"[^a-z0-9]", "", text.casefold())
    second = re.sub(r"^(ha?ematoxylin|h)(and)?", "", letters)
    if letters == "e":
        return None
    return next((name for name, spellings in SPELLINGS.items() if second in spellings), None)
