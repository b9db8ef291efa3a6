"""The cloud of tissue colours that vectors are estimated from, and which stains it holds."""

from dataclasses import dataclass

import numpy as np

from ..base.errors import IsostainError
from .dyes import hue, largest, norm, unit
from .looks import FEWEST, STRONG, WrongStains, is_foreign
from .stain_sets import StainSet

STAINED = 0.15  # the norm of SDA
RAREST = 0.002, 0.0005  # of the tissue; a counterstain or a second stain with less is absent


class TooLittleColour(IsostainError):
    """A slide shows too little to tell its stains by."""


@dataclass(frozen=True, eq=False)
class ColourCloud:
    """SDA of clearly stained, unsaturated blocks (n, 3), with masks of the blocks that show each stain."""

    darkness: np.ndarray
    first: np.ndarray
    second: np.ndarray
    stains: StainSet
    present: tuple[bool, bool]


def cloud_of(dark: np.ndarray, white: np.ndarray, stains: StainSet, name: str) -> ColourCloud:
    """The cloud of tissue blocks (n, 3), given as their SDA on glass of `white`."""
    total = len(dark)
    if total >= FEWEST:
        strength = norm(dark)
        dark = dark[(strength >= min(STAINED, np.quantile(strength, 0.75))) & (largest(dark) < stains.saturation)]
    if len(dark) < FEWEST:
        raise TooLittleColour(f"Nearly all of {name} is too dark to show a colour. Choose a paler region or slide.")
    if unit(dark).std(axis=0).max() < 0.002 and dark.std(axis=0).max() < 0.004:
        raise TooLittleColour(f"{name} is one flat colour, not stained tissue. Choose a region with tissue.")
    if np.ptp((white * 10 ** -dark[:: 1 + len(dark) // 2000]), axis=1).max() < 1:
        raise WrongStains(f"{name} is grey throughout. Stains can only be told apart in a colour image.")

    if stains.has_chromogen:
        along, off_plane = stains.hue(dark)
        kept = ~is_foreign(off_plane, stains)
        dark = dark[kept]
        along = along[kept]
        first = along < stains.counterstain_limit
        # The chromogen is judged from this slide's own blue, since a scanner turns all of its colours.
        bluest = 0.0
        if first.sum() >= FEWEST:
            purest, usual = np.quantile(along[first], [0.03, 0.25])
            bluest = min(usual, purest + 3)  # on a strongly positive slide, most of the blue has some chromogen in it
        # It lies about half of the way on from there; or less, if that is past the middle of the reference colours.
        near, usual_gap, middle = np.multiply((0.38, 0.485, 0.55), stains.separation)
        start = np.clip(middle, bluest + near, bluest + usual_gap)
        second = (norm(dark) > STRONG) & (along > max(start, stains.second_limit))
    else:  # eosin differs between laboratories in every direction, so only its distance from haematoxylin counts
        brown, green = hue(dark)
        distance = np.hypot(brown, green)
        first = distance < stains.counterstain_limit
        second = (green < -6) & (distance > stains.second_limit)
    seen = [
        bool(mask.sum() >= max(FEWEST, rarest * total)) for mask, rarest in zip((first, second), RAREST, strict=True)
    ]
    return ColourCloud(dark.astype(float), first, second, stains, (seen[0], seen[1]))
