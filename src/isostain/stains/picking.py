"""A user's own pair of stains, picked from two drawn regions."""

import numpy as np

from ..base.errors import IsostainError
from ..slides.region_sources import RegionsLike, as_regions
from ..slides.regions import Regions
from ..slides.slide import Slide
from ..slides.sources import Source, as_slide
from .crops import crops_of_area
from .dyes import darkness, largest, norm, unit
from .fitting import fit_profile
from .lighting import evenly_lit
from .looks import STRONG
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

    The regions may be drawn loosely. Each stain is the colour in its region that is least like the other region.

    Parameters
    ----------
    source : source
        A path, a Slide, a napari Image layer or an RGB array.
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
    >>> negative = [[(0, 0), (0, 300), (300, 300), (300, 0)]]
    >>> positive = [[(300, 300), (300, 900), (900, 900), (900, 300)]]
    >>> picked = iso.pick_stains("Ki67/case-03_a.ome.tif", negative, positive, names=("blue", "brown"))
    >>> iso.fit_profile("Ki67/case-02_a.ome.tif", stains=picked).names
    ('blue', 'brown')
    """
    slide = as_slide(source)
    if counterstain is None or chromogen is None:
        raise IsostainError("Picking stains needs two regions: one of the counterstain, and one of the chromogen.")
    white = sample_glass(slide).white
    negative = _stained_blocks(slide, as_regions(counterstain, slide), white, names[0])
    positive = _stained_blocks(slide, as_regions(chromogen, slide), white, names[1])
    onwards = unit(positive.sum(axis=0)) - unit(negative.sum(axis=0))
    first = _purest(negative, -onwards)
    second = _purest(positive, onwards)
    stains = StainSet.of_pair(names, np.array([first, second]))
    return fit_profile(slide, stains=stains, method="textbook").replace(method="picked")


def _stained_blocks(slide: Slide, regions: Regions, white: np.ndarray, name: str) -> np.ndarray:
    """SDA of a region's clearly stained blocks, (n, 3)."""
    crops = crops_of_area(evenly_lit(slide), regions.area(slide), CROPS)
    dark = darkness(np.concatenate([np.empty((0, 3)), *(crop.blocks[crop.inside] for crop in crops)]), white)
    dark = dark[(norm(dark) > STAINED) & (largest(dark) < SATURATED)]
    if len(dark) < FEWEST:
        raise IsostainError(
            f"The region of {name} shows no colour: it is too small, too pale or near black. Draw it around more cells."
        )
    return dark[norm(dark) >= min(STRONG, np.median(norm(dark)))].astype(float)


def _purest(dark: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The colour of the tenth of some blocks that lies furthest in a direction."""
    colours = unit(dark)
    reach = colours @ direction
    return unit(np.median(colours[reach >= np.quantile(reach, 0.9)], axis=0))
