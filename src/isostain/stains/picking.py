"""A user's own pair of stains, picked from two drawn regions."""

import numpy as np

from ..base.errors import IsostainError
from ..slides.region_sources import RegionsLike, as_regions
from ..slides.regions import Regions
from ..slides.slide import Slide
from ..slides.sources import Source, as_slide
from .crops import crops_of_area
from .dyes import darkness, degrees, norm, unit
from .fitting import fit_profile
from .lighting import evenly_lit
from .profile import Profile
from .sampling import sample_glass
from .stain_sets import StainSet

CROPS = 16
FEWEST = 4  # blocks of 4 × 4 pixels
STAINED = 0.1  # the norm of SDA
SATURATED = 1.3  # the SDA of a channel


def pick_stains(
    source: Source,
    counterstain: RegionsLike,
    chromogen: RegionsLike,
    names: tuple[str, str] = ("haematoxylin", "chromogen"),
) -> Profile:
    """The profile of a slide whose two stains are none of ours, from a region of each.

    The regions may be drawn loosely. The counterstain is the colour of the darker part of its region, and the
    chromogen the colour in its region that is furthest from that.

    Parameters
    ----------
    source : source
    counterstain : regions
        Around some negative nuclei.
    chromogen : regions
        Around some clearly positive cells that are not near black.
    names : (str, str)
        What to call the two stains.

    Returns
    -------
    Profile
        Give it to a score as `profile`, or to `fit_profile` as `stains` to measure other slides with the same pair.

    Examples
    --------
    >>> picked = iso.pick_stains(slide, blue_shapes, green_shapes, names=("haematoxylin", "HistoGreen"))
    >>> iso.fit_profile("another.svs", stains=picked)
    """
    slide = as_slide(source)
    if counterstain is None or chromogen is None:
        raise IsostainError("Picking stains needs two regions: one of the counterstain, and one of the chromogen.")
    white = sample_glass(slide).white
    first = _colour(_darker_blocks(slide, as_regions(counterstain, slide), white, names[0]))
    blocks = _darker_blocks(slide, as_regions(chromogen, slide), white, names[1])
    angles = degrees(blocks, first)
    second = _colour(blocks[angles >= np.quantile(angles, 0.75)])
    stains = StainSet.of_pair(names, np.array([first, second]))
    return fit_profile(slide, stains=stains, method="textbook").replace(method="picked")


def _darker_blocks(slide: Slide, regions: Regions, white: np.ndarray, name: str) -> np.ndarray:
    """SDA of the darker half of a region's stained blocks, (n, 3)."""
    crops = crops_of_area(evenly_lit(slide), regions.area(slide), CROPS)
    dark = darkness(np.concatenate([np.empty((0, 3)), *(crop.blocks[crop.inside] for crop in crops)]), white)
    dark = dark[(norm(dark) > STAINED) & (dark.max(axis=1) < SATURATED)]
    if len(dark) < FEWEST:
        raise IsostainError(
            f"The region of {name} shows no colour: it is too small, too pale or near black. Draw it around more cells."
        )
    return dark[norm(dark) >= np.median(norm(dark))].astype(float)


def _colour(dark: np.ndarray) -> np.ndarray:
    return unit(np.median(unit(dark), axis=0))
